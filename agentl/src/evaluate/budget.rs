//! What a run may spend, and how much of that the search must leave for the test.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::message::Usage;
use crate::scope::meter::Caps;

/// The tokens of a call to the critic, until one has been seen.
const LIKELY_CRITIC_TOKENS: u64 = 2_000;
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
    critic_usage: Usage,
    critic_calls: u64,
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
            critic_calls: 0,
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

    /// Counts one more call to the critic. It may have half of a cap, since its proposals still have to be run.
    pub(crate) fn admit_critic(&mut self) -> bool {
        let fits = self.check_room().is_ok() && self.caps.allow(scaled(self.likely_critic_usage(), 2.0));
        self.critic_calls += u64::from(fits);
        fits
    }

    pub(crate) fn charge_critic(&mut self, usage: Usage) {
        self.critic_usage += usage;
    }

    /// What the critic's calls will have used, once those in flight have ended.
    fn likely_critic_usage(&self) -> Usage {
        match self.critic_usage.calls {
            0 => Usage { input_tokens: LIKELY_CRITIC_TOKENS * self.critic_calls, ..Usage::default() },
            ended => scaled(self.critic_usage, (self.critic_calls as f64 / ended as f64).max(1.0)),
        }
    }

    fn check_room(&self) -> Result<()> {
        let mut likely = scaled(self.rollout_usage, self.started as f64 / self.finished.max(1) as f64);
        likely += self.likely_critic_usage();
        let test = scaled(self.rollout_usage, self.test_share());
        likely.input_tokens += test.tokens().min(self.caps.tokens.unwrap_or(0) / 2);
        likely.cost += test.cost.min(self.caps.cost.unwrap_or(0.0) / 2.0);
        if !self.caps.allow(likely) {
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

fn scaled(usage: Usage, factor: f64) -> Usage {
    Usage {
        input_tokens: (usage.tokens() as f64 * factor) as u64,
        cost: usage.cost * factor,
        ..Usage::default()
    }
}

pub(crate) fn out_of_time() -> Error {
    Error::BudgetSpent("the time limit is reached".into())
}
