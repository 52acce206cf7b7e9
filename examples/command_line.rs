//! A training program with the whole command line, from one line in `main`.
//!
//! ```sh
//! cargo run --example command_line -- smoke
//! cargo run --example command_line -- train --preset small
//! cargo run --example command_line -- eval --min-score 0.8
//! ```

mod common;

use std::process::ExitCode;

use agentl::reward::exact;
use agentl::{Dataset, Llm, Prompt, Trainer, lit_agent, optimizable_prompt};

#[optimizable_prompt]
fn destination_prompt() -> Prompt {
    "Extract the destination from the travel request."
}

#[lit_agent(rewards(exact("destination")))]
async fn find_destination(request: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(destination_prompt(), request).await
}

#[tokio::main]
async fn main() -> agentl::Result<ExitCode> {
    let data = Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/trips.csv"))?;
    Ok(Trainer::new(common::model_or(common::travel_clerk())?).cli(find_destination::AGENT, data).await)
}
