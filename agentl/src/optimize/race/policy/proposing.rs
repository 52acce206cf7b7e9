//! Chooses each proposal: its kind, its parent, and the failures that a critic is shown.

use std::iter::once;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{
    EMPTY_PENALTY, ENDGAME, Policy, Proposal, RUNS_TO_STAND_ALONE, Rollout, RowUse, Source, best_by,
};
use crate::evaluate::statistics::mean;

/// Empty proposals in a row after which a kind rests until there is a clearly better leader.
const LONGEST_EMPTY_STREAK: usize = 4;
const PATTERNS_SHOWN: usize = 3;
const CASES_PER_PATTERN: usize = 10;
/// A failure joins a pattern if its likeness to the anchor is over this share of the nearest's.
const NEIGHBOUR_SHARE: f64 = 0.3;
/// A failure that the lineage was already shown may be fixed by now, or be beyond fixing.
const SEEN_FAILURE_WEIGHT: f64 = 0.15;
/// Imaginary passes in every pattern, so that one failure does not make a high failure rate.
const PRIOR_PASSES: f64 = 2.0;
/// The most of a pattern's stake that chance takes away, so that concurrent proposals differ.
const STAKE_JITTER: f64 = 0.5;
/// Spreads proposals over near-equal parents: the handicap for each child that is on its way.
const CROWDING_COST: f64 = 0.05;
/// The gain credited to a kind on trust. A critic's gains are small and slow to prove, while
/// examples either work at once or not at all.
const CREDIT: f64 = 0.2;
const EXAMPLES_CREDIT: f64 = 0.03;
/// A child's gain is credited to its kind less this many standard errors.
const CREDIBLE_Z: f64 = 1.0;
/// Proposals without a clearly better leader after which the endgame begins.
const PATIENCE: usize = 24;

impl Policy {
    /// Returns `None` if there is no failure to mend, or no kind to mend it with.
    pub(super) fn start_proposal(&mut self, on_offer: &[bool]) -> Option<Proposal> {
        let id = self.proposals_made;
        self.proposals_made += 1;
        let is_open = |&kind: &usize| on_offer[kind] && self.empty_streaks[kind] < LONGEST_EMPTY_STREAK;
        // Reversed, so that ties go to the first kind.
        let kind = best_by((0..on_offer.len()).rev().filter(is_open), |kind| self.payoff(kind))?;
        self.count_attempt(kind);
        let awaited = |id| self.proposals.iter().filter(|(_, other)| other.parent == id).count() as f64;
        let parents = (0..self.candidates.len()).filter(|&id| self.earns_its_length(id));
        let parent = best_by(parents, |id| self.merit(id) - CROWDING_COST * awaited(id))?;
        if self.is_flawless(parent) {
            return None;
        }
        let source = self.settings.kinds[kind];
        let shown = match source {
            Source::Critic => self.failure_patterns(parent),
            Source::Examples | Source::Other => Vec::new(),
        };
        if shown.is_empty() && source == Source::Critic {
            self.attempts[kind] += EMPTY_PENALTY;
            return None;
        }
        let due = self.clock + if source == Source::Critic { self.critic_lag() } else { 0 };
        let proposal = Proposal { id, kind, parent, shown, rejected: self.rejected(parent) };
        let place = self.proposals.partition_point(|(other, _)| *other <= due);
        self.proposals.insert(place, (due, proposal.clone()));
        Some(proposal)
    }

    /// A kind's credible gain for each attempt. Every kind is tried once.
    fn payoff(&self, kind: usize) -> f64 {
        if self.attempts[kind] == 0 {
            return f64::INFINITY;
        }
        let gains = self.candidates.iter().enumerate().filter_map(|(id, candidate)| {
            let origin = candidate.origin.as_ref().filter(|origin| origin.kind == kind)?;
            Some(self.posterior.advantage(id, origin.parent).bound(-CREDIBLE_Z).max(0.0))
        });
        let credit = if self.settings.kinds[kind] == Source::Examples { EXAMPLES_CREDIT } else { CREDIT };
        (credit + gains.sum::<f64>()) / (self.attempts[kind] + 1) as f64
    }

    /// Whether every score that speaks for a candidate is full. Once it has run enough, its ancestors' do not.
    fn is_flawless(&self, id: usize) -> bool {
        self.standing_scores(id, &self.record(id)).into_iter().all(|score| self.is_full(score))
    }

    fn standing_scores(&self, id: usize, record: &[(Rollout, f64)]) -> Vec<f64> {
        let stands_alone =
            record.iter().filter(|(rollout, _)| rollout.candidate == id).count() >= RUNS_TO_STAND_ALONE;
        record
            .iter()
            .filter(|(rollout, _)| rollout.candidate == id || !stands_alone)
            .map(|&(_, score)| score)
            .collect()
    }

    fn parent_of(&self, id: usize) -> Option<usize> {
        self.candidates[id].origin.as_ref().map(|origin| origin.parent)
    }

    fn lineage(&self, id: usize) -> Vec<usize> {
        std::iter::successors(Some(id), |&id| self.parent_of(id)).collect()
    }

    /// The children of this lineage that have been run and seem worse than their parents, latest first.
    fn rejected(&self, parent: usize) -> Vec<usize> {
        let lineage = self.lineage(parent);
        let has_lost = |&id: &usize| {
            let before =
                self.parent_of(id).filter(|before| lineage.contains(before) && !lineage.contains(&id));
            before.is_some_and(|before| {
                self.candidates[id].runs > 0 && self.posterior.advantage(id, before).mean < 0.0
            })
        };
        (0..self.candidates.len()).rev().filter(has_lost).collect()
    }

