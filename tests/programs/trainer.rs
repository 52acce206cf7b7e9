//! A training program for the tests of the command line. `MODEL` and `OPENAI_BASE_URL` give it its model.

use std::process::ExitCode;

use agentl::{Dataset, Llm, Prompt, Trainer, lit_agent, optimizable_prompt, reward};
use serde_json::json;

#[optimizable_prompt]
fn shout_prompt() -> Prompt {
    "Repeat the word."
}

#[reward]
fn correct(output: &str, expected: &str) -> f64 {
    let wrong = std::env::var("WRONG").map_or(0.0, |score| score.parse().expect("a number"));
    if output == expected { 1.0 } else { wrong }
}

#[lit_agent(expected = String, rewards(correct))]
async fn shout(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt(), word).await
}

#[tokio::main]
async fn main() -> agentl::Result<ExitCode> {
    let data = match std::env::var("DATA") {
        Ok(file) => Dataset::open(file)?,
        Err(_) => Dataset::new(
            (0..100).map(|n| json!({"word": format!("word{n}"), "expected": format!("WORD{n}!")})),
        )?,
    };
    let Ok(llm) = Llm::from_env() else { return Ok(Trainer::from_env().cli(shout::AGENT, data).await) };
    let llm = llm.unwrap_or_else(|| Llm::scripted(|request| format!("{}!", request.user().to_uppercase())));
    let trainer = Trainer::new(llm.retry_for(std::time::Duration::ZERO)).critic(llm.model("critic"));
    Ok(trainer.budget(300).cli(shout::AGENT, data).await)
}
