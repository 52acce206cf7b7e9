use agentl::*;

#[reward]
fn short(output: &u32) -> bool {
    *output < 9
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
