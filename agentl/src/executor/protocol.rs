//! What travels between a server, its clients and its workers. It extends Agent Lightning's protocol.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::foreign;
use crate::resource::{PromptTemplate, Resource, Resources};
use crate::rollout::{Job, Rollout};
use crate::text::plain;

/// Resources, as any language can read and write them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Bundle {
    #[serde(default)]
    pub(crate) prompts: BTreeMap<String, String>,
    #[serde(default)]
    examples: BTreeMap<String, Vec<crate::resource::Example>>,
    #[serde(default)]
    pub(crate) values: BTreeMap<String, Value>,
}

impl From<&Resources> for Bundle {
    fn from(resources: &Resources) -> Self {
        let mut bundle = Self::default();
        for (name, resource) in resources.iter() {
            match resource.clone() {
                Resource::Prompt(PromptTemplate { text, examples }) => {
                    bundle.prompts.insert(name.into(), text);
                    bundle.examples.extend((!examples.is_empty()).then(|| (name.into(), examples)));
                }
                Resource::Value(value) => _ = bundle.values.insert(name.into(), value),
            }
        }
        bundle
    }
}

impl From<Bundle> for Resources {
    fn from(Bundle { prompts, mut examples, values }: Bundle) -> Self {
        let prompts = prompts.into_iter().fold(Self::new(), |all, (name, text)| {
            all.with_prompt(
                &name,
                PromptTemplate { text, examples: examples.remove(&name).unwrap_or_default() },
            )
        });
        values.into_iter().fold(prompts, |all, (name, value)| all.with_value(&name, value))
    }
}

/// A task, as it is queued.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTask {
    pub(crate) input: Value,
    /// Chosen by the sender, so that sending twice queues once.
    pub(crate) rollout_id: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) resources_id: Option<String>,
    pub(crate) mode: Option<Mode>,
    #[serde(default)]
    pub(crate) metadata: Map<String, Value>,
}

/// Lightning's workers refuse any other.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Train,
    Val,
    Test,
}

/// A task, as a worker or a waiting client gets it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) rollout_id: String,
    pub(crate) input: Value,
    pub(crate) mode: Mode,
    pub(crate) resources_id: String,
    pub(crate) create_time: f64,
    pub(crate) last_claim_time: f64,
    /// The number of this attempt.
    pub(crate) num_claims: i64,
    pub(crate) metadata: Map<String, Value>,
    /// The seconds for which a claim or a heartbeat holds it.
    #[serde(default)]
    pub(crate) lease: f64,
}

/// What a trainer adds to a task's metadata, under `agentl`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) reward_resources_id: Option<String>,
    pub(crate) timeout: Option<Duration>,
    /// The ticket of the rollout's proxy URL.
    pub(crate) proxy: Option<String>,
}

impl Task {
    pub(crate) fn orders(&self) -> Orders {
        self.metadata.get("agentl").and_then(|orders| Orders::deserialize(orders).ok()).unwrap_or_default()
    }

    pub(crate) fn job(&self, resources: Resources, timeout: Duration) -> Job {
        let (id, task, version) = (self.rollout_id.clone(), self.input.clone(), resources.version());
        let timeout = self.orders().timeout.unwrap_or(timeout);
        Job { id, task, reward_resources: resources.clone(), resources, version, timeout, account: None }
    }
}

/// A worker's result.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    #[serde(default)]
    pub(crate) rollout_id: String,
    /// The task's `num_claims`. Without it, the first result wins.
    pub(crate) attempt: Option<i64>,
    #[serde(default, alias = "reward", deserialize_with = "any_number")]
    pub(crate) final_reward: Option<f64>,
    pub(crate) output: Option<Value>,
    pub(crate) feedback: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) triplets: Option<Vec<Value>>,
    pub(crate) trace: Option<Vec<Value>>,
    /// The whole rollout, from an agentl worker.
    pub(crate) rollout: Option<Box<Rollout>>,
}

/// Python writes a reward of NaN or infinity as a bare word, which is not JSON. This puts it in quotes.
pub(crate) fn strict_json(text: &str) -> Cow<'_, str> {
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(reward"\s*:\s*)(NaN|-?Infinity)"#).expect("a valid pattern"));
    BARE.replace_all(text, "$1\"$2\"")
}

fn any_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::Bool(passed) => Ok(Some(passed.into())),
        other => plain(&other).parse().map(Some).map_err(|_| serde::de::Error::custom("expected a number")),
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Completed {
    pub(crate) task: Task,
    pub(crate) result: Report,
}

impl Completed {
    pub(crate) fn into_rollout(mut self, job: Job) -> Rollout {
        match self.result.rollout.take() {
            Some(rollout) => {
                let resources = Resources::seeds_of(rollout.reads.slots()).overlaid(&job.resources);
                Rollout { id: job.id, task: job.task, resources, ..*rollout }
            }
            None => {
                let claimed = Duration::try_from_secs_f64(self.task.last_claim_time)
                    .map_or(SystemTime::now(), |since| UNIX_EPOCH + since);
                foreign::rollout(job, claimed, self.result, Default::default())
            }
        }
    }
}
