//! One attempt at one task: its timeout, its panics and its score.

pub(crate) mod erased;
pub(crate) mod transcript;

use std::panic::AssertUnwindSafe;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;

use self::erased::Runnable;
use crate::error::panic_message;
use crate::llm::Llm;
use crate::message::Usage;
use crate::resource::Resources;
use crate::reward::RewardResult;
use crate::reward::composite::total;
use crate::scope::Scope;
use crate::scope::meter::Account;
use crate::scope::recording::{Collected, Reads, Recording, Trouble};
use crate::span;
use crate::trace::Trace;

/// One run of an agent on one task.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rollout {
    /// A name for this run.
    pub id: String,
    /// The row.
    pub task: Value,
    /// The resources that it was given, with the seeds of any others that it read.
    pub resources: Resources,
    /// The [version](Resources::version) of the resources that it was given.
    pub resources_version: String,
    /// What the agent did.
    pub trace: Trace,
    /// What the agent returned.
    pub output: Option<Value>,
    /// Why the agent failed: its error, a panic or a timeout.
    pub error: Option<String>,
    /// Each reward's score.
    pub rewards: Vec<RewardResult>,
    /// The rewards' weighted total. It is 0 if the agent failed, and `None` if the rollout is unscored.
    pub final_reward: Option<f64>,
    /// What all its model calls used, those of rewards included.
    pub usage: Usage,
    /// When it began.
    pub start: SystemTime,
    /// When it ended.
    pub end: SystemTime,
    #[serde(default)]
    pub(crate) reads: Reads,
    #[serde(default)]
    pub(crate) trouble: Option<Trouble>,
}

/// A rollout that is yet to run.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) id: String,
    pub(crate) task: Value,
    pub(crate) resources: Resources,
    pub(crate) version: String,
    /// What rewards see.
    pub(crate) reward_resources: Resources,
    pub(crate) timeout: Duration,
    pub(crate) account: Option<Account>,
}

/// The models that a rollout is given.
#[derive(Debug, Clone)]
pub(crate) struct Models {
    pub(crate) task: Llm,
    pub(crate) judge: Llm,
}

/// An agent's output with its rewards, or its error.
pub(crate) type Ending = Result<(Value, Vec<RewardResult>), String>;

impl Rollout {
    /// One reward's score.
    pub fn reward(&self, name: &str) -> Option<f64> {
        self.rewards.iter().find(|reward| reward.name == name)?.score
    }

    /// Why there is no final reward.
    pub fn unscored_because(&self) -> Option<String> {
        self.final_reward.is_none().then(|| why_unscored(self.trouble.as_ref(), &self.rewards))
    }

    pub(crate) fn status(&self) -> &'static str {
        match (self.final_reward, &self.error) {
            (None, _) => "unscored",
            (_, Some(_)) => "failed",
            _ => "scored",
        }
    }

    pub(crate) async fn run(agent: &dyn Runnable, models: &Models, job: Job) -> Self {
        let (start, span) = (SystemTime::now(), span::rollout(agent.name(), &job.id));
        let recording = job.recording(agent.name());
        let scope = Scope::of(&recording);

        let llm = models.task.in_scope(scope.clone());
        let acting = AssertUnwindSafe(scope.clone().run(agent.act(&job.task, &llm))).catch_unwind();
        let answer = match recording.within(job.timeout, acting.instrument(span.clone())).await {
            Some(answer) => answer.unwrap_or_else(|panic| Err(panic_message(panic))),
            None => Err(format!("timed out after {:?}", job.timeout)),
        };
        let trace = Trace { steps: recording.take_steps() };
        let ending = match answer {
            Ok(answer) if recording.is_troubled() => Ok((answer.json, Vec::new())),
            Ok(answer) => {
                let scope = scope.for_rewards();
                let judge = models.judge.in_scope(scope.clone());
                let scoring = scope.run(agent.score(&job.task, &answer, &trace, &judge, job.timeout));
                let rewards = scoring.instrument(span.clone()).await;
                Ok((answer.json, rewards))
            }
            Err(error) => Err(error),
        };
        let rollout = Self::assemble(job, start, trace, ending, recording.end());
        span.record("agentl.resources.version", &rollout.resources_version)
            .record("agentl.reward", rollout.final_reward);
        if rollout.error.is_some() {
            span::fail(&span, "agent_error");
        }
        rollout
    }

    pub(crate) fn assemble(
        job: Job,
        start: SystemTime,
        trace: Trace,
        ending: Ending,
        collected: Collected,
    ) -> Self {
        let Collected { reads, usage, trouble, .. } = collected;
        let (output, rewards, error) = match ending {
            Ok((output, rewards)) => (Some(output), rewards, None),
            Err(error) => (None, Vec::new(), Some(error)),
        };
        let final_reward = match error {
            _ if trouble.is_some() || rewards.iter().any(|reward| reward.error.is_some()) => None,
            Some(_) => Some(0.0),
            None => total(rewards.iter().filter_map(|reward| Some((reward.weight, reward.score?)))),
        };
        let seeds = Resources::seeds_of(reads.slots());
        let Job { id, task, resources, version: resources_version, .. } = job;
        let (resources, end) = (seeds.overlaid(&resources), SystemTime::now());
        Self {
            id,
            task,
            resources,
            resources_version,
            trace,
            output,
            error,
            rewards,
            final_reward,
            usage,
            start,
            end,
            reads,
            trouble,
        }
    }
}

pub(crate) fn why_unscored(trouble: Option<&Trouble>, rewards: &[RewardResult]) -> String {
    let failed = |reward: &RewardResult| {
        Some(format!("the reward `{}` failed: {}", reward.name, reward.error.as_ref()?))
    };
    let reason = trouble.map(|trouble| trouble.message().into()).or_else(|| rewards.iter().find_map(failed));
    reason.unwrap_or_else(|| "no reward applies to the row".into())
}

impl Job {
    pub(crate) fn recording(&self, agent: &str) -> std::sync::Arc<Recording> {
        Recording::new(agent, self.resources.clone(), self.reward_resources.clone(), self.account.clone())
    }
}

impl std::fmt::Display for Rollout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "task: {}", self.task)?;
        transcript::write(self, usize::MAX, f)
    }
}
