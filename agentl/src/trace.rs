//! The record of what an agent did in one rollout.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::ModelError;
use crate::message::{Message, Reply, Usage};

/// Everything that happened in a rollout, in order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Trace {
    /// The steps, in the order in which they ended. An agent's start comes before its steps.
    pub steps: Vec<Step>,
}

/// One thing that an agent did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Who did it.
    pub agent: String,
    /// What was done.
    pub action: Action,
}

/// What a [`Step`] did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// The agent began its work: it is the first, was called, or was handed the conversation.
    Start,
    /// It called a model.
    Model(ModelCall),
    /// It ran a tool.
    Tool(ToolRun),
    /// It gave the step before this one a reward, with [`emit_reward`](crate::emit_reward).
    Reward(f64),
    /// It noted something, with [`emit`](crate::emit).
    Event {
        /// What kind of event it is.
        name: String,
        /// Its details.
        data: Value,
    },
}

/// A request to a model, with its reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelCall {
    /// The model's name.
    pub model: String,
    /// The step whose conversation this call continues. [`Trace::messages`] gives the whole request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<usize>,
    /// The messages that this call added to the conversation.
    pub sent: Vec<Message>,
    /// How many of `sent` are a trainable system prompt and its examples.
    #[serde(default)]
    pub preamble: usize,
    /// The prompt whose examples this call can take as chat turns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// The reply, or why there was none.
    pub reply: Result<Reply, ModelError>,
}

/// A run of a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolRun {
    /// The tool's name.
    pub name: String,
    /// Its arguments; a string if they were not JSON.
    pub arguments: Value,
    /// Its result or its error, as the model saw it.
    pub result: Result<String, String>,
    /// How long it took.
    pub seconds: f64,
}

impl Trace {
    /// The model calls.
    pub fn model_calls(&self) -> impl DoubleEndedIterator<Item = &ModelCall> {
        self.steps.iter().filter_map(Step::model_call)
    }

    /// The runs of tools. Handoffs are not among them: see [`agents`](Self::agents).
    pub fn tool_runs(&self) -> impl Iterator<Item = &ToolRun> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Tool(run) => Some(run),
            _ => None,
        })
    }

    /// The agents, in the order in which they began.
    pub fn agents(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter(|step| step.action == Action::Start).map(|step| step.agent.as_str())
    }

    /// The step rewards.
    pub fn step_rewards(&self) -> impl Iterator<Item = f64> {
        self.steps.iter().filter_map(|step| match step.action {
            Action::Reward(value) => Some(value),
            _ => None,
        })
    }

    /// What the agent's model calls used. Calls by rewards are not in a trace.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.replies().for_each(|reply| total += reply.usage);
        total
    }

    /// The time spent in models and tools, summed, without queueing and retries.
    pub fn seconds(&self) -> f64 {
        self.replies().map(|reply| reply.seconds).chain(self.tool_runs().map(|run| run.seconds)).sum()
    }

    /// Every message of a call's request, from the start of its conversation.
    pub fn messages(&self, call: &ModelCall) -> Vec<Message> {
        let before = |call: &&ModelCall| self.steps.get(call.continues?)?.model_call();
        // The bound keeps a malformed trace from a worker out of a cycle.
        let earlier: Vec<_> = std::iter::successors(before(&call), before).take(self.steps.len()).collect();
        let turns = earlier
            .into_iter()
            .rev()
            .flat_map(|call| call.sent.iter().cloned().chain(call.reply.iter().map(Reply::to_message)));
        turns.chain(call.sent.iter().cloned()).collect()
    }

    fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.model_calls().filter_map(|call| call.reply.as_ref().ok())
    }
}

impl Step {
    pub(crate) fn model_call(&self) -> Option<&ModelCall> {
        match &self.action {
            Action::Model(call) => Some(call),
            _ => None,
        }
    }
}
