//! What a reward returns.

use serde::Serialize;

use crate::error::BoxError;

/// A reward's value, with words that tell the critic what to change.
///
/// ```
/// let score = agentl::Score::new(0.5).feedback("The answer names the city but not the country.");
/// ```
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The value. Any finite number will do, and higher is better.
    pub value: f64,
    /// Why it has this value.
    pub feedback: Option<String>,
    /// The agent in a swarm that is at fault.
    pub blame: Option<String>,
}

impl Score {
    /// A score from a number, or from a `bool` as 0 or 1.
    pub fn new(value: impl Into<f64>) -> Self {
        Self { value: value.into(), feedback: None, blame: None }
    }

    /// Adds an explanation for the critic and the report.
    pub fn feedback(self, feedback: impl Into<String>) -> Self {
        Self { feedback: Some(feedback.into()), ..self }
    }

    /// Names the agent in a swarm that is at fault, so that proposals go to its prompts.
    pub fn blame(self, agent: impl Into<String>) -> Self {
        Self { blame: Some(agent.into()), ..self }
    }

    /// Adds the explanation only if the score is less than full.
    pub(super) fn unless_full(self, feedback: impl FnOnce() -> String) -> Self {
        if self.value < 1.0 { self.feedback(feedback()) } else { self }
    }
}

/// What a reward may return: `bool`, a number, a [`Score`], or an `Option` or `Result` of these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a score",
    label = "not a score",
    note = "a reward returns `bool`, a number or `agentl::Score`, or an `Option` or `Result` of one"
)]
pub trait IntoScore {
    /// The score, or `None` where the reward does not apply.
    fn into_score(self) -> Result<Option<Score>, BoxError>;
}

#[diagnostic::do_not_recommend]
impl IntoScore for Score {
    fn into_score(self) -> Result<Option<Score>, BoxError> {
        Ok(Some(self))
    }
}

#[diagnostic::do_not_recommend]
impl IntoScore for bool {
    fn into_score(self) -> Result<Option<Score>, BoxError> {
        Ok(Some(Score::new(self)))
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoScore for $number {
            fn into_score(self) -> Result<Option<Score>, BoxError> {
                Ok(Some(Score::new(self as f64)))
            }
        }
    )*};
}
numbers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

#[diagnostic::do_not_recommend]
impl<T: IntoScore> IntoScore for Option<T> {
    fn into_score(self) -> Result<Option<Score>, BoxError> {
        self.map_or(Ok(None), T::into_score)
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoScore, E: std::fmt::Display> IntoScore for Result<T, E> {
    fn into_score(self) -> Result<Option<Score>, BoxError> {
        self.map_err(|error| format!("{error:#}"))?.into_score()
    }
}
