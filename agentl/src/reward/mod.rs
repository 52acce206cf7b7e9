//! Rewards: the [`Reward`] trait, their weighted total, and a library of common ones.
//!
//! A library reward names the row's field that it compares with, and goes into `rewards(..)` beside your own:
//!
//! ```
//! use agentl::reward::{forbidden, keywords, length};
//! use agentl::{Llm, lit_agent};
//!
//! #[lit_agent(rewards(keywords("terms") = 0.8, length(5, 40) = 0.2, forbidden(["sorry"]) = -0.5))]
//! async fn answer(question: &str, llm: &Llm) -> agentl::Result<String> {
//!     llm.ask("Answer briefly.", question).await
//! }
//! ```
//!
//! Each has the weight 1 unless it is given another, and does not apply to a row whose field is missing or empty.

mod behaviour;
pub(crate) mod composite;
mod form;
mod judged;
mod metric;
mod score;
mod similarity;

use serde_json::Value;

pub use self::behaviour::{agent_order, latency, step_efficiency, step_rewards, token_cost, tools_called};
pub use self::composite::{RewardResult, Rewards};
pub use self::form::{forbidden, keywords, length, regex, valid_json};
pub use self::judged::{embedding, judge};
pub(crate) use self::metric::Field;
pub use self::metric::{Given, Metric};
pub use self::score::{IntoScore, Score};
pub(crate) use self::similarity::has_term;
pub use self::similarity::{contains, exact, fuzzy, numeric, rouge_l, token_f1};
use crate::error::BoxError;
use crate::llm::Llm;
use crate::trace::Trace;

/// Scores an agent whose input is `I`, whose label is `E` and whose output is `O`.
///
/// [`#[reward]`](macro@crate::reward) implements it for a function.
#[diagnostic::on_unimplemented(
    message = "this is not a reward",
    label = "not a reward",
    note = "mark the function with `#[reward]`, or call a function from `agentl::reward`, such as `exact(\"answer\")`"
)]
pub trait Reward<I, E, O>: Send + Sync + 'static {
    /// Its name in the breakdown.
    fn name(&self) -> String;

    /// Its weight, unless the agent gives it another. A negative weight makes it a penalty.
    fn weight(&self) -> f64 {
        1.0
    }

    /// The score, or `None` where the reward does not apply to the task.
    fn score(
        &self,
        attempt: Attempt<'_, I, E, O>,
    ) -> impl Future<Output = Result<Option<Score>, BoxError>> + Send;

    #[doc(hidden)]
    fn as_metric(&self) -> Option<&Metric> {
        None
    }
}

/// What a [`Reward`] can look at.
#[non_exhaustive]
pub struct Attempt<'a, I, E, O> {
    /// What the agent was given.
    pub input: &'a I,
    /// The label, which the agent did not see.
    pub expected: &'a E,
    /// What the agent returned.
    pub output: &'a O,
    /// What the agent did.
    pub trace: &'a Trace,
    /// The model for rewards: [`Trainer::judge`](crate::Trainer::judge), or else the agent's.
    pub llm: &'a Llm,
    pub(crate) row: &'a Value,
    pub(crate) output_json: &'a Value,
}

impl<I, E, O> Clone for Attempt<'_, I, E, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, E, O> Copy for Attempt<'_, I, E, O> {}
