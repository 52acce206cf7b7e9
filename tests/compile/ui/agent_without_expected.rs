use agentl::*;

pub struct Label;

#[reward]
fn short(_expected: &Label) -> bool {
    true
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
