use agentl::*;

fn system() {}

#[reward]
fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short), prompts(system))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
