//! Trains itself and applies the result. Once rebuilt, it checks that it has the trained values.

use agentl::{Candidates, Dataset, Example, Llm, Prompt, PromptTemplate, Resources, Trainer};
use agentl::{lit_agent, optimizable_prompt, tool, tunable};

mod nested {
    #[agentl::optimizable_prompt]
    pub fn plain(word: &str) -> agentl::Prompt {
        "é {word}
        on two lines"
    }
}

#[optimizable_prompt(name = renamed)]
fn included() -> Prompt {
    include_str!("included.txt")
}

#[optimizable_prompt(examples = [("old", "example")])]
fn raw() -> Prompt {
    r#"raw
    seed"#
}

/// The seed,
#[tool]
/// in two parts.
fn look() {}

#[tunable(range = -5..=5)]
fn depth() -> i8 {
    1 // a comment
}

#[derive(serde::Serialize, serde::Deserialize)]
enum Tone {
    Calm,
    Loud,
}

#[tunable(choices = [Tone::Calm, Tone::Loud])]
fn tone() -> Tone {
    Tone::Calm
}

#[tunable(choices = ["a", "b\""])]
fn model() -> String {
    "a".into()
}

#[tunable(subset = ["x", "y"])]
fn sources() -> Vec<String> {
    vec![]
}

fn trained() -> Resources {
    let awkward = "\"quoted\" \"## \\n {{brace}} {\"a\": 1}\n*/ // é";
    let control = "tab\t, return\r\n, nul\0, override\u{202e}, trailing \n";
    let examples = vec![Example { user: awkward.into(), assistant: control.into() }];
    Resources::new()
        .with_prompt("plain", PromptTemplate { text: format!("{awkward} {{word}}"), examples: examples.clone() })
        .with_prompt("renamed", PromptTemplate { text: control.into(), examples: examples.clone() })
        .with_prompt("raw", PromptTemplate { text: control.into(), examples })
        .with_prompt("look", format!("/ {awkward}\n\n {control}"))
        .with_value("depth", -3)
        .with_value("tone", "Loud")
        .with_value("model", "b\"")
        .with_value("sources", ["y"])
}

#[lit_agent]
async fn agent(word: &str, llm: &Llm) -> agentl::Result<bool> {
    llm.chat(nested::plain(word)).tools([look::TOOL]).send(format!("{}{}", included(), raw())).await?;
    let _ = (tone(), model(), sources());
    Ok(depth() == -3)
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    let (trainer, rows) = (Trainer::new(Llm::scripted(|_| "")).no_store().quiet(), Dataset::new(["a", "b"])?);
    if depth() == 1 {
        let outcome = trainer.optimizer(Candidates::new([trained()])).fit(agent::AGENT, rows).await?;
        assert_eq!((outcome.trained, outcome.apply()?.len(), outcome.apply()?.len()), (1.0, 2, 0));
    } else {
        let evaluation = trainer.evaluate(agent::AGENT, rows).await?;
        assert_eq!((evaluation.score, evaluation.rollouts().next().unwrap()?.resources), (1.0, trained()));
        std::fs::write(std::path::Path::new(file!()).with_file_name("evaluated"), "").unwrap();
    }
    Ok(())
}
