use agentl::*;

#[reward]
fn short(trace: &str) -> bool {
    trace.is_empty()
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
