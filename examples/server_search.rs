//! A server and two workers: publishes each of four prompts in turn, queues three tasks, and keeps the best.
//!
//! With `--port P --external-workers` it starts no workers and waits for others, such as Agent Lightning's.

mod common;

use std::time::Duration;

use agentl::reward::{contains, length, token_f1};
use agentl::{Client, Llm, Prompt, Resources, Server, Trainer, lit_agent, optimizable_prompt};
use clap::Parser;
use serde_json::json;

const PROMPTS: [&str; 4] = [
    "You are a terse expert. Give the bare fact and no sentence.",
    "You are a knowledgeable assistant. Be right, and fairly brief.",
    "Act as a strict examiner and state the accepted answer.",
    "You are a kind tutor. If one word will do, use one word.",
];
const TASKS: [(&str, &str); 3] =
    [("Capital of France?", "Paris"), ("Who wrote Pride and Prejudice?", "Jane Austen"), ("2+2 = ?", "4")];

#[derive(Parser)]
struct Options {
    /// The port to listen on [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Start no workers, and wait for others
    #[arg(long)]
    external_workers: bool,
}

#[optimizable_prompt]
fn system_prompt() -> Prompt {
    "Answer the question."
}

#[lit_agent(rewards(contains("answer") = 0.6, token_f1("answer") = 0.25, length(1, 8) = 0.15))]
async fn answer(prompt: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(system_prompt(), prompt).await
}

/// Knows every answer, but pads it unless it is told to be terse.
fn talker() -> Llm {
    Llm::scripted(|request| {
        let fact =
            TASKS.iter().find(|(question, _)| *question == request.user()).map_or("unknown", |task| task.1);
        if request.system().contains("terse") { fact.into() } else { format!("I believe that it is {fact}.") }
    })
}

/// The prompt with the best mean reward, and that reward.
async fn search(server: &Client) -> anyhow::Result<(&'static str, f64)> {
    let mut best = ("", f64::MIN);
    for prompt in PROMPTS {
        server.update_resources(&Resources::new().with_prompt("system_prompt", prompt)).await?;
        let (mut ids, mut mean) = (Vec::new(), 0.0);
        for (question, answer) in TASKS {
            ids.push(server.queue_task("answer", json!({"prompt": question, "answer": answer})).await?);
        }
        for id in ids {
            let rollout = server.poll_completed_rollout(&id, Duration::from_secs(300)).await?;
            let rollout =
                rollout.ok_or_else(|| anyhow::anyhow!("no worker finished the task in 5 minutes"))?;
            mean += rollout.final_reward.ok_or_else(|| anyhow::anyhow!("{rollout}"))? / TASKS.len() as f64;
        }
        println!("{mean:.3}  {prompt}");
        best = if mean > best.1 { (prompt, mean) } else { best };
    }
    Ok(best)
}

async fn run(
    options: Options,
    llm: impl FnOnce() -> agentl::Result<Llm>,
) -> anyhow::Result<(&'static str, f64)> {
    let server = Server::options().port(options.port).no_store().default_agent("answer").start().await?;
    eprintln!("Listening on {}", server.url());
    let best = if options.external_workers {
        search(&server).await?
    } else {
        let (trainer, over_http) = (Trainer::new(llm()?), Client::new(&server.url())?);
        tokio::select! {
            best = search(&server) => best?,
            stopped = trainer.work(answer::AGENT, &over_http, 2) => anyhow::bail!("the workers stopped: {stopped:?}"),
        }
    };
    server.shutdown().await;
    Ok(best)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (prompt, score) = run(Options::parse(), || common::model_or(talker())).await?;
    println!("Best: {score:.3}  {prompt}");
    Ok(())
}

#[tokio::test]
async fn the_terse_prompt_wins() {
    assert_eq!(
        run(Options { port: 0, external_workers: false }, || Ok(talker())).await.unwrap(),
        (PROMPTS[0], 1.0)
    );
}
