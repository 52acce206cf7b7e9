//! The values that training changes, and the places in a program that they fill.

pub(crate) mod file;
pub(crate) mod installed;
pub(crate) mod slot;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::slot::Slot;
use crate::digest::hex_digest;

/// A prompt's value: an instruction with `{placeholders}`, and examples that are sent as chat turns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptTemplate {
    /// The instruction.
    pub text: String,
    /// The examples, in the order in which they are sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
}

impl<T: Into<String>> From<T> for PromptTemplate {
    fn from(text: T) -> Self {
        Self { text: text.into(), examples: Vec::new() }
    }
}

/// A user's turn and the reply that the model should learn from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Example {
    /// The user's turn.
    pub user: String,
    /// The reply.
    pub assistant: String,
}

impl Example {
    pub(crate) fn size(&self) -> usize {
        self.user.len() + self.assistant.len()
    }
}

/// One value that training can change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// A prompt or a tool's description.
    Prompt(PromptTemplate),
    /// A [`tunable`](macro@crate::tunable) value.
    Value(Value),
}

impl Resource {
    /// The template, if this is a prompt.
    pub fn as_prompt(&self) -> Option<&PromptTemplate> {
        match self {
            Self::Prompt(template) => Some(template),
            Self::Value(_) => None,
        }
    }

    /// The value, if this is not a prompt.
    pub fn as_value(&self) -> Option<&Value> {
        match self {
            Self::Prompt(_) => None,
            Self::Value(value) => Some(value),
        }
    }

    /// The bytes that this adds to a request.
    pub(crate) fn size(&self) -> usize {
        let size = |template: &PromptTemplate| template.examples.iter().map(Example::size).sum::<usize>();
        self.as_prompt().map_or(0, |template| template.text.len() + size(template))
    }
}

/// Prompts and tunable values, by name. Whatever it does not name keeps the seed from the source.
///
/// ```
/// let resources = agentl::Resources::new().with_prompt("system", "Be brief.").with_value("max_words", 20);
/// assert_eq!(resources.prompt("system").unwrap().text, "Be brief.");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Resources(Arc<BTreeMap<String, Arc<Resource>>>);

impl Resources {
    /// No values: every prompt keeps its seed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a prompt or a tool's description.
    pub fn with_prompt(self, name: &str, template: impl Into<PromptTemplate>) -> Self {
        self.with(name, Resource::Prompt(template.into()).into())
    }

    /// Sets a tunable value.
    pub fn with_value(self, name: &str, value: impl Into<Value>) -> Self {
        self.with(name, Resource::Value(value.into()).into())
    }

    /// The prompt of this name, if it is set.
    pub fn prompt(&self, name: &str) -> Option<&PromptTemplate> {
        self.get(name)?.as_prompt()
    }

    /// The tunable value of this name, if it is set.
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.get(name)?.as_value()
    }

    /// Every value with its name, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Resource)> {
        self.0.iter().map(|(name, resource)| (name.as_str(), &**resource))
    }

    /// A name for exactly these values.
    pub fn version(&self) -> String {
        hex_digest(self)
    }

    pub(crate) fn seeds_of<'a>(slots: impl IntoIterator<Item = &'a Arc<Slot>>) -> Self {
        slots.into_iter().fold(Self::new(), |seeds, slot| seeds.with(&slot.name, slot.seed.clone()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Resource>> {
        self.0.get(name)
    }

    pub(crate) fn with(mut self, name: &str, resource: Arc<Resource>) -> Self {
        Arc::make_mut(&mut self.0).insert(name.into(), resource);
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        Arc::make_mut(&mut self.0).remove(name);
        self
    }

    /// These values, with `newer` ones in their place where both have one.
    pub(crate) fn overlaid(self, newer: &Self) -> Self {
        newer.0.iter().fold(self, |all, (name, resource)| all.with(name, resource.clone()))
    }
}
