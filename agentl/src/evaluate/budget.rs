//! What a run may spend, and how much of that the search must leave for the test.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::message::Usage;
use crate::scope::meter::Caps;

/// The winner's rollouts may cost more than the search's mean, since it may have examples.
const TEST_MARGIN: f64 = 1.5;

pub(crate) struct Budget {
    rollouts: usize,
    caps: Caps,
    time: Option<Duration>,
    began: Instant,
    /// Rollouts set aside for the test.
    pub(crate) held_back: usize,
    pub(crate) started: usize,
    pub(crate) finished: usize,
    /// What finished rollouts used. Replayed calls count too, so that a resumed run stops where it did.
    pub(crate) rollout_usage: Usage,
    pub(crate) critic_usage: Usage,
}

impl Budget {
    pub(crate) fn new(rollouts: usize, caps: Caps, time: Option<Duration>) -> Self {
        let (rollout_usage, critic_usage) = Default::default();
        Self {
            rollouts,
            caps,
            time,
            began: Instant::now(),
            held_back: 0,
            started: 0,
            finished: 0,
            rollout_usage,
            critic_usage,
        }
    }

    pub(crate) fn remaining(&self) -> usize {
        self.rollouts.saturating_sub(self.held_back + self.started)
    }

    pub(crate) fn usage(&self) -> Usage {
        let mut usage = self.rollout_usage;
        usage += self.critic_usage;
        usage
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// When work must stop: at the time cap, less what the test is likely to take, up to half.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let time = self.time?;
        let likely = self.elapsed().mul_f64(self.test_share());
        self.began.checked_add(time - likely.min(time / 2))
    }

    /// Counts one more rollout, unless a cap forbids it.
    pub(crate) fn admit(&mut self) -> Result<()> {
        if self.remaining() == 0 {
            return Err(Error::BudgetSpent("the budget of rollouts is spent".into()));
        }
        self.check_room()?;
        self.started += 1;
        Ok(())
    }

    pub(crate) fn check_room(&self) -> Result<()> {
        let (share, used) = (self.test_share(), self.usage());
        let tokens =
            (self.rollout_usage.tokens() as f64 * share).min(self.caps.tokens.unwrap_or(0) as f64 / 2.0);
        let cost = (self.rollout_usage.cost * share).min(self.caps.cost.unwrap_or(0.0) / 2.0);
        if !self.caps.allow(Usage {
            input_tokens: used.input_tokens + tokens as u64,
            cost: used.cost + cost,
            ..used
        }) {
            return Err(Error::BudgetSpent("the budget of tokens or money is spent".into()));
        }
        match self.deadline() {
            Some(deadline) if deadline <= Instant::now() => Err(out_of_time()),
            _ => Ok(()),
        }
    }

    /// What the test will use, as a share of what rollouts have used so far.
    fn test_share(&self) -> f64 {
        TEST_MARGIN * self.held_back as f64 / self.finished.max(1) as f64
    }
}

pub(crate) fn out_of_time() -> Error {
    Error::BudgetSpent("the time limit is reached".into())
}
