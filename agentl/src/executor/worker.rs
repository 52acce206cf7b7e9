//! Claims tasks from a server and runs them here.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, LONG_POLL, escaped};
use super::protocol::{Report, Task};
use super::{Executor, InProcess};
use crate::error::{Error, Result};
use crate::scope::recording::Trouble;
use crate::scope::stray::StrayWatch;

/// Heartbeats in one lease, so that several can be lost.
const BEATS: f64 = 4.0;

#[derive(Deserialize)]
struct Claim {
    task: Option<Task>,
}

pub(crate) struct Worker {
    pub(crate) client: Client,
    pub(crate) executor: Arc<InProcess>,
    pub(crate) timeout: Duration,
}

impl Worker {
    /// Runs one task after another, until the server refuses it or stays away.
    pub(crate) async fn work(self) -> Result<std::convert::Infallible> {
        let claim =
            format!("/task?agent={}&wait={}", escaped(self.executor.agent().name()), LONG_POLL.as_secs());
        let strays = StrayWatch::start();
        loop {
            let Some(task) = self.client.call::<Claim>(Method::GET, &claim, &()).await?.task else {
                continue;
            };
            let stub = || Report {
                rollout_id: task.rollout_id.clone(),
                attempt: Some(task.num_claims),
                ..Report::default()
            };
            let report = tokio::select! {
                report = self.run(&task, &strays, stub()) => report?,
                () = self.keep_lease(&task, stub()) => continue,
            };
            let (mut status, mut reply) = self.client.exchange(Method::POST, "/rollout", &report).await?;
            if status == StatusCode::PAYLOAD_TOO_LARGE {
                let error = Some("the rollout is larger than the server accepts".into());
                (status, reply) =
                    self.client.exchange(Method::POST, "/rollout", &Report { error, ..stub() }).await?;
            }
            // Another attempt may have the task by now, or nobody may want it any more.
            if !matches!(status, StatusCode::OK | StatusCode::CONFLICT | StatusCode::NOT_FOUND) {
                return Err(self.client.refusal(status, &reply));
            }
        }
    }

    async fn run(&self, task: &Task, strays: &StrayWatch, stub: Report) -> Result<Report, Error> {
        let mut job = task.job(self.client.resources(&task.resources_id).await?, self.timeout);
        if let Some(id) = task.orders().reward_resources_id {
            job.reward_resources = self.client.resources(&id).await?;
        }
        let mut rollout = self.executor.run(job).await?;
        if let Some(complaint) = strays.complaint() {
            (rollout.trouble, rollout.final_reward) = (Some(Trouble::Fatal(complaint)), None);
        }
        rollout.task = Value::Null;
        Ok(Report { final_reward: rollout.final_reward, rollout: Some(rollout.into()), ..stub })
    }

    /// Ends only when the lease is lost, and with it the point of going on.
    async fn keep_lease(&self, task: &Task, beat: Report) {
        loop {
            tokio::time::sleep(Duration::from_secs_f64((task.lease / BEATS).clamp(0.01, 3600.0))).await;
            if matches!(
                self.client.exchange(Method::POST, "/heartbeat", &beat).await,
                Ok((StatusCode::CONFLICT, _))
            ) {
                return;
            }
        }
    }
}
