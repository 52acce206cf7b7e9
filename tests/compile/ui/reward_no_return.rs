use agentl::*;

#[reward]
fn short(output: &str) {
    println!("{output}");
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

fn main() {}
