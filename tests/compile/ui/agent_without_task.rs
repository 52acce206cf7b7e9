use agentl::*;

#[reward]
fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(llm: &Llm) -> Result<String> {
    llm.ask("", "").await
}

fn main() {}
