use agentl::*;

#[reward(0.3)]
fn short() -> bool {
    true
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
