use agentl::*;

#[reward]
fn short(reply: &str) -> bool {
    reply.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
