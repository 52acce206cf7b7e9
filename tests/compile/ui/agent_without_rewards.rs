use agentl::*;

#[lit_agent]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
