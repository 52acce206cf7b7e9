use agentl::*;

#[reward]
fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(question: &str, context: &str) -> String {
    format!("{question}{context}")
}

fn main() {}
