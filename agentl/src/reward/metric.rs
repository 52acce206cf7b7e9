//! The one type behind every library reward, and where such a reward gets its settings.

use std::borrow::Cow;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Attempt, Reward, Score};
use crate::dataset::decode;
use crate::error::BoxError;
use crate::llm::Llm;
use crate::text::plain;
use crate::trace::Trace;

pub(super) type Scored = Result<Option<Score>, BoxError>;
type Scorer = dyn for<'a> Fn(Seen<'a>) -> BoxFuture<'a, Scored> + Send + Sync;

/// A reward from the library. It serves any agent, and reads an output that is not a string as JSON text.
#[derive(Clone)]
pub struct Metric {
    name: String,
    scorer: Arc<Scorer>,
    pub(super) fields: Vec<Field>,
    pub(super) is_penalty: bool,
    /// A wrong setting, reported before the first call.
    pub(super) mistake: Option<String>,
}

/// An [`Attempt`] without its types.
pub(super) struct Seen<'a> {
    pub(super) row: &'a Value,
    pub(super) output: Cow<'a, str>,
    pub(super) trace: &'a Trace,
    pub(super) llm: &'a Llm,
}

/// A field that a library reward reads, which lets the data be checked before any model call.
#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) check: fn(&Value, &str) -> Result<(), String>,
    /// Whether a data set that never has it is a mistake.
    pub(crate) needed: bool,
    /// Whether its text is an ideal reply, and so can serve in an example.
    pub(crate) is_reply: bool,
}

impl Metric {
    /// Gives it another name in the breakdown.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(super) fn new(name: &str, score: impl Fn(&Seen) -> Scored + Send + Sync + 'static) -> Self {
        Self::awaiting(name, move |seen| Box::pin(std::future::ready(score(&seen))))
    }

    pub(super) fn awaiting(
        name: &str,
        score: impl for<'a> Fn(Seen<'a>) -> BoxFuture<'a, Scored> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            scorer: Arc::new(score),
            fields: Vec::new(),
            is_penalty: false,
            mistake: None,
        }
    }

    /// A reward that compares with one setting, and does not apply where a row lacks it.
    pub(super) fn of<T: DeserializeOwned + 'static>(
        name: &str,
        given: Given<T>,
        score: impl Fn(&Seen, T) -> Scored + Send + Sync + 'static,
    ) -> Self {
        let fields = given.field().into_iter().collect();
        let score = move |seen: &Seen| given.get(seen.row)?.map_or(Ok(None), |value| score(seen, value));
        Self::new(name, score).reading(fields)
    }

    pub(super) fn reading(self, fields: Vec<Field>) -> Self {
        Self { fields, ..self }
    }

    pub(super) fn into_penalty(self) -> Self {
        Self { is_penalty: true, ..self }
    }

    pub(super) fn of_ideal_reply(mut self) -> Self {
        self.fields.iter_mut().for_each(|field| field.is_reply = true);
        self
    }
}

impl std::fmt::Debug for Metric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Metric").field(&self.name).finish()
    }
}

#[diagnostic::do_not_recommend]
impl<I: Sync, E: Sync, O: Sync> Reward<I, E, O> for Metric {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn weight(&self) -> f64 {
        if self.is_penalty { -1.0 } else { 1.0 }
    }

    async fn score(&self, attempt: Attempt<'_, I, E, O>) -> Scored {
        let Attempt { row, trace, llm, .. } = attempt;
        (self.scorer)(Seen { row, output: plain(attempt.output_json), trace, llm }).await
    }

    fn as_metric(&self) -> Option<&Metric> {
        Some(self)
    }
}

/// A setting of a library reward. It converts from:
///
/// - a string, which is the name of a field of the row;
/// - a number or an array of strings, which holds for every row;
/// - a function with no parameters, such as a [`#[tunable]`](macro@crate::tunable).
pub struct Given<T>(Origin<T>);

enum Origin<T> {
    Field(String),
    Function(Box<dyn Fn() -> T + Send + Sync>),
}

impl<T: DeserializeOwned> Given<T> {
    pub(super) fn get(&self, row: &Value) -> Result<Option<T>, String> {
        match &self.0 {
            Origin::Function(get) => Ok(Some(get())),
            Origin::Field(name) => decode::from_field(row, name),
        }
    }

    pub(super) fn field(&self) -> Option<Field> {
        let Origin::Field(name) = &self.0 else { return None };
        let check = |row: &Value, name: &str| decode::from_field::<T>(row, name).map(drop);
        Some(Field { name: name.clone(), check, needed: true, is_reply: false })
    }
}

impl<T> From<&str> for Given<T> {
    fn from(field: &str) -> Self {
        Self(Origin::Field(field.into()))
    }
}

impl<T, F: Fn() -> T + Send + Sync + 'static> From<F> for Given<T> {
    fn from(function: F) -> Self {
        Self(Origin::Function(Box::new(function)))
    }
}

impl From<usize> for Given<usize> {
    fn from(number: usize) -> Self {
        (move || number).into()
    }
}

impl<const N: usize> From<[&str; N]> for Given<Vec<String>> {
    fn from(items: [&str; N]) -> Self {
        let items = items.map(String::from);
        (move || items.to_vec()).into()
    }
}
