//! agentl's side of the benchmarks. `run.py` starts it, and reads the one number or URL that it prints.

use std::hint::black_box;
use std::time::{Duration, Instant};

use agentl::reward::{self, exact};
use agentl::{
    Client, Dataset, Endpoint, LitAgent, Llm, Prompt, Rewards, Server, Trainer, lit_agent, optimizable_prompt,
};
use anyhow::{Context, Result};
use clap::Parser;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

#[derive(Parser)]
enum Measure {
    /// Serves a model that always says the same, and prints its URL
    Model { milliseconds: u64 },
    /// Seconds to evaluate, with the default store
    Evaluate { url: String, rows: usize, concurrency: usize },
    /// Seconds to open a data set
    Load { file: String },
    /// No-op rollouts a second through a server on this port, for workers in another process
    Queue { store: String, port: u16, tasks: usize },
    /// Runs no-op rollouts
    Worker { url: String, workers: usize },
    /// Median milliseconds from queueing a task to its start on an idle worker
    Wake { store: String },
    /// Median milliseconds that the proxy adds to a call
    Proxy { url: String },
    /// The time to render a prompt over that of `format!`
    Render,
    /// The greatest growth in a reward's time when its text grows tenfold
    Rewards,
}

#[optimizable_prompt]
fn system(product: &str, tone: &str) -> Prompt {
    "You route {product} tickets to the right queue. Keep your tone {tone}, and reply with the queue's name only."
}

#[lit_agent(rewards(exact("answer")))]
async fn route(input: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(system("bank", "calm"), input).await
}

#[lit_agent]
async fn no_op(_task: u64) -> f64 {
    1.0
}

struct Echo(reward::Metric);

impl LitAgent for Echo {
    type Input = String;
    type Expected = ();
    type Output = String;

    async fn rollout(&self, input: String, _: &Llm) -> Result<String, agentl::BoxError> {
        Ok(input)
    }

    fn rewards(&self) -> Rewards<String, (), String> {
        Rewards::new().with(self.0.clone())
    }
}

fn offline() -> Trainer {
    Trainer::new(Llm::scripted(|_| "")).ignore_ctrl_c()
}

