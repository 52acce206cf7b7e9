//! Decides what to run and what to propose next. It does no I/O and reads no clock: logical time
//! is counted in rollouts, so the same seed and the same results always give the same steps.

mod proposing;
mod racing;

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::likeness::Likeness;
use super::posterior::Posterior;

/// The candidate that the search starts from. Children are numbered from 1, as they arrive.
pub const SEED: usize = 0;

// Pacing, in rollouts unless said otherwise.
const ROLLOUTS_IN_FLIGHT: usize = 16;
/// The seed's rollouts before the first proposals, which need failures to work from.
const WARM_UP: usize = 32;
/// How long a critic call is left to run before it is awaited.
const CRITIC_LAG: usize = 72;
/// Proposals made at once after the warm-up.
const OPENING_PROPOSALS: usize = 5;
/// Proposals are `sqrt(budget / this)` apart: a larger budget buys both more and surer steps.
const SPACING_DIVISOR: f64 = 5.0;
const MAX_PROPOSALS_PER_ROLLOUT: f64 = 0.09;
/// A refit is cubic in the number of candidates.
const MAX_PROPOSALS: usize = 128;
const MIN_REFIT_INTERVAL: usize = 8;
const MAX_SCHEDULED_REFITS: usize = 100;
const SETTLING_REFITS: usize = 16;
/// The last share of the budget, which takes no new candidates and settles the verdict.
const ENDGAME: f64 = 0.1;
/// A leader is clearly better than the last milestone at this many standard errors.
const MILESTONE_Z: f64 = 1.25;
/// An empty proposal is surer evidence against its kind than a child that seems no better.
const EMPTY_PENALTY: usize = 3;

// Judging. Qualities are in standard deviations of one score.
/// The drift that the search hopes for from a critic. The verdict assumes none.
const HOPED_CRITIC_DRIFT: f64 = 0.1;
/// The winner must beat the seed by this many standard errors.
const VERDICT_Z: f64 = 1.5;
/// The rollouts after which a candidate is judged by its own scores, and not by its ancestors'.
const RUNS_TO_STAND_ALONE: usize = 16;
/// Half as long again, as a logarithm.
const COSTLY_GROWTH: f64 = 0.4;
/// The quality that a prompt must add to be worth e times the length.
const LENGTH_COST: f64 = 0.02;

/// Scores alone cannot tell all right from all wrong. Until one is higher, this one is taken as right.
const FULL_MARKS: f64 = 1.0;

/// What a kind of proposal is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A slow call that reads failures.
    Critic,
    /// A few rows, placed in the prompt at once.
    Examples,
    /// Anything else that is quick and needs no rows.
    Other,
}

pub struct Settings {
    pub rows: usize,
    /// For each row, whether a critic may see it. The others keep their failures, on which a gain can show.
    pub may_show: Vec<bool>,
    /// The most rollouts to start.
    pub budget: usize,
    /// The kinds of proposal on offer. `Proposal::kind` indexes this.
    pub kinds: Vec<Source>,
    /// The most rollouts that can run at once.
    pub concurrency: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub candidate: usize,
    pub row: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub id: usize,
    pub kind: usize,
    pub parent: usize,
    /// For a critic, poor rollouts of the parent or its ancestors. No descendant is run on their rows.
    pub shown: Vec<Rollout>,
    /// Candidates whose changes should not be asked for again.
    pub rejected: Vec<usize>,
}

