//! An agent's rewards together, and their weighted total.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use serde::{Deserialize, Serialize};

use super::{Attempt, Field, IntoScore, Reward, Score};
use crate::error::{BoxError, panic_message, with_causes};

/// An agent's rewards, each with its weight.
///
/// The total is the sum of weight × score, divided by the positive weights of the rewards that applied.
pub struct Rewards<I, E, O> {
    entries: Vec<Entry<I, E, O>>,
    fields: Vec<Field>,
    mistake: Option<String>,
}

struct Entry<I, E, O> {
    name: String,
    weight: f64,
    reward: Box<dyn Boxed<I, E, O>>,
}

trait Boxed<I, E, O>: Send + Sync {
    fn score<'a>(&'a self, attempt: Attempt<'a, I, E, O>) -> BoxFuture<'a, Result<Option<Score>, BoxError>>;
}

impl<I, E, O, R: Reward<I, E, O>> Boxed<I, E, O> for R {
    fn score<'a>(&'a self, attempt: Attempt<'a, I, E, O>) -> BoxFuture<'a, Result<Option<Score>, BoxError>> {
        Box::pin(Reward::score(self, attempt))
    }
}

impl<I, E, O> Default for Rewards<I, E, O> {
    fn default() -> Self {
        Self { entries: Vec::new(), fields: Vec::new(), mistake: None }
    }
}

impl<I, E, O> Rewards<I, E, O> {
    /// No rewards yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// For an agent whose output is its own score.
    pub fn own() -> Self
    where
        O: OwnScore,
    {
        Self::new().with(Own)
    }

    /// Adds a reward with its own weight.
    pub fn with(self, reward: impl Reward<I, E, O>) -> Self {
        let weight = reward.weight();
        self.weighted(reward, weight)
    }

    /// Adds a reward with this weight.
    pub fn weighted(mut self, reward: impl Reward<I, E, O>, weight: impl Into<f64>) -> Self {
        let (base, weight) = (reward.name(), weight.into());
        if !weight.is_finite() {
            self.mistake = Some(format!("the reward `{base}` has the weight {weight}"));
        }
        if let Some(metric) = reward.as_metric() {
            if metric.is_penalty && weight > 0.0 {
                self.mistake =
                    Some(format!("`{base}` counts faults, so give it a negative weight, such as -{weight}"));
            }
            self.mistake = self.mistake.take().or(metric.mistake.clone());
            self.fields.extend_from_slice(&metric.fields);
        }
        let mut names = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}_{number}")));
        let name = names
            .find(|name| self.entries.iter().all(|entry| entry.name != *name))
            .expect("names do not run out");
        self.entries.push(Entry { name, weight, reward: Box::new(reward) });
        self
    }

    pub(crate) fn mistake(&self) -> Option<&str> {
        self.mistake.as_deref().or(self.entries.is_empty().then_some("the agent has no rewards"))
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(crate) async fn score(&self, attempt: Attempt<'_, I, E, O>, timeout: Duration) -> Vec<RewardResult> {
        let scores: Vec<_> = self.entries.iter().map(|entry| entry.score(attempt, timeout)).collect();
        join_all(scores).await
    }
}

impl<I, E, O> Entry<I, E, O> {
    async fn score(&self, attempt: Attempt<'_, I, E, O>, timeout: Duration) -> RewardResult {
        let scope = attempt.llm.scope();
        let scoring = AssertUnwindSafe(async { self.reward.score(attempt).await }).catch_unwind();
        let score = match scope.recording().expect("rewards run in a rollout").within(timeout, scoring).await
        {
            Some(Ok(score)) => score.map_err(|error| with_causes(&*error)),
            Some(Err(panic)) => Err(panic_message(panic)),
            None => Err(format!("timed out after {timeout:?}")),
        };
        RewardResult::new(&self.name, self.weight, score)
    }
}

/// The output of an agent that has no `rewards(..)`.
#[diagnostic::on_unimplemented(
    message = "this agent has no `rewards(..)`, and its output, `{Self}`, is not a score",
    label = "not a score",
    note = "add `rewards(..)` to `#[lit_agent]`, return a number, `bool` or `Score`, or, for an agent that only other agents call, write `#[lit_agent(member)]`"
)]
pub trait OwnScore: Sync {
    /// The score.
    fn own_score(&self) -> Result<Option<Score>, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<T: IntoScore + Clone + Sync> OwnScore for T {
    fn own_score(&self) -> Result<Option<Score>, BoxError> {
        self.clone().into_score()
    }
}

struct Own;

impl<I, E, O: OwnScore> Reward<I, E, O> for Own {
    fn name(&self) -> String {
        "reward".into()
    }

    fn score(
        &self,
        attempt: Attempt<'_, I, E, O>,
    ) -> impl Future<Output = Result<Option<Score>, BoxError>> + Send {
        std::future::ready(attempt.output.own_score())
    }
}

/// What one reward made of one rollout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RewardResult {
    /// The reward's name.
    pub name: String,
    /// Its weight.
    pub weight: f64,
    /// Its score; `None` if it did not apply, or failed.
    pub score: Option<f64>,
    /// Its explanation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feedback: Option<String>,
    /// The agent that it holds at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<String>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RewardResult {
    pub(crate) fn new(name: &str, weight: f64, score: Result<Option<Score>, String>) -> Self {
        let result = Self { name: name.into(), weight, ..Self::default() };
        match score {
            Ok(None) => result,
            Ok(Some(Score { value, feedback, blame })) if value.is_finite() => {
                Self { score: Some(value), feedback, blame, ..result }
            }
            Ok(Some(score)) => Self { error: Some(format!("its score was {}", score.value)), ..result },
            Err(error) => Self { error: Some(error), ..result },
        }
    }
}

/// The total of the `(weight, score)` pairs that applied. Penalties stay out of the denominator.
pub(crate) fn total(applied: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    let (mut sum, mut positive_weights) = (None, 0.0);
    for (weight, score) in applied.into_iter().filter(|&(weight, _)| weight != 0.0) {
        *sum.get_or_insert(0.0) += weight * score;
        positive_weights += weight.max(0.0);
    }
    sum.map(|sum| if positive_weights > 0.0 { sum / positive_weights } else { sum })
        .filter(|total| total.is_finite())
}
