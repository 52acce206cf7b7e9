//! Agents that are not written with agentl: what they train, and what their reports mean.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::protocol::Report;
use crate::llm::wire;
use crate::message::{Message, Reply, Role, Usage};
use crate::resource::slot::{Domain, Slot, SlotKind};
use crate::resource::{Resource, Resources};
use crate::reward::{RewardResult, Score};
use crate::rollout::erased::{Agent, Task};
use crate::rollout::{Job, Rollout};
use crate::scope::Scope;
use crate::scope::recording::{Collected, Recording};
use crate::trace::{Action, ModelCall, Step, Trace};

/// An agent of which only the name and the seeds are known. It gets whole rows, and scores itself.
pub(crate) struct Foreign {
    name: String,
    slots: Vec<Arc<Slot>>,
}

impl Foreign {
    pub(crate) fn new(name: &str, seeds: &Resources) -> Self {
        let slot = |(name, seed): (&str, &Resource)| {
            let kind =
                if seed.as_prompt().is_some() { SlotKind::Prompt } else { SlotKind::Value(Domain::Fixed) };
            Arc::new(Slot::new(name, kind, seed.clone()))
        };
        Self { name: name.into(), slots: seeds.iter().map(slot).collect() }
    }

    /// Starts a job's recording, and returns all its values. Which of them the agent uses cannot be seen.
    pub(super) fn begin(&self, job: &Job) -> (Arc<Recording>, Resources) {
        let recording = job.recording(&self.name);
        let read = |all: Resources, slot: &Arc<Slot>| {
            all.with(slot.name(), Scope::of(&recording).read(slot, Resource::clone).into())
        };
        let values = self.slots.iter().fold(Resources::new(), read);
        (recording, values)
    }
}

impl Agent for Foreign {
    fn name(&self) -> &str {
        &self.name
    }

    fn may_have(&self, slot: &Arc<Slot>) -> bool {
        self.slots.iter().any(|own| own.name == slot.name && own.is_same(slot))
    }

    fn task(&self, row: &Value) -> Result<Task, String> {
        Ok(Task { input: row.clone(), expected: Value::Null, ideal_reply: None })
    }
}

/// A rollout from a report. Calls that the proxy recorded take the place of the worker's own account.
pub(super) fn rollout(job: Job, start: SystemTime, report: Report, mut collected: Collected) -> Rollout {
    let mut trace = Trace { steps: std::mem::take(&mut collected.steps) };
    if trace.steps.is_empty() {
        trace.steps = steps(&report);
        collected.usage = trace.usage();
    }
    let last_reply = || Some(trace.model_calls().next_back()?.reply.as_ref().ok()?.text.clone().into());
    let ending = match (report.error, report.final_reward) {
        (None, Some(value)) => {
            let reward = RewardResult::new(
                "reward",
                1.0,
                Ok(Some(Score { feedback: report.feedback, ..Score::new(value) })),
            );
            Ok((report.output.or_else(last_reply).unwrap_or_default(), vec![reward]))
        }
        (error, _) => {
            Err(error.unwrap_or("the worker reported no reward, as it does when the agent raises".into()))
        }
    };
    Rollout::assemble(job, start, trace, ending, collected)
}

/// Lightning 0.3 puts a call's text in its triplet, and 0.1 only in the attributes of its span.
fn steps(report: &Report) -> Vec<Step> {
    let spans = report.trace.iter().flatten().map(|span| &span["attributes"]);
    let spans: Vec<_> = spans.filter(|attributes| attributes.get("gen_ai.prompt.0.role").is_some()).collect();
    let triplets = report.triplets.as_deref().unwrap_or_default();
    let mut actions = Vec::new();
    for index in 0..triplets.len().max(spans.len()) {
        let (triplet, span) =
            (triplets.get(index).unwrap_or(&Value::Null), spans.get(index).copied().unwrap_or(&Value::Null));
        let side = |in_triplet: &str, in_span: &str, role| {
            Some(turns(&triplet[in_triplet], role))
                .filter(|turns| !turns.is_empty())
                .unwrap_or_else(|| span_turns(span, in_span))
        };
        let (sent, answer) =
            (side("prompt", "prompt", Role::User), side("response", "completion", Role::Assistant).pop());
        if let Some(answer) = answer {
            let count = |name: &str| {
                span[format!("gen_ai.usage.{name}_tokens")].as_u64().unwrap_or(0).min(u32::MAX.into())
            };
            let usage = Usage {
                calls: 1,
                input_tokens: count("prompt"),
                output_tokens: count("completion"),
                cost: 0.0,
            };
            let reply = Ok(Reply { tool_calls: answer.tool_calls, usage, ..answer.content.into() });
            let model = wire::content(&span["gen_ai.request.model"]);
            actions.push(Action::Model(ModelCall {
                model,
                continues: None,
                sent,
                preamble: 0,
                prompt: None,
                reply,
            }));
        }
        actions.extend(triplet["reward"].as_f64().map(Action::Reward));
    }
    actions.into_iter().map(|action| Step { agent: "worker".into(), action }).collect()
}

fn turns(side: &Value, role: Role) -> Vec<Message> {
    match side.get("raw_content").unwrap_or(side) {
        Value::Array(turns) => turns.iter().filter(|turn| turn.is_object()).map(wire::read_message).collect(),
        Value::String(text) => vec![Message::new(role, text)],
        _ => Vec::new(),
    }
}

fn span_turns(attributes: &Value, side: &str) -> Vec<Message> {
    let turn = |index: usize| {
        let part = |name: &str| attributes.get(format!("gen_ai.{side}.{index}.{name}"));
        Some(wire::read_message(&json!({"role": part("role")?, "content": part("content")})))
    };
    (0..).map_while(turn).collect()
}
