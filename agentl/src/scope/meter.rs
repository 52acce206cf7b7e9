//! Counts every model call of a run, and holds the caps on tokens and money.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use crate::error::{ModelError, ModelErrorKind, Result};
use crate::message::{Reply, Usage};

/// Under a cap a reply needs a known ceiling. This is it, for a model with no `max_tokens`.
const DEFAULT_ALLOWANCE: u32 = 4096;

/// Where one rollout's or one proposal's calls are counted and kept.
#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) meter: Arc<Meter>,
    pub(crate) journal: Arc<dyn Journal>,
    /// Keeps equal requests of different jobs apart, since a model may answer them differently.
    pub(crate) job: u64,
}

/// Keeps replies, so that a resumed run does not pay for them again.
pub(crate) trait Journal: Send + Sync {
    /// A reply that is taken over from another run is counted on `meter`.
    fn recall(&self, key: u64, meter: &Meter) -> Result<Option<Reply>>;
    /// A worker's calls are counted without their replies.
    fn record(&self, key: u64, usage: Usage, reply: Option<&Reply>) -> Result<()>;
}

/// Money for a million tokens.
#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Price {
    pub(crate) input: f64,
    pub(crate) output: f64,
}

impl Price {
    pub(crate) fn usage(self, input_tokens: u64, output_tokens: u64) -> Usage {
        let cost = (self.input * input_tokens as f64 + self.output * output_tokens as f64) / 1e6;
        Usage { calls: 1, input_tokens, output_tokens, cost }
    }
}

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Caps {
    pub(crate) tokens: Option<u64>,
    pub(crate) cost: Option<f64>,
}

impl Caps {
    pub(crate) fn allow(self, usage: Usage) -> bool {
        self.tokens.is_none_or(|cap| usage.tokens() <= cap) && self.cost.is_none_or(|cap| usage.cost <= cap)
    }

    pub(crate) fn any(self) -> bool {
        self.tokens.is_some() || self.cost.is_some()
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    caps: Caps,
    state: Mutex<State>,
    settled: Notify,
}

#[derive(Default)]
struct State {
    spent: Usage,
    /// The most that the calls in flight can use.
    reserved: Usage,
    /// The highest rate that a provider has charged, which stands in for a price that the user did not give.
    seen_price: Option<Price>,
}

impl Meter {
    pub(crate) fn new(caps: Caps, spent: Usage) -> Self {
        Self { caps, state: State { spent, ..State::default() }.into(), settled: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no user code runs under this lock")
    }

    /// Why calls that used this cannot be held to the caps.
    pub(crate) fn cannot_count(&self, usage: Usage) -> Option<ModelError> {
        let problem =
            "there is a cap on money, but the provider reports no cost; give its prices with `Llm::price`";
        (self.caps.cost.is_some() && usage.cost == 0.0)
            .then(|| ModelError::new(ModelErrorKind::Refused, problem))
    }

    /// Counts calls that another process made.
    pub(crate) fn add(&self, usage: Usage) {
        self.state().spent += usage;
    }

    /// Sets aside the most that a call can use, waiting for calls in flight if that might make room.
    pub(crate) async fn reserve(
        &self,
        most_input: impl FnOnce() -> u64,
        max_tokens: Option<u32>,
        price: Option<Price>,
    ) -> Result<Reservation<'_>, ModelError> {
        if !self.caps.any() {
            return Ok(Reservation { meter: self, held: Usage::default(), allowance: None, priced: true });
        }
        let (input, mut allowance) = (most_input(), max_tokens.unwrap_or(DEFAULT_ALLOWANCE));
        loop {
            let settled = self.settled.notified();
            {
                let mut state = self.state();
                let known_price = price.or(state.seen_price);
                let alone = state.reserved.calls == 0;
                // Until a call's cost is known, calls go one at a time.
                let blind = self.caps.cost.is_some() && known_price.is_none();
                let held = known_price.unwrap_or_default().usage(input, allowance.into());
                let mut total = state.spent;
                total += state.reserved;
                total += held;
                if self.caps.allow(total) && (alone || !blind) {
                    state.reserved += held;
                    return Ok(Reservation {
                        meter: self,
                        held,
                        allowance: Some(allowance),
                        priced: price.is_some(),
                    });
                }
                if alone && max_tokens.is_none() && allowance > 16 {
                    allowance /= 2;
                    continue;
                }
                if alone {
                    return Err(over_budget());
                }
            }
            settled.await;
        }
    }
}

fn over_budget() -> ModelError {
    ModelError::new(ModelErrorKind::OverBudget, "the next call could pass the cap on tokens or money")
}

/// Room under the caps for one request. Dropped unsettled, it counts in full: the provider may still charge.
pub(crate) struct Reservation<'a> {
    meter: &'a Meter,
    held: Usage,
    /// The `max_tokens` that the request must carry.
    pub(crate) allowance: Option<u32>,
    priced: bool,
}

impl Reservation<'_> {
    /// Replaces the reservation by what the call used. Fails if the reply cannot be used under the caps.
    pub(crate) fn settle(self, reply: Option<&Reply>, own_limit: bool) -> Result<(), ModelError> {
        let used = reply.map_or(Usage { calls: 1, ..Usage::default() }, |reply| reply.usage);
        let cut_by_cap = !own_limit && self.allowance.is_some_and(|allowance| allowance < DEFAULT_ALLOWANCE);
        let uncountable = self.meter.cannot_count(used).filter(|_| !self.priced);
        let this = std::mem::ManuallyDrop::new(self);
        this.release(used);
        match (reply, uncountable) {
            (Some(_), Some(error)) => Err(error),
            (Some(reply), _) if reply.truncated && cut_by_cap => Err(over_budget()),
            _ => Ok(()),
        }
    }

    fn release(&self, used: Usage) {
        let mut state = self.meter.state();
        state.reserved -= self.held;
        state.spent += used;
        if !self.priced && used.cost > 0.0 {
            // Either side may have caused the whole cost, so each rate is an upper bound.
            let rate = |tokens: u64| used.cost * 1e6 / tokens.max(1) as f64;
            let (input, output) = (rate(used.input_tokens), rate(used.output_tokens));
            let seen = state.seen_price.get_or_insert_default();
            *seen = Price { input: seen.input.max(input), output: seen.output.max(output.min(10.0 * input)) };
        }
        self.meter.settled.notify_waiters();
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.release(Usage { calls: 1, ..self.held });
    }
}
