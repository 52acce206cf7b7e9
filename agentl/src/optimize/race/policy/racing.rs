//! Chooses each rollout: which candidate runs next, and on which row.

use rand::RngExt;

use super::{Policy, RUNS_TO_STAND_ALONE, Rollout, RowUse, SEED, Step, best_by};

/// Every verdict leans on the seed, and slots are idle during the first critic calls anyway.
const SEED_ROLLOUTS: usize = 100;
/// A challenger is run while it could beat the leader by this many standard errors' luck.
const OPTIMISM_Z: f64 = 1.7;
/// Rollouts that any candidate gets, since even the child of a poor parent may be a leap.
const FIRST_LOOK: usize = 2;
/// The leader is in every comparison, so it is run this many times as often as a challenger.
const LEADER_RATIO: usize = 2;
/// Below this margin over the seed, the endgame is spent on the seed and the leader.
const SETTLED_Z: f64 = 2.0;

// Weights in a row's worth, beside 1 for disagreement and 1 for its failure rate.
const FRESH_ROW_WEIGHT: f64 = 0.6;
const FOCUS_WEIGHT: f64 = 0.5;
const ROW_JITTER: f64 = 0.4;

impl Policy {
    pub(super) fn choose_runner(&self) -> Option<usize> {
        if self.spent >= self.settings.budget {
            return None;
        }
        let can_run = |&id: &usize| self.candidates[id].free_rows > 0;
        let runs = |id: usize| self.candidates[id].runs;
        let seed_quota = SEED_ROLLOUTS.min(self.settings.budget / 5);
        if self.candidates.len() <= 2 && runs(SEED) < seed_quota && can_run(&SEED) {
            return Some(SEED);
        }
        let unsettled = self.posterior.advantage(self.leader, SEED).bound(-SETTLED_Z) < 0.0;
        if unsettled && self.spent >= self.endgame() {
            let finalist = if runs(SEED) < runs(self.leader) { SEED } else { self.leader };
            if can_run(&finalist) {
                return Some(finalist);
            }
        }
        if let Some(unseen) = (0..self.candidates.len()).find(|id| runs(*id) < FIRST_LOOK && can_run(id)) {
            return Some(unseen);
        }
        let promise = |id| self.posterior.advantage(id, self.leader).bound(OPTIMISM_Z);
        // A rival that has run on every row is still settled by running the leader.
        let is_open = |id: &usize| *id != self.leader && (can_run(id) || can_run(&self.leader));
        let challengers = (0..self.candidates.len()).filter(is_open);
        let Some(challenger) = best_by(challengers, promise).filter(|&id| promise(id) > 0.0) else {
            // A leader with no rival still needs failures of its own to propose from.
            return Some(self.leader)
                .filter(|&leader| runs(leader) < 2 * RUNS_TO_STAND_ALONE)
                .filter(can_run);
        };
        let leader_is_behind =
            runs(self.leader) < LEADER_RATIO * (runs(challenger) + 1) || !can_run(&challenger);
        Some(if leader_is_behind && can_run(&self.leader) { self.leader } else { challenger })
    }

    pub(super) fn start_rollout(&mut self, id: usize) -> Step {
        // The warm-up is there to find failures to show.
        let show_weight = if self.spent < self.warm_up() { 1.0 } else { 0.0 };
        let candidate = &mut self.candidates[id];
        let free = (0..self.settings.rows).filter(|&row| candidate.rows[row] == RowUse::Free);
        let worth = |row: usize| {
            self.row_worth[row]
                + FOCUS_WEIGHT * candidate.focus[row]
                + show_weight * f64::from(self.settings.may_show[row])
        };
        let row = best_by(free, |row| worth(row) + ROW_JITTER * self.rng.random::<f64>())
            .expect("a runner has a free row");
        candidate.rows[row] = RowUse::Run;
        candidate.free_rows -= 1;
        candidate.runs += 1;
        self.spent += 1;
        self.clock += 1;
        let rollout = Rollout { candidate: id, row };
        self.rollouts.push_back(rollout);
        Step::StartRollout(rollout)
    }

    /// Rows that split candidates rank them, failed rows leave room to gain, and fresh rows
    /// reveal both damage and new failures to show.
    pub(super) fn worth_of(&self, row: usize) -> f64 {
        let scores = self.posterior.observations(row);
        let failures = scores.iter().filter(|seen| self.is_failure(seen.score)).count() as f64;
        let worth = self.posterior.disagreement(row)
            + (failures + 0.5 + FRESH_ROW_WEIGHT) / (scores.len() + 1) as f64;
        worth / (1.0 + self.unscored[row])
    }

    fn is_failure(&self, score: f64) -> bool {
        self.posterior.is_poor(score) && !self.is_full(score)
    }
}
