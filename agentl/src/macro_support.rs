//! What the macros' expansions use. None of it is stable.

pub use inventory;

pub use crate::agent::Member;
#[cfg(feature = "server")]
pub use crate::cli::binary::main;
use crate::error::BoxError;
pub use crate::prompt::layout::{LayoutCache, prompt};
pub use crate::resource::slot::{Declaration, Declared, Domain, Registration, Slot, to_json};
pub use crate::template::{has_placeholder, unknown_placeholder};
pub use crate::tool::{Definition, Invocation, Parameter, Signature, ToolError, tool_result};
pub use crate::tunable::{number_range, tuned};

/// A weight, written as any number.
pub fn weight(number: impl Into<f64>) -> f64 {
    number.into()
}

/// The key of a prompt, a tool or a tunable.
pub fn name_of<T: Declared>() -> String {
    T::slot().name().into()
}

/// A list of values that a tunable may take some of.
pub fn subset<T: serde::Serialize>(all: Vec<T>) -> Domain {
    Domain::Subset(all.into_iter().map(to_json).collect())
}

/// Stands in for the struct that a function lacks when its attribute was forgotten, so that the error can say so.
pub mod unmarked {
    /// Shadowed by the listed function's own struct, if it has one.
    pub struct Listed {}

    impl Listed {
        /// Not a reward.
        pub const REWARD: Self = Self {};
    }
}

/// An error that can cross threads.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the error of an agent or a tool",
    note = "return `anyhow::Result<..>` or `Result<.., agentl::BoxError>`, or an error that is `std::error::Error + Send + Sync`"
)]
pub trait SharedError {
    /// Boxes it.
    fn boxed(self) -> BoxError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> SharedError for E {
    fn boxed(self) -> BoxError {
        self.into()
    }
}

/// Boxes the error of a result.
pub fn boxing_error<T, E: SharedError>(result: Result<T, E>) -> Result<T, BoxError> {
    result.map_err(E::boxed)
}

macro_rules! lends {
    ($name:ident, $message:literal, $note:literal) => {
        /// Lends a reward's parameter the type that it asks for.
        #[diagnostic::on_unimplemented(message = $message, label = "this reward does not fit the agent", note = $note)]
        pub trait $name<T: ?Sized> {
            /// The borrowed form.
            fn lend(&self) -> &T;
        }

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, Owner: std::borrow::Borrow<T>> $name<T> for Owner {
            fn lend(&self) -> &T {
                self.borrow()
            }
        }
    };
}

lends!(
    InputAs,
    "the reward takes `input: &{T}`, but the agent's input is `{Self}`",
    "give the reward's parameter the agent's type"
);
lends!(
    OutputAs,
    "the reward takes `output: &{T}`, but the agent returns `{Self}`",
    "give the reward's parameter the agent's type"
);
lends!(
    ExpectedAs,
    "the reward takes `expected: &{T}`, but the agent's label is `{Self}`",
    "name the label's type in `#[lit_agent(expected = .., rewards(..))]`"
);
