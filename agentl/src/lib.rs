//! x
#![cfg_attr(not(feature = "train"), allow(dead_code, unused_imports))]

mod agent;
mod dataset;
mod digest;
mod error;
mod llm;
mod message;
mod prompt;
mod resource;
pub mod reward;
mod scope;
mod span;
mod template;
mod text;
mod tool;
mod trace;
mod tunable;

#[cfg(feature = "train")]
mod evaluate;
#[cfg(feature = "train")]
mod executor;
#[cfg(feature = "train")]
mod optimize;
#[cfg(feature = "train")]
mod rollout;
#[cfg(feature = "train")]
mod store;
#[cfg(feature = "train")]
mod trainer;

#[doc(hidden)]
#[path = "macro_support.rs"]
pub mod __private;

pub use agentl_macros::{lit_agent, optimizable_prompt, reward, tool, tunable};

pub use crate::agent::{Data, LitAgent, Output, as_agent};
pub use crate::dataset::Dataset;
pub use crate::error::{BoxError, Error, ModelError, ModelErrorKind, Result};
pub use crate::llm::{Chat, Endpoint, Llm, Request, ToolSpec};
pub use crate::message::{Message, Reply, Role, ToolCall, Usage};
pub use crate::prompt::Prompt;
pub use crate::resource::installed::{Watch, load, load_str, watch};
pub use crate::resource::slot::Slot;
pub use crate::resource::{Example, PromptTemplate, Resource, Resources};
pub use crate::reward::{IntoScore, Reward, RewardResult, Rewards, Score};
pub use crate::scope::{Scope, emit, emit_reward, spawn};
pub use crate::tool::Tool;
pub use crate::trace::{Action, ModelCall, Step, ToolRun, Trace};
pub use crate::tunable::Tunable;
#[cfg(feature = "train")]
pub use crate::{
    dataset::split::Split,
    evaluate::search::{Proposal, Search},
    evaluate::statistics::Comparison,
    evaluate::{Candidate, Row},
    optimize::{Apo, Candidates, FewShot, Optimizer, Race},
    rollout::Rollout,
    trainer::Trainer,
    trainer::evaluation::Evaluation,
    trainer::outcome::{Change, Outcome, RewardChange, Verdict},
};
