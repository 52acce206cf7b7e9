//! Claims tasks from a server and runs them here.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use http::{Method, StatusCode};

use super::client::{Client, LONG_POLL, escaped};
use super::protocol::{Report, Task};
use super::{Executor, InProcess};
use crate::error::{Error, Result};
use crate::scope::recording::Trouble;
use crate::scope::stray::StrayWatch;
use crate::spawned::Spawned;
use crate::store::batch::Batches;
use crate::store::to_json;

/// Heartbeats in one lease, so that several can be lost.
const BEATS: f64 = 4.0;

pub(crate) struct Worker {
    client: Client,
    executor: Arc<InProcess>,
    timeout: Duration,
    strays: StrayWatch,
    reports: Batches<Result<(StatusCode, Vec<u8>)>>,
}

impl Worker {
    pub(crate) fn new(client: Client, executor: Arc<InProcess>, timeout: Duration) -> Arc<Self> {
        let reporter = client.clone();
        let reports = Batches::new(move |batch| {
            let client = reporter.clone();
            async move { client.exchange(Method::POST, "/rollouts", batch).await }
        });
        Self { client, executor, timeout, strays: StrayWatch::start(), reports }.into()
    }

    /// Runs up to `slots` tasks at a time, until the server refuses it or stays away.
    pub(crate) async fn work(self: Arc<Self>, slots: usize) -> Result<Infallible> {
        let (agent, wait) = (escaped(self.executor.agent().name()).to_string(), LONG_POLL.as_secs());
        let mut running = FuturesUnordered::<Spawned<Result<()>>>::new();
        loop {
            if running.len() >= slots {
                running.next().await.transpose()?;
            }
            while let Some(Some(ended)) = running.next().now_or_never() {
                ended?;
            }
            let claim = format!("/tasks?agent={agent}&wait={wait}&most={}", slots - running.len());
            let tasks: Vec<Task> = self.client.call(Method::GET, &claim, &()).await?;
            running.extend(tasks.into_iter().map(|task| Spawned::new(self.clone().perform(task))));
        }
    }

    async fn perform(self: Arc<Self>, task: Task) -> Result<()> {
        let stub = || Report {
            rollout_id: task.rollout_id.clone(),
            attempt: Some(task.num_claims),
            ..Report::default()
        };
        let run_and_report = async {
            if !self.deliver(self.run(&task, stub()).await?).await? {
                let error = Some("the rollout is larger than the server accepts".into());
                self.deliver(Report { error, ..stub() }).await?;
            }
            Ok(())
        };
        tokio::select! {
            ended = run_and_report => ended,
            () = self.keep_lease(&task, stub()) => Ok(()),
        }
    }

    async fn run(&self, task: &Task, stub: Report) -> Result<Report> {
        let mut job = task.job(self.client.resources(&task.resources_id).await?, self.timeout);
        if let Some(id) = task.orders().reward_resources_id {
            job.reward_resources = self.client.resources(&id).await?;
        }
        let mut rollout = self.executor.run(job).await?;
        if let Some(complaint) = self.strays.complaint() {
            (rollout.trouble, rollout.final_reward) = (Some(Trouble::Fatal(complaint)), None);
        }
        // Whoever queued the task has these already.
        (rollout.task, rollout.resources) = Default::default();
        Ok(Report { final_reward: rollout.final_reward, rollout: Some(rollout.into()), ..stub })
    }

    /// Returns whether the report was small enough.
    async fn deliver(&self, report: Report) -> Result<bool> {
        match &*self.reports.add(&report.rollout_id, to_json(&report)).await {
            Ok((StatusCode::OK, _)) => Ok(true),
            Ok((StatusCode::PAYLOAD_TOO_LARGE, _)) => Ok(false),
            Ok((status, reply)) => Err(self.client.refusal(*status, reply)),
            Err(away) => Err(Error::Stopped(away.to_string())),
        }
    }

    /// Ends only when the lease is lost, and with it the point of going on.
    async fn keep_lease(&self, task: &Task, beat: Report) {
        loop {
            tokio::time::sleep(Duration::from_secs_f64((task.lease / BEATS).clamp(0.01, 3600.0))).await;
            let answer = self.client.exchange(Method::POST, "/heartbeat", to_json(&beat)).await;
            if matches!(answer, Ok((StatusCode::CONFLICT, _))) {
                return;
            }
        }
    }
}