async fn timed<T>(work: impl Future<Output = T>) -> (f64, T) {
    let start = Instant::now();
    let output = work.await;
    (start.elapsed().as_secs_f64(), output)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

async fn serve_model(delay: Duration) -> Result<f64> {
    let answer = async move |_: axum::body::Bytes| {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": "billing"}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": 40, "completion_tokens": 1, "total_tokens": 41});
        axum::Json(
            json!({"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}),
        )
    };
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    println!("http://{}/v1", socket.local_addr()?);
    axum::serve(socket.listen(4096)?, axum::Router::new().fallback(answer)).await?;
    Ok(0.0)
}

async fn no_op_rollout(server: &Client) -> Result<agentl::Rollout> {
    let id = server.queue_task("no_op", 1).await?;
    server.poll_completed_rollout(&id, Duration::from_secs(60)).await?.context("no worker came")
}

async fn queue_rate(store: &str, port: u16, tasks: usize) -> Result<f64> {
    let server = Server::options().port(port).store(store).start().await?;
    no_op_rollout(&server).await?;
    let rollouts = futures::stream::iter(0..tasks).map(|_| no_op_rollout(&server)).buffer_unordered(64);
    let (seconds, done) = timed(rollouts.try_for_each(async |_| Ok(()))).await;
    done.map(|()| tasks as f64 / seconds)
}

async fn wake_time(store: &str) -> Result<f64> {
    let server = Server::options().port(0).store(store).start().await?;
    let client = Client::new(&server.url())?;
    tokio::spawn(async move { offline().work(no_op::AGENT, &client, 100).await });
    let mut delays = Vec::new();
    for _ in 0..200 {
        tokio::time::sleep(Duration::from_millis(10)).await;
        let queued = std::time::SystemTime::now();
        delays.push(no_op_rollout(&server).await?.start.duration_since(queued)?.as_secs_f64() * 1e3);
    }
    Ok(median(delays))
}

async fn proxy_delay(url: &str) -> Result<f64> {
    let (proxy, http) = (Llm::at(Endpoint::new(url), "m")?.proxy().await?, reqwest::Client::new());
    let body =
        json!({"model": "m", "messages": [{"role": "user", "content": "Where does this go? ".repeat(100)}]});
    let call = async |base: &str| {
        http.post(format!("{base}/chat/completions"))
            .json(&body)
            .send()
            .await?
            .error_for_status()?
            .json::<Value>()
            .await
    };
    let mut added = Vec::new();
    for _ in 0..2000 {
        let ((direct, first), (proxied, second)) =
            (timed(call(url)).await, timed(call(proxy.base_url())).await);
        added.push(first.and(second).map(|_| (proxied - direct) * 1e3)?);
    }
    Ok(median(added))
}

fn render_ratio() -> f64 {
    let seconds = |render: fn(&str, &str) -> String| {
        let start = Instant::now();
        (0..200_000).for_each(|_| drop(black_box(render(black_box("bank"), black_box("calm")))));
        start.elapsed().as_secs_f64()
    };
    let plain = |product: &str, tone: &str| {
        format!(
            "You route {product} tickets to the right queue. Keep your tone {tone}, and reply with the queue's name only."
        )
    };
    median((0..15).map(|_| seconds(|product, tone| system(product, tone).into()) / seconds(plain)).collect())
}

async fn reward_growth() -> Result<f64> {
    use reward::{contains, forbidden, keywords, length, numeric, regex, token_f1, valid_json};
    let mut totals = [0.0; 2];
    for metric in [
        exact("text"),
        contains("text"),
        token_f1("text"),
        numeric("n", 0.0),
        keywords(["z"]),
        forbidden(["w1"]),
        length(1, 9),
        regex(r"\d$"),
        valid_json(),
    ] {
        for (total, words) in totals.iter_mut().zip([50_000, 500_000]) {
            let text: String = (0..words).map(|n| format!("w{} ", n % 5000)).collect();
            let (task, mut seconds) = (json!({"input": text, "text": text, "n": 1}), Vec::new());
            for _ in 0..5 {
                let (taken, rollout) = timed(offline().dev(Echo(metric.clone()), &task)).await;
                seconds.push(rollout.map(|_| taken)?);
            }
            *total += median(seconds);
        }
    }
    Ok(totals[1] / totals[0])
}

#[tokio::main]
async fn main() -> Result<()> {
    let figure = match Measure::parse() {
        Measure::Model { milliseconds } => serve_model(Duration::from_millis(milliseconds)).await?,
        Measure::Evaluate { url, rows, concurrency } => {
            let table: String =
                (0..rows).map(|n| format!("Ticket {n}: I was charged twice.,billing\n")).collect();
            std::fs::write("rows.csv", format!("input,answer\n{table}"))?;
            let trainer = Trainer::new(Llm::at(Endpoint::new(&url), "m")?).concurrency(concurrency).quiet();
            let (seconds, evaluation) =
                timed(trainer.evaluate(route::AGENT, Dataset::open("rows.csv")?)).await;
            anyhow::ensure!(evaluation?.score == 1.0, "rollouts failed");
            seconds
        }
        Measure::Load { file } => {
            let (seconds, data) = timed(async { Dataset::open(file) }).await;
            data.map(|_| seconds)?
        }
        Measure::Queue { store, port, tasks } => queue_rate(&store, port, tasks).await?,
        Measure::Worker { url, workers } => {
            offline().work(no_op::AGENT, &Client::new(&url)?, workers).await.map(|()| 0.0)?
        }
        Measure::Wake { store } => wake_time(&store).await?,
        Measure::Proxy { url } => proxy_delay(&url).await?,
        Measure::Render => render_ratio(),
        Measure::Rewards => reward_growth().await?,
    };
    println!("{figure}");
    Ok(())
}
