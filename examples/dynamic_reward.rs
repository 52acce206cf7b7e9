//! Rewards that read resources: a list of forbidden words and a minimum length, set without touching the code.
//!
//! Training never changes what a reward reads, since an optimiser would simply lower its own bar.

mod common;

use agentl::reward::forbidden;
use agentl::{Llm, Prompt, Resources, Score, Trainer, lit_agent, optimizable_prompt, reward, tunable};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize)]
struct Wishes {
    desired: Vec<String>,
}

#[optimizable_prompt]
fn persona() -> Prompt {
    "You are an assistant."
}

#[tunable]
fn forbidden_words() -> Vec<String> {
    Vec::new()
}

#[tunable]
fn min_words() -> usize {
    0
}

/// Every reply starts from full marks, and the penalties take from them.
#[reward]
fn answered() -> f64 {
    1.0
}

#[reward(weight = -0.2)]
fn missing_words(output: &str, expected: &Wishes) -> usize {
    expected.desired.iter().filter(|word| !output.to_lowercase().contains(*word)).count()
}

#[reward(weight = -0.3)]
fn too_short(output: &str) -> Score {
    Score::new(output.split_whitespace().count() < min_words())
        .feedback(format!("It needs {} words.", min_words()))
}

#[lit_agent(expected = Wishes, rewards(answered, forbidden(forbidden_words) = -0.5, missing_words, too_short))]
async fn respond(request: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(persona(), request).await
}

fn moody() -> Llm {
    Llm::scripted(|request| match request.user() {
        text if text.contains("complain") => "Frankly, the whole thing was bad from start to finish.",
        text if text.contains("yes or no") => "Yes.",
        _ => "What a great day this is, and I feel positive about it!",
    })
}

async fn run(llm: Llm) -> agentl::Result<Vec<f64>> {
    let resources = Resources::new()
        .with_prompt("persona", "You are a relentlessly cheerful assistant.")
        .with_value("forbidden_words", ["bad", "negative", "fail"])
        .with_value("min_words", 5);
    let (trainer, mut rewards) = (Trainer::new(llm).resources(resources), Vec::new());
    for task in [
        json!({"request": "Say that you feel great and positive.", "desired": ["positive", "great"]}),
        json!({"request": "Please complain about the test.", "desired": ["test"]}),
        json!({"request": "Are you well, yes or no?", "desired": []}),
    ] {
        let rollout = trainer.dev(respond::AGENT, task).await?;
        println!("{rollout}");
        rewards.extend(rollout.final_reward);
    }
    Ok(rewards)
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    run(common::model_or(moody())?).await.map(drop)
}

#[tokio::test]
async fn the_tutorials_scores_come_out() {
    assert_eq!(run(moody()).await.unwrap(), [1.0, 0.3, 0.7]);
}
