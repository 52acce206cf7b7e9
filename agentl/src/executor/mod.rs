//! Where rollouts run. Nothing above this layer knows which executor it has.

#[cfg(feature = "server")]
pub(crate) mod client;
#[cfg(feature = "server")]
pub(crate) mod command;
#[cfg(feature = "server")]
pub(crate) mod foreign;
#[cfg(feature = "server")]
pub(crate) mod protocol;
#[cfg(feature = "server")]
pub(crate) mod remote;
#[cfg(feature = "server")]
pub(crate) mod worker;

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::error::Result;
use crate::rollout::erased::{Agent, Runnable};
use crate::rollout::{Job, Models, Rollout};

pub(crate) trait Executor: Send + Sync {
    fn agent(&self) -> &dyn Agent;

    /// Changes when code outside this program, on which scores depend, may have changed.
    fn fingerprint(&self) -> u64 {
        0
    }

    /// Whether a job that runs again gets its recorded calls back for nothing.
    fn replays_calls(&self) -> bool {
        true
    }

    /// Runs one job. An error means that the executor is broken, not that the agent failed.
    fn run(&self, job: Job) -> BoxFuture<'_, Result<Rollout>>;
}

pub(crate) struct InProcess {
    pub(crate) agent: Arc<dyn Runnable>,
    pub(crate) models: Models,
}

impl Executor for InProcess {
    fn agent(&self) -> &dyn Agent {
        &*self.agent
    }

    fn run(&self, job: Job) -> BoxFuture<'_, Result<Rollout>> {
        Box::pin(async { Ok(Rollout::run(&*self.agent, &self.models, job).await) })
    }
}
