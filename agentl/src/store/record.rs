//! The structures that the store keeps. Changing one changes the store's format.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::digest;
use crate::message::Usage;
use crate::resource::Resources;
use crate::resource::slot::Slot;
use crate::reward::RewardResult;
use crate::rollout::Rollout;
use crate::scope::recording::{Reads, Trouble};
use crate::trace::Trace;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunKind {
    Train,
    Evaluate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Running,
    Finished,
    /// By Ctrl-C, an error, or the death of its process.
    Stopped,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Run {
    pub(crate) id: i64,
    pub(crate) kind: RunKind,
    pub(crate) agent: String,
    pub(crate) status: Status,
    /// In UTC.
    pub(crate) started: String,
    pub(crate) settings: Value,
    #[serde(skip)]
    pub(crate) slots: Vec<Arc<Slot>>,
    pub(crate) leader: Option<String>,
    pub(crate) result: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CandidateRecord {
    pub(crate) version: String,
    pub(crate) parent: Option<String>,
    /// What kind of proposal it was.
    pub(crate) kind: String,
    /// The critic's reasons for it.
    pub(crate) critique: String,
    pub(crate) resources: Resources,
    /// The rollouts that had started when it was proposed.
    pub(crate) born: usize,
}

/// What the search needs of a rollout. It is kept apart from the trace, so that resuming reads little.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) final_reward: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trouble: Option<Trouble>,
    pub(crate) rewards: Vec<RewardResult>,
    pub(crate) usage: Usage,
    /// The agent's own model calls, and their tokens.
    pub(crate) agent_usage: (u64, u64),
    /// Each slot that an agent read, with its first reader.
    pub(crate) readers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) read_by_rewards: BTreeSet<String>,
    /// The prompts whose examples were, or would have been, sent as chat turns.
    pub(crate) take_examples: BTreeSet<String>,
    /// The hash of those slots' seeds.
    pub(crate) seeds: u64,
}

/// The rest of a rollout.
#[derive(Serialize, Deserialize)]
pub(crate) struct Detail<'a> {
    id: Cow<'a, str>,
    task: Cow<'a, Value>,
    trace: Cow<'a, Trace>,
    output: Cow<'a, Option<Value>>,
    start: SystemTime,
    end: SystemTime,
}

impl Outline {
    pub(crate) fn of(rollout: &Rollout) -> Self {
        let Reads { by_agents, by_rewards } = &rollout.reads;
        Self {
            final_reward: rollout.final_reward,
            error: rollout.error.clone(),
            trouble: rollout.trouble.clone(),
            rewards: rollout.rewards.clone(),
            usage: rollout.usage,
            agent_usage: (rollout.trace.model_calls().count() as u64, rollout.trace.usage().tokens()),
            readers: by_agents.iter().map(|(name, (_, agent))| (name.clone(), agent.clone())).collect(),
            read_by_rewards: by_rewards.keys().cloned().collect(),
            take_examples: rollout.trace.model_calls().filter_map(|call| call.prompt.clone()).collect(),
            seeds: seeds_hash(rollout.reads.slots()),
        }
    }

    /// The names of the slots that were read.
    pub(crate) fn slots(&self) -> impl Iterator<Item = &String> {
        self.readers.keys().chain(&self.read_by_rewards)
    }

    /// The whole rollout again. `slots` holds at least those that it read.
    pub(crate) fn with(
        self,
        detail: Detail,
        version: String,
        given: &Resources,
        slots: &[Arc<Slot>],
    ) -> Rollout {
        let read = slots.iter().filter(|slot| self.slots().any(|name| *name == slot.name));
        let resources = Resources::seeds_of(read).overlaid(given);
        Rollout {
            id: detail.id.into(),
            task: detail.task.into_owned(),
            resources,
            resources_version: version,
            trace: detail.trace.into_owned(),
            output: detail.output.into_owned(),
            error: self.error,
            rewards: self.rewards,
            final_reward: self.final_reward,
            usage: self.usage,
            start: detail.start,
            end: detail.end,
            reads: Reads::default(),
            trouble: self.trouble,
        }
    }
}

impl<'a> Detail<'a> {
    pub(crate) fn of(rollout: &'a Rollout) -> Self {
        Self {
            id: rollout.id.as_str().into(),
            task: Cow::Borrowed(&rollout.task),
            trace: Cow::Borrowed(&rollout.trace),
            output: Cow::Borrowed(&rollout.output),
            start: rollout.start,
            end: rollout.end,
        }
    }
}

pub(crate) fn seeds_hash<'a>(slots: impl Iterator<Item = &'a Arc<Slot>>) -> u64 {
    digest(&slots.map(|slot| (&slot.name, &slot.seed)).collect::<BTreeMap<_, _>>())
}

/// A rollout's place in its run, and its score.
#[derive(Debug, Clone)]
pub(crate) struct Listed {
    pub(crate) key: u64,
    pub(crate) task: u64,
    pub(crate) held_out: bool,
    pub(crate) reward: Option<f64>,
    pub(crate) failed: bool,
}
