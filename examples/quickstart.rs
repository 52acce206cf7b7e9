//! Trains a real language model to find the destination in a travel request, with no key or service.
//!
//! ```sh
//! cargo run --release --example quickstart
//! ```
//!
//! It downloads SmolLM2-360M (720 MB) once and runs it in this process. Set `MODEL` to use another.
//! The rows in `data/trips.csv` are model-written.

use agentl::{Dataset, Llm, Prompt, Score, Trainer, lit_agent, optimizable_prompt, reward};
use serde::{Deserialize, Serialize};

/// All that the agent sees of a row.
#[derive(Serialize, Deserialize)]
struct Trip {
    request: String,
}

/// What only the reward sees.
#[derive(Serialize, Deserialize)]
struct Label {
    destination: String,
}

#[optimizable_prompt]
fn system() -> Prompt {
    "Extract the destination from the travel request."
}

#[reward]
fn correct(output: &str, expected: &Label) -> Score {
    let is_right = output.trim().eq_ignore_ascii_case(&expected.destination);
    Score::new(is_right).feedback(format!("The reply should be just: {}", expected.destination))
}

#[lit_agent(expected = Label, rewards(correct))]
async fn find_destination(trip: &Trip, llm: &Llm) -> agentl::Result<String> {
    llm.ask(system(), &trip.request).await
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    let model = match Llm::from_env()? {
        Some(model) => model,
        None => Llm::new("local:HuggingFaceTB/SmolLM2-360M-Instruct")?,
    };
    let (llm, trainer) = if model.is_local() {
        // A small model is slow and a poor critic, so it gets short replies and two tries at a rewrite.
        let llm = model.max_tokens(12);
        (llm.clone(), Trainer::new(llm).critic(model.max_tokens(60)).max_critic_calls(2))
    } else {
        (model.clone(), Trainer::new(model))
    };

    let data = Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/trips.csv"))?;
    let outcome = trainer.budget(240).fit(find_destination::AGENT, data).await?;
    outcome.save("prompts.toml")?;

    // In production: the same function, with no trainer.
    let trip = Trip { request: "Two of us are leaving Turin for Granada on the 9th".into() };
    println!("\n{}", trip.request);
    println!("  before:                      {:?}", find_destination(&trip, &llm).await?);
    agentl::load("prompts.toml")?;
    println!("  after loading prompts.toml:  {:?}", find_destination(&trip, &llm).await?);
    Ok(())
}