/// What a proposal produced.
pub struct Child {
    /// The logarithm of its length over the seed's.
    pub growth: f64,
    /// The rows that went into writing it or its ancestors.
    pub seen: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    StartRollout(Rollout),
    /// Wait for the oldest rollout in flight, and pass its score to `scored`.
    AwaitRollout,
    StartProposal(Proposal),
    /// Wait for the proposal with this id, and pass its result to `proposed`.
    AwaitProposal(usize),
    /// The search is over, and nothing is in flight.
    Finish,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowUse {
    Free,
    Run,
    /// Shown to whatever wrote this candidate or an ancestor, so it may be memorised.
    Seen,
}

struct Candidate {
    /// The proposal that made it. The seed has none.
    origin: Option<Proposal>,
    growth: f64,
    rows: Vec<RowUse>,
    free_rows: usize,
    runs: usize,
    /// How like each row is to the failures that it was written to fix, from 0 to 1.
    focus: Vec<f64>,
}

pub struct Policy {
    settings: Settings,
    rng: StdRng,
    posterior: Posterior,
    likeness: Likeness,
    candidates: Vec<Candidate>,
    leader: usize,
    row_worth: Vec<f64>,
    /// How often each row has given no score.
    unscored: Vec<f64>,
    rollouts: VecDeque<Rollout>,
    /// Proposals in flight with the times at which they are due, soonest first.
    proposals: VecDeque<(usize, Proposal)>,
    /// Logical time: rollouts started, plus the turns at which none was worth starting.
    clock: usize,
    spent: usize,
    proposals_made: usize,
    /// Proposals of each kind, with the penalty for empty ones.
    attempts: Vec<usize>,
    empty_streaks: Vec<usize>,
    attempts_since_gain: usize,
    /// The last leader that clearly beat the milestone before it.
    milestone: usize,
    scores_since_refit: usize,
    best_score: f64,
}

impl Policy {
    pub fn new(settings: Settings, likeness: Likeness) -> Self {
        let rows = settings.rows;
        let seed = Candidate {
            origin: None,
            growth: 0.0,
            rows: vec![RowUse::Free; rows],
            free_rows: rows,
            runs: 0,
            focus: vec![0.0; rows],
        };
        let mut policy = Self {
            rng: StdRng::seed_from_u64(settings.seed),
            posterior: Posterior::new(rows, settings.kinds.len()),
            likeness,
            candidates: vec![seed],
            leader: SEED,
            row_worth: Vec::new(),
            unscored: vec![0.0; rows],
            rollouts: VecDeque::new(),
            proposals: VecDeque::new(),
            clock: 0,
            spent: 0,
            proposals_made: 0,
            attempts: vec![0; settings.kinds.len()],
            empty_streaks: vec![0; settings.kinds.len()],
            attempts_since_gain: 0,
            milestone: SEED,
            scores_since_refit: 0,
            best_score: f64::MIN,
            settings,
        };
        policy.refit();
        policy
    }

    /// The next thing to do. An `Await` step must be answered before this is called again.
    /// `on_offer` says which kinds of proposal can be made, given the leader.
    pub fn step(&mut self, on_offer: impl Fn(usize) -> Vec<bool>) -> Step {
        if self.rollouts.len() >= self.window() {
            return Step::AwaitRollout;
        }
        if self.spent < self.warm_up() {
            return self.start_rollout(SEED);
        }
        if self.proposals_made == 0 && self.may_propose() {
            if !self.rollouts.is_empty() {
                return Step::AwaitRollout;
            }
            self.refit();
        }
        loop {
            if let Some((_, proposal)) = self.proposals.front().filter(|(due, _)| *due <= self.clock) {
                return Step::AwaitProposal(proposal.id);
            }
            while self.may_propose() && self.next_proposal_time() <= self.clock {
                if let Some(proposal) = self.start_proposal(&on_offer(self.leader)) {
                    return Step::StartProposal(proposal);
                }
            }
            if let Some(candidate) = self.choose_runner() {
                return self.start_rollout(candidate);
            }
            if !self.rollouts.is_empty() {
                return Step::AwaitRollout;
            }
            // Nothing is worth running, so skip ahead to the next event.
            self.clock = match self.proposals.front() {
                Some((due, _)) => *due,
                None if self.may_propose() => self.next_proposal_time(),
                None => return Step::Finish,
            };
        }
    }

    /// Answers `AwaitRollout`. `None`, like a score that is not finite, means unscored.
    pub fn scored(&mut self, score: Option<f64>) {
        let Rollout { candidate, row } = self.rollouts.pop_front().expect("a rollout is awaited");
        if let Some(score) = score.filter(|score| score.is_finite()) {
            self.posterior.observe(candidate, row, score);
            self.best_score = self.best_score.max(score);
        } else {
            self.unscored[row] += 1.0;
            self.row_worth[row] = self.worth_of(row);
        }
        self.scores_since_refit += 1;
        if self.scores_since_refit >= MIN_REFIT_INTERVAL.max(self.spent / MAX_SCHEDULED_REFITS) {
            self.refit();
        }
    }

    /// Answers `AwaitProposal`. `None` means invalid or a duplicate.
    pub fn proposed(&mut self, child: Option<Child>) {
        let (_, proposal) = self.proposals.pop_front().expect("a proposal is awaited");
        let Some(child) = child else {
            self.attempts[proposal.kind] += EMPTY_PENALTY;
            self.empty_streaks[proposal.kind] += 1;
            return;
        };
        self.empty_streaks[proposal.kind] = 0;
        let mut rows = vec![RowUse::Free; self.settings.rows];
        for row in child.seen {
            rows[row] = RowUse::Seen;
        }
        let free_rows = rows.iter().filter(|&&row| row == RowUse::Free).count();
        let focus = self.focus(&proposal);
        self.posterior.add_child(proposal.parent, proposal.kind, &focus);
        self.candidates.push(Candidate {
            origin: Some(proposal),
            growth: child.growth,
            rows,
            free_rows,
            runs: 0,
            focus,
        });
        self.refit();
    }

