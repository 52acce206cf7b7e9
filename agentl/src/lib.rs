//! Makes LLM agents trainable. Mark ordinary functions, train on examples, and run the same functions in production.
//!
//! ```
//! use agentl::{Dataset, Llm, Prompt, Trainer, lit_agent, optimizable_prompt, reward};
//!
//! #[optimizable_prompt]
//! fn system() -> Prompt {
//!     "Name the queue for the ticket."
//! }
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Label {
//!     queue: String,
//! }
//!
//! #[reward]
//! fn correct(output: &str, expected: &Label) -> bool {
//!     output.trim() == expected.queue
//! }
//!
//! #[lit_agent(expected = Label, rewards(correct))]
//! async fn route(ticket: &str, llm: &Llm) -> agentl::Result<String> {
//!     llm.ask(system(), ticket).await
//! }
//!
//! async fn train(llm: Llm) -> agentl::Result<()> {
//!     let outcome = Trainer::new(llm).fit(route::AGENT, Dataset::open("tickets.csv")?).await?;
//!     outcome.save("prompts.toml")
//! }
//!
//! async fn serve(llm: Llm) -> agentl::Result<String> {
//!     agentl::load("prompts.toml")?;
//!     route("I was charged twice", &llm).await
//! }
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | Write an agent | [`lit_agent`], [`optimizable_prompt`], [`tool`](macro@tool), [`tunable`](macro@tunable), [`Llm`] |
//! | Score it | [`reward`](macro@reward), and the [library](mod@reward) |
//! | Train it | [`Trainer`], [`Dataset`], [`Outcome`], [`Optimizer`] |
//! | Ship it | [`load`], [`Outcome::apply`] |
//!
//! | Feature | Adds | Default |
//! | --- | --- | --- |
//! | `train` | The trainer, run store, reports and command line | yes |
//! | `server` | The server, workers and the `agentl` binary | yes |
//! | `proxy` | `Llm::proxy`, for other client libraries | with `server` |
//! | `local` | Models in this process | no |
//! | `postgres`, `xlsx`, `otlp` | A queue on PostgreSQL, Excel data sets, span export | no |
//!
//! A production build sets `default-features = false`.

// The lower layers carry what the trainer and the server need of them. A full build still reports dead code.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod agent;
#[cfg(feature = "train")]
mod apply;
#[cfg(feature = "train")]
mod cli;
mod dataset;
mod digest;
mod error;
#[cfg(feature = "train")]
mod evaluate;
#[cfg(feature = "train")]
mod executor;
mod files;
#[cfg(feature = "train")]
mod langsmith;
mod llm;
mod message;
#[cfg(feature = "train")]
mod optimize;
mod prompt;
#[cfg(feature = "train")]
mod report;
mod resource;
pub mod reward;
#[cfg(feature = "train")]
mod rollout;
mod scope;
#[cfg(feature = "server")]
mod server;
mod span;
mod spawned;
#[cfg(feature = "train")]
mod store;
#[cfg(feature = "otlp")]
mod telemetry;
mod template;
mod text;
mod tool;
mod trace;
#[cfg(feature = "train")]
mod trainer;
mod tunable;

#[doc(hidden)]
#[path = "macro_support.rs"]
pub mod __private;

/// Makes an async function trainable. It stays an ordinary function, and `name::AGENT` goes to a [`Trainer`].
///
/// It takes one task and, if it needs one, an `&Llm`. A task that is a struct takes its fields from the row;
/// any other takes the field with the parameter's name. It returns a value or a `Result`.
///
/// | Option | Meaning |
/// | --- | --- |
/// | `rewards(a, b = 0.3, exact("answer"))` | How it is scored, with weights. Without any, its output is its score |
/// | `expected = Label` | The type that rewards get as `expected`, from the same row |
/// | `prompts(a, b)` | Train only these prompts, tools and tunables, even ones that rewards read |
/// | `example = function` | Turns an `&Label` into the ideal reply, for few-shot examples |
/// | `member` | It is only called by other agents, and trained through them |
/// | `name = other` | Another name for it and its `AGENT` |
///
/// On an `impl` block, the one async method with `&self` is the agent, and a value of the type goes to the trainer:
///
/// ```
/// use agentl::{Llm, lit_agent, reward::contains};
///
/// struct Librarian { shelf: Vec<String> }
///
/// #[lit_agent(rewards(contains("answer")))]
/// impl Librarian {
///     async fn answer(&self, question: &str, llm: &Llm) -> agentl::Result<String> {
///         llm.ask(self.shelf.join("\n"), question).await
///     }
/// }
/// ```
pub use agentl_macros::lit_agent;
/// Makes a function's text trainable. Its body is a string or `include_str!`, with a `{placeholder}` for each parameter.
///
/// Only a name in braces is a placeholder, so JSON needs no escaping; `{{name}}` gives the text `{name}`.
/// The options are `examples = [("user", "reply")]`, `frozen` (never trained) and `name = other`.
///
/// ```
/// #[agentl::optimizable_prompt]
/// fn system(product: &str) -> agentl::Prompt {
///     r#"You route {product} tickets. Reply like {"queue": "billing"}."#
/// }
///
/// assert!(system("bank").to_string().starts_with("You route bank tickets."));
/// ```
pub use agentl_macros::optimizable_prompt;
/// Makes a function a reward, sync or async. The options are `weight = 0.3` (negative for a penalty) and `name = other`.
///
/// Its parameters are any of `input`, `expected`, `output`, `trace` and `llm`, by reference and in any order.
/// It returns `bool`, a number or a [`Score`]; an `Option` of one, where `None` means that it does not apply to
/// the task; or a `Result` of these.
///
/// ```
/// #[agentl::reward(weight = 0.3)]
/// fn brevity(output: &str) -> agentl::Score {
///     let words = output.split_whitespace().count();
///     agentl::Score::new(words <= 20).feedback(format!("The reply has {words} words, and may have 20."))
/// }
/// ```
pub use agentl_macros::reward;
/// Lets a model call a function, sync or async, as `name::TOOL`. See [`Chat`].
///
/// The doc comment is the description, which is trainable, and the parameters with their doc comments make the
/// schema. Parameters of type `&Llm` and `&[Message]` are given the caller's model and conversation.
/// With `handoff`, the function is another agent and its result is the answer. The other options are `frozen`
/// and `name = other`.
///
/// ```
/// use agentl::{Llm, Message, tool};
///
/// /// Takes over requests for refunds.
/// #[tool(handoff)]
/// async fn claims(history: &[Message], llm: &Llm) -> agentl::Result<String> {
///     llm.chat("You settle claims.").history(history).reply().await
/// }
/// ```
pub use agentl_macros::tool;
/// Makes a function's value trainable. Its body is the seed.
///
/// `range = low..=high`, `choices = [..]` or, for a `Vec`, `subset = [..]` says what to try. With none, it can
/// be set and loaded but is not searched. The other options are `frozen` and `name = other`.
///
/// ```
/// #[agentl::tunable(range = 0.0..=1.0)]
/// fn temperature() -> f64 {
///     0.7
/// }
///
/// assert_eq!(temperature(), 0.7);
/// ```
pub use agentl_macros::tunable;

pub use crate::agent::{Data, LitAgent, Output, as_agent};
pub use crate::dataset::Dataset;
pub use crate::error::{BoxError, Error, ModelError, ModelErrorKind, Result};
#[cfg(feature = "proxy")]
pub use crate::llm::proxy::Proxy;
pub use crate::llm::{Chat, Endpoint, Llm, Request, ToolSpec};
pub use crate::message::{Message, Reply, Role, ToolCall, Usage};
pub use crate::prompt::Prompt;
pub use crate::resource::installed::{Watch, load, load_str, watch};
pub use crate::resource::slot::Slot;
pub use crate::resource::{Example, PromptTemplate, Resource, Resources};
pub use crate::reward::{IntoScore, Reward, RewardResult, Rewards, Score};
pub use crate::scope::{Scope, emit, emit_reward, spawn};
#[cfg(feature = "otlp")]
pub use crate::telemetry::Telemetry;
pub use crate::tool::Tool;
pub use crate::trace::{Action, ModelCall, Step, ToolRun, Trace};
pub use crate::tunable::Tunable;
#[cfg(feature = "train")]
pub use crate::{
    dataset::split::Split,
    evaluate::search::{Proposal, Search},
    evaluate::statistics::Comparison,
    evaluate::{Candidate, Row},
    langsmith::LangSmith,
    optimize::{Apo, Candidates, FewShot, Optimizer, Race},
    rollout::Rollout,
    trainer::Trainer,
    trainer::evaluation::Evaluation,
    trainer::outcome::{Change, Outcome, RewardChange, Verdict},
};
#[cfg(feature = "server")]
pub use crate::{
    executor::client::Client,
    server::{Server, ServerOptions},
};
