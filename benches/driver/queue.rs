//! The queue and the proxy.

use std::time::Duration;

use agentl::{Client, Endpoint, Llm, Server, lit_agent};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::{median, offline, timed};

#[lit_agent]
async fn no_op(_task: u64) -> f64 {
    1.0
}

/// Each worker has a connection of its own, as if it were a process.
pub async fn work(url: &str, workers: usize, slots: usize) -> Result<f64> {
    let (trainer, client) = (offline(), Client::new(url)?);
    futures::future::try_join_all((0..workers).map(|_| trainer.work(no_op::AGENT, &client, slots))).await?;
    Ok(0.0)
}

async fn no_op_rollout(server: &Client) -> Result<agentl::Rollout> {
    let id = server.queue_task("no_op", 1).await?;
    server.poll_completed_rollout(&id, Duration::from_secs(60)).await?.context("no worker came")
}

pub async fn rate(store: &str, port: u16, tasks: usize) -> Result<f64> {
    let server = Server::options().port(port).store(store).start().await?;
    no_op_rollout(&server).await?;
    let rollouts = futures::stream::iter(0..tasks).map(|_| no_op_rollout(&server)).buffer_unordered(300);
    let (seconds, done) = timed(rollouts.try_for_each(async |_| Ok(()))).await;
    done.map(|()| tasks as f64 / seconds)
}

pub async fn wake_time(store: &str) -> Result<f64> {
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

pub async fn proxy_delay(url: &str) -> Result<f64> {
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