    /// The rows that went into writing a candidate or any of its ancestors.
    fn rows_seen(&self, candidate: usize) -> impl Iterator<Item = usize> {
        (0..self.settings.rows).filter(move |&row| self.candidates[candidate].rows[row] == RowUse::Seen)
    }

    /// The best candidate that credibly beats the seed, or else the seed.
    pub fn verdict(&self) -> usize {
        let mut sceptic = self.posterior.clone();
        // Each refit is one step towards the best fit, and a short search has taken few.
        for _ in 0..SETTLING_REFITS.div_ceil(self.candidates.len()) {
            sceptic.refit(&vec![0.0; self.settings.kinds.len()]);
        }
        let credible =
            |&id: &usize| sceptic.advantage(id, SEED).bound(-VERDICT_Z) > 0.0 && self.earns_its_length(id);
        let tried = (0..self.candidates.len()).filter(|&id| self.candidates[id].runs > 0);
        best_by(tried.filter(credible), |id| self.merit_by(&sceptic, id)).unwrap_or(SEED)
    }

    /// Examples or a merge that add much to every call must prove themselves, or they would ride along with later gains.
    fn earns_its_length(&self, id: usize) -> bool {
        self.candidates[id].origin.as_ref().is_none_or(|origin| {
            self.settings.kinds[origin.kind] == Source::Critic
                || self.candidates[id].growth - self.candidates[origin.parent].growth < COSTLY_GROWTH
                || self.posterior.advantage(id, origin.parent).bound(-MILESTONE_Z) > 0.0
        })
    }

    fn merit(&self, id: usize) -> f64 {
        self.merit_by(&self.posterior, id)
    }

    fn merit_by(&self, posterior: &Posterior, id: usize) -> f64 {
        posterior.advantage(id, SEED).mean - LENGTH_COST * self.candidates[id].growth
    }

    fn refit(&mut self) {
        let hope = |&source| if source == Source::Critic { HOPED_CRITIC_DRIFT } else { 0.0 };
        self.posterior.refit(&self.settings.kinds.iter().map(hope).collect::<Vec<_>>());
        self.scores_since_refit = 0;
        self.leader = best_by(0..self.candidates.len(), |id| self.merit(id)).unwrap_or(SEED);
        self.row_worth = (0..self.settings.rows).map(|row| self.worth_of(row)).collect();
        if self.posterior.advantage(self.leader, self.milestone).bound(-MILESTONE_Z) > 0.0 {
            (self.milestone, self.attempts_since_gain) = (self.leader, 0);
            self.empty_streaks.fill(0);
        }
    }

    fn is_full(&self, score: f64) -> bool {
        [score, self.best_score].iter().all(|score| (score - FULL_MARKS).abs() < 1e-9)
    }

    fn may_propose(&self) -> bool {
        let allowance = (MAX_PROPOSALS_PER_ROLLOUT * self.settings.budget as f64) as usize;
        !self.settings.kinds.is_empty()
            && self.proposals_made < allowance.min(MAX_PROPOSALS)
            && self.spent + self.critic_lag() < self.endgame()
    }

    fn next_proposal_time(&self) -> usize {
        let spacing = (self.settings.budget as f64 / SPACING_DIVISOR).sqrt();
        let turn = (self.proposals_made + 1).saturating_sub(OPENING_PROPOSALS);
        self.warm_up() + (turn as f64 * spacing) as usize
    }

    /// Rollouts in flight cannot inform each other, so only a large budget can afford many.
    fn window(&self) -> usize {
        self.settings.concurrency.min(self.settings.budget / 32).max(ROLLOUTS_IN_FLIGHT)
    }

    fn warm_up(&self) -> usize {
        WARM_UP.min(self.settings.rows).min(self.settings.budget / 5)
    }

    fn critic_lag(&self) -> usize {
        CRITIC_LAG.min(self.settings.budget / 6)
    }

    fn endgame(&self) -> usize {
        ((1.0 - ENDGAME) * self.settings.budget as f64) as usize
    }
}

/// The item with the highest value; the last of equals.
fn best_by(items: impl Iterator<Item = usize>, mut value: impl FnMut(usize) -> f64) -> Option<usize> {
    items.map(|item| (item, value(item))).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(item, _)| item)
}