    /// For each row, the rollout of the parent or else of its nearest ancestor, and its score.
    /// A young parent has too few of its own.
    fn record(&self, parent: usize) -> Vec<(Rollout, f64)> {
        let lineage = self.lineage(parent);
        let result_on = |row| {
            let scores = self.posterior.observations(row);
            let nearest = lineage.iter().find_map(|&id| scores.iter().find(|seen| seen.candidate == id))?;
            Some((Rollout { candidate: nearest.candidate, row }, nearest.score))
        };
        (0..self.settings.rows).filter_map(result_on).collect()
    }

    /// Each failure that may be shown, with the number of rows like it that are expected to fail, run or not.
    fn failures_with_stakes(&self, parent: usize) -> Vec<(Rollout, f64)> {
        let record = self.record(parent);
        // Against the parent's own level, so that one which beats every earlier candidate still has rows to mend.
        let usual = mean(self.standing_scores(parent, &record)).unwrap_or(0.0);
        let is_failure = |score: f64| score <= usual + 1e-9 * usual.abs() && !self.is_full(score);
        let failures = record.iter().filter(|(_, score)| is_failure(*score)).map(|(rollout, _)| *rollout);
        let weight =
            |row| if self.candidates[parent].rows[row] == RowUse::Seen { SEEN_FAILURE_WEIGHT } else { 1.0 };
        let all = self.likeness.to((0..self.settings.rows).map(|row| (row, 1.0)));
        let run = self.likeness.to(record.iter().map(|(rollout, _)| (rollout.row, 1.0)));
        let failed = self.likeness.to(failures.clone().map(|failure| (failure.row, weight(failure.row))));
        let stake = |row| all.of(row) * failed.of(row) / (run.of(row) + PRIOR_PASSES);
        failures
            .filter(|failure| self.settings.may_show[failure.row])
            .map(|failure| (failure, stake(failure.row)))
            .collect()
    }

    /// A few large patterns of failure, each as a run of similar cases: a critic writes a better
    /// rule from several cases of one mistake than from one case each of many.
    fn failure_patterns(&mut self, parent: usize) -> Vec<Rollout> {
        let mut pool = self.failures_with_stakes(parent);
        // Shuffled, so that texts which say nothing give a random sample.
        pool.shuffle(&mut self.rng);
        pool.iter_mut().for_each(|(_, stake)| *stake *= 1.0 - STAKE_JITTER * self.rng.random::<f64>());
        let mut may_show = self.showing_limit(parent);
        let cases = CASES_PER_PATTERN.min(self.settings.rows.div_ceil(4 * PATTERNS_SHOWN));
        let mut shown = Vec::new();
        for _ in 0..PATTERNS_SHOWN {
            let Some(index) = best_by(0..pool.len(), |index| pool[index].1) else { break };
            let (anchor, _) = pool.swap_remove(index);
            let to_anchor = self.likeness.to([(anchor.row, 1.0)]);
            let mut others: Vec<_> =
                pool.iter().map(|&(failure, _)| (failure, to_anchor.of(failure.row))).collect();
            others.sort_by(|a, b| b.1.total_cmp(&a.1));
            let floor = NEIGHBOUR_SHARE * others.first().map_or(0.0, |nearest| nearest.1);
            let is_blank = to_anchor.of(anchor.row) == 0.0;
            let neighbours = others.iter().filter(|other| other.1 > floor || is_blank).map(|other| other.0);
            shown.extend(once(anchor).chain(neighbours).filter(&mut may_show).take(cases));
            pool.retain(|(failure, _)| !shown.contains(failure));
            // The next anchor should belong to another pattern.
            pool.iter_mut().for_each(|(failure, stake)| *stake *= 1.0 - to_anchor.of(failure.row));
        }
        shown
    }

    /// Admits rows to one proposal. It uses at most a quarter of those that may be shown, so that descendants
    /// can still fail on others, and a lineage at most half of all, so that some are left to score on.
    fn showing_limit(&self, parent: usize) -> impl FnMut(&Rollout) -> bool {
        let mut room = self.settings.may_show.iter().filter(|&&may_show| may_show).count().div_ceil(4);
        let mut room_for_new = (self.settings.rows / 2).saturating_sub(self.rows_seen(parent).count());
        move |shown| {
            let new = usize::from(self.candidates[parent].rows[shown.row] != RowUse::Seen);
            let fits = room > 0 && room_for_new >= new;
            if fits {
                (room, room_for_new) = (room - 1, room_for_new - new);
            }
            fits
        }
    }

    /// A critic's child differs from its parent most on rows like those shown, for better or
    /// worse. The shown rows are barred, so without this its damage there would go unseen.
    pub(super) fn focus(&self, proposal: &Proposal) -> Vec<f64> {
        let to_shown = self.likeness.to(proposal.shown.iter().map(|shown| (shown.row, 1.0)));
        let likeness: Vec<f64> = (0..self.settings.rows).map(|row| to_shown.of(row)).collect();
        let greatest = likeness.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        likeness.iter().map(|likeness| likeness / greatest).collect()
    }

    fn count_attempt(&mut self, kind: usize) {
        self.attempts[kind] += 1;
        self.attempts_since_gain += 1;
        if self.attempts_since_gain > PATIENCE {
            // Cutting the budget brings on the endgame.
            let enough = (self.spent as f64 / (1.0 - ENDGAME)) as usize;
            self.settings.budget = self.settings.budget.min(enough);
        }
    }
}
