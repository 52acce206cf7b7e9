//! The places in a program that take a trained value, and the registry of those that macros declare.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Example, PromptTemplate, Resource, Resources};
use crate::digest::hex_digest;
use crate::template::placeholders;
use crate::text::listed;

/// A prompt, a tool's description or a tunable value, with the seed that the source gives it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub(crate) name: String,
    pub(crate) kind: SlotKind,
    pub(crate) seed: Arc<Resource>,
    pub(crate) frozen: bool,
    /// Where a macro declared it. Slots made at run time have no source.
    pub(crate) source: Option<Source>,
    /// Checks that a value has the tunable's type.
    #[serde(skip)]
    check_type: Option<TypeCheck>,
}

type TypeCheck = fn(&Value) -> Result<(), String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SlotKind {
    Prompt,
    Tool,
    Value(Domain),
}

/// The values that a search may give a tunable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    /// It can be set and loaded, but is never searched.
    Fixed,
    /// Numbers from the first to the second, both included.
    Range(serde_json::Number, serde_json::Number),
    /// One of these.
    Choices(Vec<Value>),
    /// A list of some of these.
    Subset(Vec<Value>),
}

/// The function that declares a slot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub(crate) manifest_dir: String,
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) function: String,
    /// A tunable's body, by which an edit to it is noticed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) body: String,
}

impl Slot {
    /// The key of its value in [`Resources`] and in `prompts.toml`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its value under these resources.
    pub fn value_in<'a>(&'a self, resources: &'a Resources) -> &'a Resource {
        resources.get(&self.name).unwrap_or(&self.seed)
    }

    pub(crate) fn new(name: &str, kind: SlotKind, seed: Resource) -> Self {
        Self { name: name.into(), kind, seed: seed.into(), frozen: false, source: None, check_type: None }
    }

    pub(crate) fn tunable<T: Serialize + DeserializeOwned>(name: &str, seed: T, domain: Domain) -> Self {
        let check = |value: &Value| T::deserialize(value).map(drop).map_err(|error| error.to_string());
        Self {
            check_type: Some(check),
            ..Self::new(name, SlotKind::Value(domain), Resource::Value(to_json(seed)))
        }
    }

    pub(crate) fn seed_hash(&self) -> String {
        hex_digest(&self.seed)
    }

    /// `named` is the agent's `prompts(..)`.
    pub(crate) fn is_trained(&self, named: &[String], is_read_by_rewards: bool) -> bool {
        let is_chosen = if named.is_empty() { !is_read_by_rewards } else { named.contains(&self.name) };
        is_chosen && !self.frozen && self.kind != SlotKind::Value(Domain::Fixed)
    }

    pub(crate) fn is_same(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        Arc::ptr_eq(self, other) || (self.seed == other.seed && self.source == other.source)
    }

    pub(crate) fn place(&self) -> String {
        self.source
            .as_ref()
            .map_or("made at run time".into(), |source| format!("{}:{}", source.file, source.line))
    }

    /// Why a value cannot fill this slot.
    pub(crate) fn check(&self, resource: &Resource) -> Result<(), String> {
        let name = &self.name;
        match (&*self.seed, resource) {
            (Resource::Prompt(_), Resource::Prompt(_)) if self.kind == SlotKind::Tool => Ok(()),
            (Resource::Prompt(seed), Resource::Prompt(new)) => {
                let (wanted, found) = (placeholders(&seed.text), placeholders(&new.text));
                match (found.difference(&wanted).next(), wanted.difference(&found).next()) {
                    (Some(extra), _) => Err(format!(
                        "`{name}` has no placeholder `{{{extra}}}`; its placeholders are {}",
                        listed(&wanted)
                    )),
                    (_, Some(lost)) => Err(format!("`{name}` must keep its placeholder `{{{lost}}}`")),
                    _ => Ok(()),
                }
            }
            (Resource::Value(_), Resource::Value(value)) => self
                .check_type
                .map_or(Ok(()), |check| check(value))
                .map_err(|problem| format!("`{name}`: {problem}")),
            (Resource::Prompt(_), _) => Err(format!("`{name}` is a prompt, but was given a value")),
            (Resource::Value(_), _) => Err(format!("`{name}` is a tunable value, but was given a prompt")),
        }
    }
}

/// What the macros know about a slot, before its seed.
pub struct Declaration {
    /// The key.
    pub name: &'static str,
    /// Whether training leaves it alone.
    pub frozen: bool,
    /// The package's folder, the file, the line and the function.
    pub source: (&'static str, &'static str, u32, &'static str),
}

impl Declaration {
    /// The slot of an `#[optimizable_prompt]`.
    pub fn prompt(self, text: &str, examples: &[(&str, &str)]) -> Arc<Slot> {
        let example =
            |&(user, assistant): &(&str, &str)| Example { user: user.into(), assistant: assistant.into() };
        let seed = PromptTemplate { text: text.into(), examples: examples.iter().map(example).collect() };
        self.declare(Slot::new(self.name, SlotKind::Prompt, Resource::Prompt(seed)), "")
    }

    /// The slot of a `#[tool]`, from the lines of its doc comment.
    pub fn tool(self, description: &str) -> Arc<Slot> {
        self.declare(Slot::new(self.name, SlotKind::Tool, Resource::Prompt(description.into())), "")
    }

    /// The slot of a `#[tunable]`.
    pub fn tunable<T: Serialize + DeserializeOwned>(self, seed: T, body: &str, domain: Domain) -> Arc<Slot> {
        self.declare(Slot::tunable(self.name, seed, domain), body)
    }

    fn declare(&self, slot: Slot, body: &str) -> Arc<Slot> {
        let (manifest_dir, file, line, function) = self.source;
        let source = Source {
            manifest_dir: manifest_dir.into(),
            file: file.into(),
            line,
            function: function.into(),
            body: body.into(),
        };
        Slot { frozen: self.frozen, source: Some(source), ..slot }.into()
    }
}

/// A tunable's value as JSON. It goes through text, which keeps `0.7_f32` from becoming 0.699999988.
pub fn to_json<T: Serialize>(value: T) -> Value {
    let text = serde_json::to_string(&value).expect("a tunable's value serialises as JSON");
    serde_json::from_str(&text).expect("JSON that was just written")
}

/// Implemented by the macros for each prompt, tool and tunable.
#[diagnostic::on_unimplemented(
    message = "this is not a prompt, a tool or a tunable",
    label = "not trainable",
    note = "`prompts(..)` lists functions marked `#[optimizable_prompt]`, `#[tool]` or `#[tunable]`"
)]
pub trait Declared {
    /// The slot.
    fn slot() -> &'static Arc<Slot>;
}

/// An entry in the registry.
pub struct Registration(pub fn() -> &'static Arc<Slot>);

inventory::collect!(Registration);

/// Every slot that a macro declared in this program.
pub(crate) fn declared() -> impl Iterator<Item = &'static Arc<Slot>> {
    inventory::iter::<Registration>.into_iter().map(|registration| registration.0())
}

pub(crate) fn name_clash(a: &Slot, b: &Slot) -> String {
    format!(
        "two different prompts, tools or tunables are named `{}` ({}; {}); rename one, or give it `name = other`",
        a.name,
        a.place(),
        b.place()
    )
}
