//! Prompt tuning three ways: from a fixed list, with prompts that a critic writes, and on the hard tasks alone.

mod common;

use agentl::{
    Apo, Candidates, Dataset, Llm, Outcome, Prompt, Score, Trainer, lit_agent, optimizable_prompt, reward,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

const FACT_CHECKER: &str = "You are a careful fact checker, and your answers are short and precise.";
const LIST: [&str; 4] = [
    "Give precise answers to questions of fact.",
    FACT_CHECKER,
    "Pick out the key facts, then commit to one answer.",
    "You know the encyclopedia by heart and never get a fact wrong.",
];

#[derive(Serialize, Deserialize)]
struct Reference {
    keywords: Vec<String>,
}

#[optimizable_prompt]
fn qa_system() -> Prompt {
    "You are an assistant who likes to help."
}

/// Full marks for every keyword, and at most half for some of them.
#[reward]
fn keywords(output: &str, expected: &Reference) -> Score {
    let missing: Vec<_> =
        expected.keywords.iter().filter(|word| !output.to_lowercase().contains(*word)).collect();
    let found = 1.0 - missing.len() as f64 / expected.keywords.len() as f64;
    if missing.is_empty() {
        Score::new(1)
    } else {
        Score::new(found / 2.0).feedback(format!("It leaves out {missing:?}."))
    }
}

#[reward(weight = -0.1)]
fn rambling(output: &str) -> bool {
    output.split_whitespace().count() > 20
}

#[lit_agent(expected = Reference, rewards(keywords, rambling))]
async fn answer(question: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(qa_system(), question).await
}

fn questions() -> agentl::Result<Dataset> {
    Dataset::new([
        json!({"question": "Which city is the capital of France?", "keywords": ["paris", "capital", "france"]}),
        json!({"question": "Which is the largest ocean?", "keywords": ["pacific", "largest", "ocean"]}),
        json!({"question": "Who invented the telephone?", "keywords": ["alexander graham bell", "telephone", "invented"]}),
        json!({"question": "Which is the highest mountain?", "keywords": ["mount everest", "highest", "mountain"]}),
        json!({"question": "Which country is the Land of the Rising Sun?", "keywords": ["japan"]}),
    ])
}

/// Does best when told to be a precise fact checker, and never knows about the telephone or Japan.
fn quiz_player() -> Llm {
    Llm::scripted(|request| {
        let is_sharp = request.system().contains("fact checker") && request.system().contains("precise");
        match request.user() {
            text if text.contains("<current_prompt>") => {
                format!("It hedges.\n<prompt>{FACT_CHECKER}</prompt>")
            }
            text if text.contains("France") => "Paris is the capital of France.".into(),
            text if text.contains("ocean") && is_sharp => "The largest ocean is the Pacific.".into(),
            text if text.contains("ocean") => "Maybe the Pacific is the biggest ocean.".into(),
            text if text.contains("mountain") && is_sharp => "The highest mountain is Mount Everest.".into(),
            _ => "I could not say.".to_owned(),
        }
    })
}

/// Five rows are too few to split, so every candidate runs on all of them.
async fn from_a_list(trainer: &Trainer, rows: Dataset) -> agentl::Result<Outcome> {
    trainer.clone().optimizer(Candidates::prompts("qa_system", LIST)).fit(answer::AGENT, rows).await
}

async fn hard_rows(trainer: &Trainer) -> agentl::Result<Dataset> {
    let (rows, evaluation) = (questions()?, trainer.evaluate(answer::AGENT, questions()?).await?);
    Dataset::new(
        rows.rows().zip(evaluation.scores).filter(|(_, score)| *score < Some(1.0)).map(|(row, _)| row),
    )
}

fn show(title: &str, outcome: &Outcome) {
    let prompt = outcome.resources.prompt("qa_system").expect("the agent's prompt");
    println!(
        "{title}: {:.3} → {:.3} on {} rows, with {:?}",
        outcome.baseline, outcome.trained, outcome.rows, prompt.text
    );
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    let trainer = Trainer::new(common::model_or(quiz_player())?).budget(60).quiet();
    show("From a list", &from_a_list(&trainer, questions()?).await?);
    let generating =
        trainer.clone().optimizer(Apo::new().beam_width(1).branch_factor(2).gradient_batch_size(1));
    show("Written by a critic", &generating.fit(answer::AGENT, questions()?).await?);
    show("On the hard rows only", &from_a_list(&trainer, hard_rows(&trainer).await?).await?);
    println!("With five rows none can be held out, so these scores flatter the winners.");
    Ok(())
}

#[tokio::test]
async fn the_tutorials_scores_come_out() {
    let trainer = Trainer::new(quiz_player()).no_store().quiet();
    let outcome = from_a_list(&trainer, questions().unwrap()).await.unwrap();
    assert_eq!(format!("{:.3} {:.3} {}", outcome.baseline, outcome.trained, outcome.rows), "0.267 0.600 5");
    assert_eq!(outcome.resources.prompt("qa_system").unwrap().text, FACT_CHECKER);
    assert_eq!(hard_rows(&trainer).await.unwrap().len(), 4);
}
