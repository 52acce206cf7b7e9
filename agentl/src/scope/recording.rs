//! What is collected while one rollout runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::meter::Account;
use crate::digest::digest;
use crate::error::{Error, ModelError, ModelErrorKind};
use crate::message::Usage;
use crate::resource::slot::{Slot, name_clash};
use crate::resource::{Resource, Resources};
use crate::trace::{Action, Step};

/// The most steps in one trace. An agent that gets here is in a loop, and its model calls fail.
const MAX_STEPS: usize = 10_000;

pub(crate) struct Recording {
    agent: String,
    resources: Resources,
    /// What rewards see, so that an optimiser cannot rewrite its own judge.
    reward_resources: Resources,
    pub(crate) account: Option<Account>,
    /// Read for the length of each call through the proxy, which may outlast a client that leaves its stream.
    pub(crate) forwarding: tokio::sync::RwLock<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    collected: Collected,
    /// How often each request has been sent, so that repeats are recorded apart.
    repeats: HashMap<u64, u32>,
    /// For calls through the proxy, the step at which each conversation last stood.
    conversations: HashMap<u64, usize>,
    waiters: usize,
    waiting_since: Option<Instant>,
    waited: Duration,
    ended: bool,
}

#[derive(Default)]
pub(crate) struct Collected {
    pub(crate) steps: Vec<Step>,
    pub(crate) reads: Reads,
    pub(crate) usage: Usage,
    pub(crate) trouble: Option<Trouble>,
}

/// The slots that a rollout read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reads {
    /// Each with the first agent that read it.
    pub(crate) by_agents: BTreeMap<String, (Arc<Slot>, String)>,
    pub(crate) by_rewards: BTreeMap<String, Arc<Slot>>,
}

impl Reads {
    pub(crate) fn slots(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.by_agents.values().map(|(slot, _)| slot).chain(self.by_rewards.values())
    }
}

/// Something outside the agent's control that voids a rollout, even if the agent swallowed the error.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trouble {
    Outage(String),
    OverBudget(String),
    Refused(String),
    /// A fault in the program, which every later rollout would meet too.
    Fatal(String),
}

impl Trouble {
    pub(crate) fn of(error: &ModelError) -> Option<Self> {
        match error.kind {
            ModelErrorKind::Unavailable => Some(Self::Outage(error.message.clone())),
            ModelErrorKind::OverBudget => Some(Self::OverBudget(error.message.clone())),
            ModelErrorKind::Refused => Some(Self::Refused(error.message.clone())),
            ModelErrorKind::ContextOverflow | ModelErrorKind::TimedOut | ModelErrorKind::Rejected => None,
        }
    }

    /// The error with which a run must end.
    pub(crate) fn ends_run(&self) -> Option<Error> {
        match self {
            Self::Outage(_) => None,
            Self::OverBudget(cause) => Some(Error::BudgetSpent(cause.clone())),
            Self::Refused(cause) => Some(ModelError::new(ModelErrorKind::Refused, cause).into()),
            Self::Fatal(cause) => Some(Error::Setup(cause.clone())),
        }
    }

    pub(crate) fn message(&self) -> &str {
        let (Self::Outage(message)
        | Self::OverBudget(message)
        | Self::Refused(message)
        | Self::Fatal(message)) = self;
        message
    }
}

impl Recording {
    pub(crate) fn new(
        agent: &str,
        resources: Resources,
        reward_resources: Resources,
        account: Option<Account>,
    ) -> Arc<Self> {
        let (forwarding, state) = Default::default();
        Arc::new(Self { agent: agent.into(), resources, reward_resources, account, forwarding, state })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no user code runs under this lock")
    }

    pub(crate) fn push(&self, agent: Option<&str>, action: Action) -> Option<usize> {
        let steps = &mut self.state().collected.steps;
        (steps.len() < MAX_STEPS).then(|| {
            steps.push(Step { agent: agent.unwrap_or(&self.agent).into(), action });
            steps.len() - 1
        })
    }

    pub(crate) fn read<'a>(&'a self, slot: &'a Arc<Slot>, agent: Option<&str>) -> &'a Resource {
        let clash = {
            let reads = &mut self.state().collected.reads.by_agents;
            let reader = || (slot.clone(), agent.unwrap_or(&self.agent).to_owned());
            let (known, _) = reads.entry(slot.name.clone()).or_insert_with(reader);
            (!known.is_same(slot)).then(|| name_clash(known, slot))
        };
        if let Some(clash) = clash {
            self.report(Trouble::Fatal(clash));
        }
        self.checked(slot, &self.resources)
    }

