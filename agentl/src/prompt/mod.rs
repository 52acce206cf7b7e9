//! A prompt that has its arguments, and takes its text from the rollout that reads it.

pub(crate) mod layout;

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::message::{Message, Role};
use crate::resource::slot::{Slot, SlotKind};
use crate::resource::{PromptTemplate, Resource, installed};
use crate::scope::{Scope, WeakScope, stray};
use crate::template;

/// Text for a model, which training can change.
///
/// A function marked [`#[optimizable_prompt]`](macro@crate::optimizable_prompt) returns one. Pass it to an
/// [`Llm`](crate::Llm), which also sends its examples, or call `to_string()` for another client. Strings
/// convert into prompts that stay as they are.
#[derive(Clone)]
pub struct Prompt {
    slot: Option<Cow<'static, Arc<Slot>>>,
    /// Text that holds the arguments' values, or the whole text of a prompt with no slot.
    values: String,
    /// Each argument's name, and where its value is.
    arguments: SmallVec<[(Cow<'static, str>, Range<usize>); 3]>,
    /// Set if `values` is the whole prompt, as it reads in this generation of loaded values.
    filled_in: Option<u64>,
    /// Serves a prompt that is made in a rollout and rendered on another thread.
    made_in: Option<WeakScope>,
}

impl Prompt {
    /// A trainable prompt made at run time. `name` is its key in `prompts.toml`.
    ///
    /// ```
    /// let prompt = agentl::Prompt::new("greeting", "Greet {name}.").with("name", "Ada");
    /// assert_eq!(prompt.to_string(), "Greet Ada.");
    /// ```
    pub fn new(name: &str, seed: impl Into<PromptTemplate>) -> Self {
        Self::of(Cow::Owned(Slot::new(name, SlotKind::Prompt, Resource::Prompt(seed.into())).into()))
    }

    /// Gives a placeholder its value.
    pub fn with(mut self, placeholder: impl Into<Cow<'static, str>>, value: impl Display) -> Self {
        if self.slot.is_some() {
            let start = self.values.len();
            write!(self.values, "{value}").expect("writing to a string");
            self.arguments.push((placeholder.into(), start..self.values.len()));
            self.filled_in = None;
        }
        self
    }

    /// The instruction as a system message, then each example as a pair of turns: for another client.
    pub fn messages(&self) -> Vec<Message> {
        let (text, examples) = self.render(&Scope::current());
        std::iter::once(Message::new(Role::System, text)).chain(examples).collect()
    }

    #[inline]
    fn of(slot: Cow<'static, Arc<Slot>>) -> Self {
        let (values, arguments) = Default::default();
        Self { slot: Some(slot), values, arguments, filled_in: None, made_in: Scope::remember() }
    }

    /// The text here and now, or `None` if that is `values` as it stands.
    #[inline]
    fn refilled(&self) -> Option<String> {
        let is_current = self.filled_in == Some(installed::generation());
        if is_current && self.made_in.is_none() && Scope::remember().is_none() {
            stray::note(self.slot.as_ref()?);
            return None;
        }
        self.read(&Scope::current(), |template| self.fill(template))
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.slot.as_ref().map(|slot| slot.name())
    }

    /// The text, and the examples as turns.
    pub(crate) fn render(&self, scope: &Scope) -> (String, Vec<Message>) {
        let rendered = self.read(scope, |template| {
            let turns = template.examples.iter().flat_map(|example| {
                [Message::new(Role::User, &example.user), Message::new(Role::Assistant, &example.assistant)]
            });
            (self.fill(template), turns.collect())
        });
        rendered.unwrap_or_else(|| (self.values.clone(), Vec::new()))
    }

    fn read<T>(&self, scope: &Scope, read: impl FnOnce(&PromptTemplate) -> T) -> Option<T> {
        let origin = self.made_in.as_ref().filter(|_| scope.recording().is_none()).map(WeakScope::upgrade);
        origin.as_ref().unwrap_or(scope).read(self.slot.as_ref()?, |value| value.as_prompt().map(read))
    }

    fn fill(&self, template: &PromptTemplate) -> String {
        let value = |placeholder: &str| {
            let (_, place) = self.arguments.iter().rfind(|(name, _)| name == placeholder)?;
            Some(&self.values[place.clone()])
        };
        let mut text = String::with_capacity(template.text.len() + self.values.len());
        template::render(&template.text, value, &mut text);
        text
    }
}

impl From<Prompt> for String {
    #[inline]
    fn from(prompt: Prompt) -> Self {
        prompt.refilled().unwrap_or(prompt.values)
    }
}

impl Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.refilled().as_ref().unwrap_or(&self.values))
    }
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prompt").field("name", &self.name()).field("values", &self.values).finish()
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self { slot: None, values: text, arguments: SmallVec::new(), filled_in: None, made_in: None }
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}
