//! Ties the code that runs inside a rollout to that rollout's resources, trace and budget.

pub(crate) mod meter;
pub(crate) mod recording;
pub(crate) mod stray;

use std::sync::{Arc, Weak};

use serde::Serialize;
use tracing::Instrument;

use self::recording::Recording;
use crate::resource::slot::Slot;
use crate::resource::{Resource, installed};
use crate::trace::Action;

tokio::task_local! {
    static CURRENT: Scope;
}

/// A handle on the rollout in progress, to carry it to another task or thread.
///
/// [`spawn`] and the [`Llm`](crate::Llm) that an agent is given do this by themselves. Outside training the
/// handle is empty and changes nothing, so the same code serves in production.
///
/// ```
/// let scope = agentl::Scope::current();
/// std::thread::spawn(move || scope.enter(|| { /* read prompts here */ })).join().unwrap();
/// ```
#[derive(Clone, Default)]
pub struct Scope {
    recording: Option<Arc<Recording>>,
    agent: Option<Arc<str>>,
    /// Set while rewards run: they see untrained values and stay out of the trace.
    judging: bool,
}

impl Scope {
    /// The rollout that this code runs in, if any.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Runs a future as part of this rollout.
    pub fn run<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, future)
    }

    /// Runs a closure as part of this rollout.
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }

    pub(crate) fn of(recording: &Arc<Recording>) -> Self {
        Self { recording: Some(recording.clone()), ..Self::default() }
    }

    pub(crate) fn recording(&self) -> Option<&Arc<Recording>> {
        self.recording.as_ref()
    }

    pub(crate) fn for_rewards(self) -> Self {
        Self { judging: true, ..self }
    }

    /// The current scope, or this one where a plain `tokio::spawn` has lost it.
    pub(crate) fn unless_current(&self) -> Self {
        Some(Self::current()).filter(|current| current.recording.is_some()).unwrap_or_else(|| self.clone())
    }

    /// Records that an agent starts, and returns the scope for its steps.
    pub(crate) fn start_agent(self, name: &str) -> Self {
        if self.recording.is_none() {
            return self;
        }
        let scope = Self { agent: Some(name.into()), ..self };
        scope.record(|| Action::Start);
        scope
    }

    /// Adds a step to the trace, if there is one, and returns its index.
    pub(crate) fn record(&self, action: impl FnOnce() -> Action) -> Option<usize> {
        let recording = self.recording.as_ref().filter(|_| !self.judging)?;
        recording.push(self.agent.as_deref(), action())
    }

    /// Hands `read` the value that a slot has here.
    pub(crate) fn read<T>(&self, slot: &Arc<Slot>, read: impl FnOnce(&Resource) -> T) -> T {
        match &self.recording {
            Some(recording) if self.judging => read(recording.read_for_reward(slot)),
            Some(recording) => read(recording.read(slot, self.agent.as_deref())),
            None => {
                stray::note(slot);
                read(&installed::value_of(slot))
            }
        }
    }

    /// A handle that does not keep the rollout alive.
    #[inline]
    pub(crate) fn remember() -> Option<WeakScope> {
        let weak = |scope: &Self| {
            let recording = Arc::downgrade(scope.recording.as_ref()?);
            Some(WeakScope { recording, agent: scope.agent.clone(), judging: scope.judging })
        };
        CURRENT.try_with(weak).ok().flatten()
    }
}

impl std::fmt::Debug for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").field("agent", &self.agent).finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(crate) struct WeakScope {
    recording: Weak<Recording>,
    agent: Option<Arc<str>>,
    judging: bool,
}

impl WeakScope {
    /// The scope, while its rollout lasts.
    pub(crate) fn upgrade(&self) -> Scope {
        let recording = self.recording.upgrade().filter(|recording| !recording.has_ended());
        Scope { recording, agent: self.agent.clone(), judging: self.judging }
    }
}

/// Like `tokio::spawn`, but the new task stays part of the current rollout.
pub fn spawn<F>(future: F) -> tokio::task::JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    tokio::spawn(Scope::current().run(future).in_current_span())
}

/// Gives the latest step of the current rollout a reward of its own. Outside a rollout it does nothing.
///
/// The critic and exports see step rewards. To count them in the final reward too, add
/// [`reward::step_rewards`](crate::reward::step_rewards).
pub fn emit_reward(value: f64) {
    if value.is_finite() {
        Scope::current().record(|| Action::Reward(value));
    } else {
        emit("invalid_step_reward", value.to_string());
    }
}

/// Adds an event to the current rollout's trace. Outside a rollout it does nothing.
pub fn emit(name: &str, data: impl Serialize) {
    Scope::current().record(|| {
        let data = serde_json::to_value(data).unwrap_or_else(|error| format!("not JSON: {error}").into());
        Action::Event { name: name.into(), data }
    });
}
