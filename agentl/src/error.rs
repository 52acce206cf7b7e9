//! What can go wrong, in words that name the cause.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that an agent, a tool or a reward returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error from agentl.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, a prompt or an agent cannot work as it was given.
    #[error("{0}")]
    Setup(String),
    /// A data set or a prompt file holds something that cannot be used.
    #[error("{place}: {problem}")]
    Data {
        /// The file and line, or the row.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// A model call failed.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The run store could not be read or written.
    #[error("{0}")]
    Store(String),
    /// A server or another service could not be used.
    #[error("{0}")]
    Service(String),
    /// A budget is used up. An optimiser passes this on with `?`, and training ends normally.
    #[error("{0}")]
    BudgetSpent(String),
    /// A run ended early, and can be resumed.
    #[error("{0}")]
    Stopped(String),
}

impl Error {
    pub(crate) fn data(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Data { place: place.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

// `main` and `unwrap` print errors with `Debug`, and their readers want the sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A model call that gave no usable reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What kind of failure it was.
    pub kind: ModelErrorKind,
    /// The cause, with any API key removed.
    pub message: String,
}

impl ModelError {
    /// An error of this kind, for a scripted model to return.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// The kinds of [`ModelError`]. The kind decides whom training holds responsible.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The provider stayed down or busy through every retry. The rollout is left unscored.
    Unavailable,
    /// No call can succeed: a wrong key, an unknown model, no credit. Training stops.
    Refused,
    /// The request does not fit the model's context. The rollout fails.
    ContextOverflow,
    /// The model took too long. The rollout fails.
    TimedOut,
    /// The provider rejected this request, or its reply could not be used. The rollout fails.
    Rejected,
    /// The call would pass a cap on tokens or money, so it was not made.
    OverBudget,
}

/// An error with all its causes, on one line.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The message that a panic was raised with.
pub(crate) fn panic_message(panic: Box<dyn std::any::Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    format!("panicked: {}", text.unwrap_or("no message"))
}
