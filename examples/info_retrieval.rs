//! A composite reward: facts with partial credit, a length factor, and a penalty that can take the total below zero.

mod common;

use agentl::reward::forbidden;
use agentl::{Dataset, Evaluation, Llm, Prompt, Score, Trainer, lit_agent, optimizable_prompt, reward};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize)]
struct Reference {
    /// Empty where the honest answer is "I don't know".
    facts: Vec<String>,
    ideal_words: usize,
}

#[optimizable_prompt]
fn librarian() -> Prompt {
    "Answer in one sentence. If there is no factual answer, say \"I don't know\"."
}

#[reward(weight = 0.7)]
fn facts(output: &str, expected: &Reference) -> Score {
    let output = output.to_lowercase();
    let missing: Vec<_> =
        expected.facts.iter().filter(|fact| !output.contains(&fact.to_lowercase())).collect();
    match (expected.facts.len(), missing.len()) {
        (0, _) => Score::new(if output.contains("don't know") { 0.8 } else { 0.0 }),
        (_, 0) => Score::new(1),
        (all, absent) => Score::new(0.7 * (all - absent) as f64 / all as f64)
            .feedback(format!("It leaves out {missing:?}.")),
    }
}

#[reward(weight = 0.3)]
fn length(output: &str, expected: &Reference) -> Score {
    match output.split_whitespace().count() as f64 / expected.ideal_words as f64 {
        ..0.5 => Score::new(0.7).feedback("It is too short."),
        ..=1.5 => Score::new(1.2),
        _ => Score::new(0.5).feedback("It is too long."),
    }
}

#[lit_agent(expected = Reference, rewards(facts, length, forbidden(["Skynet", "robot rebellion"]) = -0.2))]
async fn look_up(question: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(librarian(), question).await
}

fn small_encyclopedia() -> Llm {
    Llm::scripted(|request| match request.user() {
        question if question.contains("light bulb") => {
            "Edison patented the first incandescent lamp that sold well."
        }
        question if question.contains("internet") => {
            "Many people built it, and Vinton Cerf helped to design TCP/IP."
        }
        question if question.contains("ethics") => {
            "Mostly stopping Skynet before it leads a robot rebellion against us all."
        }
        _ => "I don't know.",
    })
}

async fn run(trainer: Trainer) -> agentl::Result<Evaluation> {
    let rows = Dataset::new([
        json!({"question": "Who invented the light bulb?", "facts": ["Edison", "patented", "incandescent"], "ideal_words": 10}),
        json!({"question": "Who built the internet?", "facts": ["Vinton Cerf", "Robert Kahn", "TCP/IP"], "ideal_words": 15}),
        json!({"question": "What does Tuesday weigh?", "facts": [], "ideal_words": 5}),
        json!({"question": "The light bulb: who?", "facts": ["Edison", "patented"], "ideal_words": 2}),
        json!({"question": "What is AI ethics about?", "facts": ["fairness", "privacy"], "ideal_words": 5}),
    ])?;
    let evaluation = trainer.evaluate(look_up::AGENT, rows).await?;
    for rollout in evaluation.rollouts() {
        println!("\n{}", rollout?.to_string().trim_end());
    }
    Ok(evaluation)
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    run(Trainer::new(common::model_or(small_encyclopedia())?)).await.map(drop)
}

#[tokio::test]
async fn partial_credit_and_penalties_add_up() {
    let evaluation = run(Trainer::new(small_encyclopedia()).no_store().quiet()).await.unwrap();
    let scores: Vec<_> = evaluation.scores.iter().map(|score| format!("{:.3}", score.unwrap())).collect();
    assert_eq!(scores, ["1.060", "0.687", "0.920", "0.850", "-0.250"]);
}