    pub(crate) fn read_for_reward<'a>(&'a self, slot: &'a Arc<Slot>) -> &'a Resource {
        self.state().collected.reads.by_rewards.insert(slot.name.clone(), slot.clone());
        self.checked(slot, &self.reward_resources)
    }

    fn checked<'a>(&self, slot: &'a Slot, resources: &'a Resources) -> &'a Resource {
        let Some(value) = resources.get(&slot.name) else { return &slot.seed };
        match slot.check(value) {
            Ok(()) => value,
            Err(problem) => {
                self.report(Trouble::Fatal(problem));
                &slot.seed
            }
        }
    }

    /// Keeps the gravest trouble.
    pub(crate) fn report(&self, trouble: Trouble) {
        let worst = &mut self.state().collected.trouble;
        *worst = worst.take().max(Some(trouble));
    }

    pub(crate) fn charge(&self, usage: Usage) {
        self.state().collected.usage += usage;
    }

    /// Why no more model calls may be made.
    pub(crate) fn admit_call(&self) -> Result<(), ModelError> {
        let state = self.state();
        let problem = if state.ended {
            "this `Llm` belongs to a rollout that has ended; use the one that the agent is given each time"
                .into()
        } else if state.collected.steps.len() >= MAX_STEPS {
            format!("the rollout has reached the limit of {MAX_STEPS} steps")
        } else {
            return Ok(());
        };
        Err(ModelError::new(ModelErrorKind::Rejected, problem))
    }

    /// The name under which this sending of a request is recorded.
    pub(crate) fn call_key(&self, request: &impl Serialize) -> Option<u64> {
        let (account, request) = (self.account.as_ref()?, digest(request));
        let repeat = *self.state().repeats.entry(request).and_modify(|count| *count += 1).or_default();
        Some(digest(&(account.job, request, repeat)))
    }

    /// Stops the rollout's clock until the guard is dropped: queueing and back-off are not the agent's fault.
    pub(crate) fn wait(&self) -> impl Drop + '_ {
        struct Waiting<'a>(&'a Recording);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state();
                state.waiters -= 1;
                if state.waiters == 0 {
                    let since = state.waiting_since.take();
                    state.waited += since.map_or(Duration::ZERO, |since| since.elapsed());
                }
            }
        }
        let mut state = self.state();
        state.waiters += 1;
        state.waiting_since.get_or_insert_with(Instant::now);
        Waiting(self)
    }

    /// Runs `work` for at most `limit` of the rollout's own time.
    pub(crate) async fn within<F: Future>(&self, limit: Duration, work: F) -> Option<F::Output> {
        let waited = || {
            let state = self.state();
            state.waited + state.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
        };
        let (start, waited_before) = (Instant::now(), waited());
        let mut work = std::pin::pin!(self.with_forwarded_calls(work));
        loop {
            let used = start.elapsed().saturating_sub(waited().saturating_sub(waited_before));
            let left = limit.checked_sub(used).filter(|left| !left.is_zero())?;
            if let Ok(output) = tokio::time::timeout(left, &mut work).await {
                return Some(output);
            }
        }
    }

    /// Does the work, then waits until the calls that it made through the proxy are recorded.
    pub(crate) async fn with_forwarded_calls<F: Future>(&self, work: F) -> F::Output {
        let output = work.await;
        drop(self.forwarding.write().await);
        output
    }

    pub(crate) fn conversation(&self, name: u64) -> Option<usize> {
        self.state().conversations.get(&name).copied()
    }

    pub(crate) fn name_conversation(&self, name: u64, step: usize) {
        self.state().conversations.insert(name, step);
    }

    /// Whether a text looks like one of the prompts that were read, filled in.
    pub(crate) fn has_prompt_like(&self, text: &str) -> bool {
        let is_like = |slot: &Arc<Slot>| {
            let start = slot
                .value_in(&self.resources)
                .as_prompt()
                .and_then(|template| template.text.split('{').next());
            start.is_some_and(|start| !start.is_empty() && text.starts_with(start))
        };
        self.state().collected.reads.slots().any(is_like)
    }

    pub(crate) fn take_steps(&self) -> Vec<Step> {
        std::mem::take(&mut self.state().collected.steps)
    }

    pub(crate) fn is_troubled(&self) -> bool {
        self.state().collected.trouble.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state().ended
    }

    pub(crate) fn end(&self) -> Collected {
        let mut state = self.state();
        state.ended = true;
        std::mem::take(&mut state.collected)
    }
}
