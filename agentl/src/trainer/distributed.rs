//! Training with workers.

use std::sync::Arc;

use super::Trainer;
use super::outcome::Outcome;
use crate::agent::LitAgent;
use crate::dataset::split::Split;
use crate::error::{Error, Result};
use crate::executor::client::Client;
use crate::executor::foreign::Foreign;
use crate::executor::remote::{Remote, Workers};
use crate::executor::worker::Worker;
use crate::resource::Resources;

const MOST_WORKERS: usize = 10_000;

impl Trainer {
    /// Sends the rollouts of [`fit`](Self::fit) and [`evaluate`](Self::evaluate) to the workers of this server.
    pub fn workers(self, server: &Client) -> Self {
        Self { workers: Some(server.clone()), ..self }
    }

    /// Runs the agent's tasks from a server, `n_workers` at a time, until the future is dropped or the server is gone.
    pub async fn work(&self, agent: impl LitAgent, server: &Client, n_workers: usize) -> Result<()> {
        if !(1..=MOST_WORKERS).contains(&n_workers) {
            return Err(Error::Setup(format!("the number of workers must be from 1 to {MOST_WORKERS}")));
        }
        Worker::new(server.clone(), self.in_process(agent)?, self.timeout).work(n_workers).await.map(drop)
    }

    /// Trains the prompts in `seeds` for the agent `name`, whose [`workers`](Self::workers) are in another language.
    ///
    /// Such a worker gets whole rows and reports its own reward. Few-shot examples are not proposed for it.
    pub async fn fit_external(
        &self,
        name: &str,
        seeds: &Resources,
        data: impl Into<Split>,
    ) -> Result<Outcome> {
        self.require_model()?;
        let client = self
            .workers
            .clone()
            .ok_or_else(|| Error::Setup("name a server first, with `Trainer::workers`".into()))?;
        let workers = Workers::Foreign(Foreign::new(name, seeds), self.llm.clone());
        self.fit_on(Arc::new(Remote { client, workers, price: self.llm.known_price() }), data.into()).await
    }
}
