use agentl::*;

#[reward]
fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
