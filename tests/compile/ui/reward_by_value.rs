use agentl::*;

#[reward]
fn short(output: String) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
