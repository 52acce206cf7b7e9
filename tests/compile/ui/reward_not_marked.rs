use agentl::*;

fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
