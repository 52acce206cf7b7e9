//! Sends rollouts to workers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use http::Method;
use serde_json::json;

use super::Executor;
use super::client::{Client, escaped, new_rollout_id};
use super::foreign::{self, Foreign};
use super::protocol::{Completed, NewTask, Orders};
use crate::digest::digest;
use crate::error::Result;
use crate::llm::Llm;
use crate::llm::proxy::Ticket;
use crate::message::Usage;
use crate::resource::Resources;
use crate::rollout::erased::Agent;
use crate::rollout::{Job, Rollout};
use crate::scope::Scope;
use crate::scope::meter::Price;
use crate::scope::recording::Trouble;

pub(crate) struct Remote {
    pub(crate) client: Client,
    pub(crate) workers: Workers,
    /// For calls whose cost the workers do not report.
    pub(crate) price: Option<Price>,
}

pub(crate) enum Workers {
    /// The user's training program, run as `worker`.
    Ours(Arc<dyn Agent>),
    /// Any others, which can reach this model through the proxy.
    Foreign(Foreign, Llm),
}

impl Executor for Remote {
    fn agent(&self) -> &dyn Agent {
        match &self.workers {
            Workers::Ours(agent) => &**agent,
            Workers::Foreign(agent, _) => agent,
        }
    }

    fn replays_calls(&self) -> bool {
        false
    }

    fn run(&self, job: Job) -> BoxFuture<'_, Result<Rollout>> {
        Box::pin(async move {
            let account = job.account.clone();
            let (mut rollout, counted) = match &self.workers {
                Workers::Ours(_) => {
                    let reward_resources_id = Some(self.client.publish(&job.reward_resources, false).await?);
                    let orders = Orders { reward_resources_id, timeout: Some(job.timeout), proxy: None };
                    (self.dispatch(&job, &job.resources, orders).await?.into_rollout(job), Usage::default())
                }
                Workers::Foreign(agent, llm) => {
                    let (start, (recording, values)) = (SystemTime::now(), agent.begin(&job));
                    let ticket = self
                        .client
                        .is_in_process()
                        .then(|| Ticket::new(&llm.in_scope(Scope::of(&recording))));
                    let orders =
                        Orders { proxy: ticket.as_ref().map(|ticket| ticket.0.clone()), ..Orders::default() };
                    let completed =
                        recording.with_forwarded_calls(self.dispatch(&job, &values, orders)).await?;
                    let (report, collected) = (completed.result, recording.end());
                    let proxied = collected.usage;
                    (foreign::rollout(job, start, report, collected), proxied)
                }
            };
            if let Some(account) = account.filter(|_| counted.calls == 0 && rollout.usage.calls > 0) {
                let price = self.price.filter(|_| rollout.usage.cost == 0.0);
                let Usage { input_tokens, output_tokens, cost, .. } = rollout.usage;
                rollout.usage.cost =
                    price.map_or(cost, |price| price.usage(input_tokens, output_tokens).cost);
                if let Some(error) = account.meter.cannot_count(rollout.usage).filter(|_| price.is_none()) {
                    rollout.trouble = Trouble::of(&error);
                }
                account.meter.add(rollout.usage);
                account.journal.record(digest(&(account.job, rollout.start)), rollout.usage, None)?;
            }
            Ok(rollout)
        })
    }
}

impl Remote {
    async fn dispatch(&self, job: &Job, resources: &Resources, orders: Orders) -> Result<Completed> {
        // A random id, so that two runs on one server never take each other's results.
        let queued = Queued { client: self.client.clone(), id: new_rollout_id() };
        let task = NewTask {
            input: job.task.clone(),
            rollout_id: Some(queued.id.clone()),
            agent: Some(self.agent().name().into()),
            resources_id: Some(self.client.publish(resources, false).await?),
            metadata: [("agentl".to_owned(), json!(orders))].into_iter().collect(),
            mode: None,
        };
        self.client.enqueue(&task).await?;
        Ok(self.client.completed(&queued.id, Duration::MAX).await?.expect("the wait has no end"))
    }
}

/// Takes a task off the server once its result is collected, or no longer wanted.
struct Queued {
    client: Client,
    id: String,
}

impl Drop for Queued {
    fn drop(&mut self) {
        let (client, path) = (self.client.clone(), format!("/tasks/{}", escaped(&self.id)));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { client.exchange(Method::DELETE, &path, String::new()).await });
        }
    }
}
