//! The trait that makes an agent trainable.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::Instrument;

use crate::dataset::decode;
use crate::error::BoxError;
use crate::llm::Llm;
use crate::reward::Rewards;
use crate::scope::Scope;
use crate::span;

/// An agent that can be trained. [`#[lit_agent]`](macro@crate::lit_agent) implements it; so can you:
///
/// ```
/// use agentl::reward::exact;
/// use agentl::{BoxError, LitAgent, Llm, Prompt, Rewards};
///
/// struct Router { seed: String }
///
/// impl LitAgent for Router {
///     type Input = String;
///     type Expected = ();
///     type Output = String;
///
///     async fn rollout(&self, input: String, llm: &Llm) -> Result<String, BoxError> {
///         Ok(llm.ask(Prompt::new("system", &self.seed), input).await?)
///     }
///
///     fn rewards(&self) -> Rewards<String, (), String> {
///         Rewards::new().with(exact("queue"))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "this is not an agent",
    label = "not an agent",
    note = "for a function `route` marked `#[lit_agent]`, pass `route::AGENT`"
)]
pub trait LitAgent: Send + Sync + 'static {
    /// All that the agent sees. A struct takes its fields from the row; any other type takes one field.
    type Input: Data;
    /// What the rewards compare with, from the same row, or `()`. A type that is no struct takes the field `expected`.
    type Expected: Data;
    /// What the agent returns.
    type Output: Output;

    /// The field that holds an `Input` that is no struct.
    const INPUT_FIELD: &str = "input";

    /// Does one task.
    fn rollout(
        &self,
        input: Self::Input,
        llm: &Llm,
    ) -> impl Future<Output = Result<Self::Output, BoxError>> + Send;

    /// How the output is scored.
    fn rewards(&self) -> Rewards<Self::Input, Self::Expected, Self::Output>;

    /// The agent's name in traces and stored runs. The default is the name of its type.
    fn name(&self) -> String {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or_default().into()
    }

    /// The names of the prompts, tools and tunables to train. By default, all that the agent reads.
    fn prompts(&self) -> Vec<String> {
        Vec::new()
    }

    /// The ideal reply for a label, for few-shot examples. By default, the text of a string or one-field label.
    fn example(&self, _expected: &Self::Expected) -> Option<String> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<A: LitAgent> LitAgent for Arc<A> {
    type Input = A::Input;
    type Expected = A::Expected;
    type Output = A::Output;

    const INPUT_FIELD: &str = A::INPUT_FIELD;

    fn rollout(
        &self,
        input: A::Input,
        llm: &Llm,
    ) -> impl Future<Output = Result<A::Output, BoxError>> + Send {
        A::rollout(self, input, llm)
    }

    fn rewards(&self) -> Rewards<A::Input, A::Expected, A::Output> {
        A::rewards(self)
    }

    fn name(&self) -> String {
        A::name(self)
    }

    fn prompts(&self) -> Vec<String> {
        A::prompts(self)
    }

    fn example(&self, expected: &A::Expected) -> Option<String> {
        A::example(self, expected)
    }
}

/// Runs a future as the agent `name`, so that the trace says who did what. `#[lit_agent]` does this for you.
pub async fn as_agent<F: Future>(name: &str, work: F) -> F::Output {
    Member::start(name, None).run(work).await
}

/// An agent that has started.
pub struct Member {
    scope: Scope,
    span: tracing::Span,
}

impl Member {
    /// Records the start, in the current rollout or else in the one that `llm` belongs to.
    pub fn start(name: &str, llm: Option<&Llm>) -> Self {
        Self { scope: llm.map_or_else(Scope::current, Llm::scope).start_agent(name), span: span::agent(name) }
    }

    /// Runs its work.
    pub fn run<T, F: Future<Output = T>>(self, work: F) -> impl Future<Output = T> {
        self.scope.run(work).instrument(self.span)
    }
}

/// A type that can be read from a row: any that derives `Serialize` and `Deserialize`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a row of data",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to `{Self}`"
)]
pub trait Data: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    fn from_row(row: &Value, field: &str, hidden: decode::Hidden) -> Result<Self, String>;
    #[doc(hidden)]
    fn to_json(&self) -> Result<Value, String>;
    #[doc(hidden)]
    fn struct_fields() -> &'static [&'static str];
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Data for T {
    fn struct_fields() -> &'static [&'static str] {
        decode::struct_fields::<T>()
    }

    fn from_row(row: &Value, field: &str, hidden: decode::Hidden) -> Result<Self, String> {
        decode::from_row(row, field, hidden)
    }

    fn to_json(&self) -> Result<Value, String> {
        Output::recorded(self)
    }
}

/// A type that an agent can return: any that derives `Serialize`.
#[diagnostic::on_unimplemented(
    message = "an output of type `{Self}` cannot be recorded",
    note = "add `#[derive(serde::Serialize)]` to `{Self}`"
)]
pub trait Output: Send + Sync + 'static {
    #[doc(hidden)]
    fn recorded(&self) -> Result<Value, String>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + Send + Sync + 'static> Output for T {
    fn recorded(&self) -> Result<Value, String> {
        serde_json::to_value(self).map_err(|error| format!("it cannot be written as JSON: {error}"))
    }
}
