//! Rollouts and rewards: runs single tasks with `dev`, and gives partial credit for knowing one's limits.

mod common;

use agentl::{Llm, Prompt, Score, Trainer, lit_agent, optimizable_prompt, reward};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize)]
struct Solution {
    /// `None` for a question that has no numeric answer.
    answer: Option<i64>,
}

#[optimizable_prompt]
fn solver() -> Prompt {
    "Solve the problem and end with \"The answer is N\". If it is not arithmetic, say \"I cannot calculate that\"."
}

#[reward]
fn correct(output: &str, expected: &Solution) -> Score {
    let stated = output
        .rsplit_once("answer is ")
        .and_then(|(_, rest)| rest.trim_end_matches(['.', '\n']).parse::<i64>().ok());
    match (stated, expected.answer) {
        (Some(stated), Some(answer)) => {
            Score::new(stated == answer).feedback(format!("The label is {answer}."))
        }
        (None, None) if output.contains("cannot calculate") => {
            Score::new(0.5).feedback("It rightly declined.")
        }
        (None, _) => Score::new(0).feedback("The reply states no number."),
        (Some(_), None) => Score::new(0).feedback("It made a number up."),
    }
}

#[lit_agent(expected = Solution, rewards(correct))]
async fn solve(question: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(solver(), question).await
}

/// Adds or subtracts the first two numbers in a question.
fn calculator() -> Llm {
    let number = Regex::new(r"\d+").expect("a valid pattern");
    Llm::scripted(move |request| {
        let numbers: Vec<i64> =
            number.find_iter(request.user()).filter_map(|found| found.as_str().parse().ok()).collect();
        match numbers[..] {
            [a, b, ..] if request.user().contains('-') => format!("The answer is {}", a - b),
            [a, b, ..] => format!("The answer is {}", a + b),
            _ => "I cannot calculate that.".into(),
        }
    })
}

async fn run(llm: Llm) -> agentl::Result<Vec<Option<f64>>> {
    let tasks = [
        ("How much is 5 + 3?", Some(8)),
        ("Work out 10 - 4.", Some(6)),
        ("What do 12 and 18 add up to?", Some(30)),
        // These two have wrong labels, which no agent can match.
        ("How much is 7 + 2?", Some(10)),
        ("Make me laugh.", Some(0)),
        ("Why are we here?", None),
    ];
    let (trainer, mut rewards) = (Trainer::new(llm), Vec::new());
    for (question, answer) in tasks {
        let rollout = trainer.dev(solve::AGENT, json!({"question": question, "answer": answer})).await?;
        println!("{rollout}");
        rewards.push(rollout.final_reward);
    }
    Ok(rewards)
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    run(common::model_or(calculator())?).await.map(drop)
}

#[tokio::test]
async fn the_tutorials_scores_come_out() {
    assert_eq!(run(calculator()).await.unwrap(), [1.0, 1.0, 1.0, 0.0, 0.0, 0.5].map(Some));
}
