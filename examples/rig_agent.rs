//! An agent written with rig becomes trainable: add the attributes, and point its provider at the proxy.
//!
//! ```sh
//! cargo run --features rig --example rig_agent
//! ```

mod common;

use agentl::reward::{exact, tools_called};
use agentl::{Dataset, Llm, Outcome, Prompt, Reply, Trainer, lit_agent, optimizable_prompt};
use rig::AgentBuilder;
use rig::providers::openai::OpenAIConfig;
use rig::tool::ToolExecutionError;
use serde_json::json;

#[rig::rig_tool(description = "Multiplies two whole numbers")]
fn multiply(a: i64, b: i64) -> Result<i64, ToolExecutionError> {
    Ok(a.saturating_mul(b))
}

#[optimizable_prompt]
fn preamble() -> Prompt {
    "Answer with a number."
}

#[lit_agent(rewards(exact("product") = 0.8, tools_called(["multiply"]) = 0.2))]
async fn calculate(question: &str, llm: &Llm) -> anyhow::Result<String> {
    let proxy = llm.proxy().await?;
    let model = OpenAIConfig::new("unused").with_base_url(proxy.base_url()).client().chat(llm.name());
    let agent = AgentBuilder::new(model).preamble(preamble().to_string()).tool(Multiply).build();
    Ok(agent.prompt(question).max_turns(3).await?.output().to_owned())
}

/// Guesses, unless its prompt tells it to use the tool. As the critic, it says so.
fn lazy_pupil() -> Llm {
    Llm::scripted(|request| {
        let numbers: Vec<i64> = request.user().split(' ').filter_map(|word| word.parse().ok()).collect();
        match request.tool_result() {
            _ if request.tools.is_empty() => {
                "<prompt>Use the multiply tool, and answer with its result alone.</prompt>".into()
            }
            Some(result) => result.into(),
            None if request.system().contains("tool") => {
                Reply::tool("multiply", json!({"a": numbers[0], "b": numbers[1]}))
            }
            None => "1000".into(),
        }
    })
}

async fn train(trainer: Trainer) -> agentl::Result<Outcome> {
    let rows =
        (101..161).map(|n| json!({"question": format!("Multiply {n} by {}", 3 * n), "product": 3 * n * n}));
    trainer.budget(150).fit(calculate::AGENT, Dataset::new(rows)?).await
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    train(Trainer::new(common::model_or(lazy_pupil())?)).await.map(drop)
}

#[tokio::test]
async fn its_model_and_tool_calls_are_in_the_trace() {
    let outcome = train(Trainer::new(lazy_pupil()).no_store().quiet()).await.unwrap();
    assert_eq!((outcome.baseline, outcome.trained), (0.0, 1.0), "{outcome}");
}
