//! Limits the requests in flight: halved when the provider says "too many", then raised an eighth at a time.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::Semaphore;

pub(super) const UNLIMITED: usize = 1 << 20;

pub(super) struct Limiter {
    permits: Semaphore,
    ceiling: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    limit: usize,
    in_flight: usize,
    /// Permits that are in use and must not come back, because the limit has fallen.
    owed: usize,
    successes: usize,
    /// Counts the cuts. A burst of refusals from before the latest cut does not cut again.
    generation: u64,
}

pub(super) struct Permit<'a> {
    limiter: &'a Limiter,
    generation: u64,
}

impl Limiter {
    pub(super) fn new(ceiling: usize) -> Self {
        Self {
            permits: Semaphore::new(ceiling),
            ceiling,
            state: State { limit: ceiling, ..State::default() }.into(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no user code runs under this lock")
    }

    pub(super) async fn acquire(&self) -> Permit<'_> {
        self.permits.acquire().await.expect("the semaphore is never closed").forget();
        let mut state = self.state();
        state.in_flight += 1;
        Permit { limiter: self, generation: state.generation }
    }

    fn give_back(&self, state: &mut State) {
        match state.owed.checked_sub(1) {
            Some(owed) => state.owed = owed,
            None => self.permits.add_permits(1),
        }
    }
}

impl Permit<'_> {
    pub(super) fn succeeded(self) {
        let mut state = self.limiter.state();
        state.successes += 1;
        if state.successes >= state.limit && state.limit < self.limiter.ceiling {
            let step = state.limit.div_ceil(8).min(self.limiter.ceiling - state.limit);
            (state.successes, state.limit) = (0, state.limit + step);
            (0..step).for_each(|_| self.limiter.give_back(&mut state));
        }
    }

    pub(super) fn rate_limited(self) {
        let mut state = self.limiter.state();
        if state.generation == self.generation {
            let limit = (state.in_flight.min(state.limit) / 2).max(1);
            let cut = state.limit - limit;
            state.owed += cut - self.limiter.permits.forget_permits(cut);
            (state.limit, state.successes, state.generation) = (limit, 0, state.generation + 1);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state();
        state.in_flight -= 1;
        self.limiter.give_back(&mut state);
    }
}
