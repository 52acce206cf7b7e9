//! Agents without their types, so that everything below handles JSON and compiles once.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Map, Value};

use crate::agent::{Data, LitAgent, Output};
use crate::dataset::decode;
use crate::error::{Error, Result, with_causes};
use crate::llm::Llm;
use crate::resource::slot::{Slot, declared};
use crate::reward::{Attempt, Field, RewardResult, Rewards};
use crate::text::plain;
use crate::trace::Trace;

const EXPECTED_FIELD: &str = "expected";

/// What the trainer knows of an agent, wherever it runs.
pub(crate) trait Agent: Send + Sync {
    fn name(&self) -> &str;

    /// Checks a row, and divides it.
    fn task(&self, row: &Value) -> Result<Task, String>;

    /// The fields that library rewards read.
    fn fields(&self) -> &[Field] {
        &[]
    }

    /// Whether a slot from an earlier start of a run is still as it was, as far as that can be known without a rollout.
    fn may_have(&self, slot: &Arc<Slot>) -> bool {
        slot.source.is_none() || declared().any(|declared| declared.is_same(slot))
    }

    /// The slots that the user named for training.
    fn prompts(&self) -> &[String] {
        &[]
    }
}

/// An agent whose code is in this process.
pub(crate) trait Runnable: Agent {
    fn act<'a>(&'a self, row: &'a Value, llm: &'a Llm) -> BoxFuture<'a, Result<Answer, String>>;

    fn score<'a>(
        &'a self,
        row: &'a Value,
        answer: &'a Answer,
        trace: &'a Trace,
        llm: &'a Llm,
        timeout: Duration,
    ) -> BoxFuture<'a, Vec<RewardResult>>;
}

/// A row, as an agent divides it.
pub(crate) struct Task {
    pub(crate) input: Value,
    /// Null if there is no label.
    pub(crate) expected: Value,
    /// The best reply, if the label gives one.
    pub(crate) ideal_reply: Option<String>,
}

pub(crate) struct Answer {
    pub(crate) json: Value,
    /// The input, the label and the output, with their types.
    typed: Box<dyn Any + Send + Sync>,
}

pub(crate) struct Erased<A: LitAgent> {
    agent: A,
    name: String,
    prompts: Vec<String>,
    rewards: Rewards<A::Input, A::Expected, A::Output>,
}

impl<A: LitAgent> Erased<A> {
    pub(crate) fn new(agent: A) -> Result<Self> {
        let (name, prompts, rewards) = (agent.name(), agent.prompts(), agent.rewards());
        match rewards.mistake() {
            Some(mistake) => Err(Error::Setup(format!("agent `{name}`: {mistake}"))),
            None => Ok(Self { agent, name, prompts, rewards }),
        }
    }

    fn read(&self, row: &Value) -> Result<(A::Input, A::Expected), String> {
        let label: A::Expected = Data::from_row(row, EXPECTED_FIELD, &Vec::new)?;
        Ok((self.input(row, &label)?, label))
    }

    fn input(&self, row: &Value, label: &A::Expected) -> Result<A::Input, String> {
        Data::from_row(row, A::INPUT_FIELD, &|| self.answer_fields(row, label))
    }

    /// The fields that would give the answer away.
    fn answer_fields(&self, row: &Value, label: &A::Expected) -> Vec<String> {
        let keys = || row.as_object().into_iter().flat_map(Map::keys);
        let in_label = match label.to_json().unwrap_or_default() {
            Value::Null => Vec::new(),
            // A label that takes every field does not say which are its own.
            Value::Object(fields) if keys().any(|key| !fields.contains_key(key)) => {
                fields.into_iter().map(|(name, _)| name).collect()
            }
            _ => vec![EXPECTED_FIELD.into()],
        };
        let declared = A::Expected::struct_fields().iter().map(|name| name.to_string());
        self.fields().iter().map(|field| field.name.clone()).chain(in_label).chain(declared).collect()
    }
}

impl<A: LitAgent> Agent for Erased<A> {
    fn name(&self) -> &str {
        &self.name
    }

    fn task(&self, row: &Value) -> Result<Task, String> {
        let (input, label) = self.read(row)?;
        self.fields().iter().try_for_each(|field| (field.check)(row, &field.name))?;
        let value_of = |field: &Field| Some((field.name.clone(), decode::field(row, &field.name)?.clone()));
        let typed = label.to_json()?;
        let from_field = || {
            self.fields().iter().filter(|field| field.is_reply).find_map(|field| text_of(&value_of(field)?.1))
        };
        let ideal_reply = self.agent.example(&label).or_else(|| text_of(&typed)).or_else(from_field);
        let expected = match typed {
            Value::Null if !self.fields().is_empty() => self.fields().iter().filter_map(value_of).collect(),
            typed => typed,
        };
        Ok(Task { input: input.to_json()?, expected, ideal_reply })
    }

    fn fields(&self) -> &[Field] {
        self.rewards.fields()
    }

    fn prompts(&self) -> &[String] {
        &self.prompts
    }
}

impl<A: LitAgent> Runnable for Erased<A> {
    fn act<'a>(&'a self, row: &'a Value, llm: &'a Llm) -> BoxFuture<'a, Result<Answer, String>> {
        Box::pin(async move {
            let (input, label) = self.read(row)?;
            let own_copy = self.input(row, &label)?;
            let output = self.agent.rollout(own_copy, llm).await.map_err(|error| with_causes(&*error))?;
            let json = output.recorded().map_err(|problem| format!("the output: {problem}"))?;
            Ok(Answer { json, typed: Box::new((input, label, output)) })
        })
    }

    fn score<'a>(
        &'a self,
        row: &'a Value,
        answer: &'a Answer,
        trace: &'a Trace,
        llm: &'a Llm,
        timeout: Duration,
    ) -> BoxFuture<'a, Vec<RewardResult>> {
        let (input, expected, output) = answer
            .typed
            .downcast_ref::<(A::Input, A::Expected, A::Output)>()
            .expect("this agent's own answer");
        Box::pin(
            self.rewards.score(
                Attempt { input, expected, output, trace, llm, row, output_json: &answer.json },
                timeout,
            ),
        )
    }
}

/// The text of a label that is a single value, or has a single field that is one.
fn text_of(label: &Value) -> Option<String> {
    match label {
        Value::Object(fields) if fields.len() == 1 => fields.values().find_map(text_of),
        Value::String(_) | Value::Number(_) | Value::Bool(_) => {
            Some(plain(label).into_owned()).filter(|text| !text.is_empty())
        }
        _ => None,
    }
}
