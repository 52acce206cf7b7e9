//! A stored run's candidates and scores.

use std::collections::HashMap;

use serde::Deserialize;

use crate::error::Result;
use crate::rollout::Rollout;
use crate::store::Store;
use crate::store::record::{CandidateRecord, Listed, Run};
use crate::trainer::outcome::Outcome;

/// A stored run, without its traces.
pub(crate) struct History<'a> {
    pub(super) store: &'a Store,
    pub(crate) run: Run,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) candidates: Vec<CandidateRecord>,
    /// Each candidate's rollouts.
    pub(crate) rollouts: Vec<Vec<Listed>>,
}

impl<'a> History<'a> {
    pub(crate) fn read(store: &'a Store, run: Run) -> Result<Self> {
        let (candidates, mut listing) = (store.candidates(run.id)?, store.listing(run.id)?);
        let rollouts = candidates
            .iter()
            .map(|candidate| listing.remove(&candidate.version).unwrap_or_default())
            .collect();
        Ok(Self { store, outcome: Outcome::deserialize(&run.result).ok(), run, candidates, rollouts })
    }

    fn index_of(&self, version: Option<&String>) -> Option<usize> {
        self.candidates.iter().position(|candidate| Some(&candidate.version) == version)
    }

    /// The candidate that was kept, or that leads so far.
    pub(crate) fn kept(&self) -> usize {
        self.index_of(self.run.leader.as_ref()).unwrap_or(0)
    }

    /// The search's winner, even if the test dropped it.
    pub(super) fn challenger(&self) -> usize {
        self.index_of(self.outcome.as_ref().map(|outcome| &outcome.challenger)).unwrap_or(self.kept())
    }

    pub(super) fn parent(&self, candidate: usize) -> Option<usize> {
        self.index_of(self.candidates.get(candidate)?.parent.as_ref()).filter(|&parent| parent < candidate)
    }

    /// From the seed to the search's winner.
    pub(super) fn lineage(&self) -> Vec<usize> {
        let mut lineage: Vec<_> =
            std::iter::successors(Some(self.challenger()), |&child| self.parent(child)).collect();
        lineage.reverse();
        lineage
    }

    pub(crate) fn rollout(&self, candidate: usize, listed: &Listed) -> Result<Option<Rollout>> {
        self.store.rollout(self.run.id, listed.key, &self.candidates[candidate].resources, &self.run.slots)
    }

    /// Each candidate's score, corrected for its rows: a race runs candidates on different ones, mostly hard.
    pub(super) fn estimates(&self) -> Vec<Option<f64>> {
        const ROUNDS: usize = 12;
        const FEWEST_ROLLOUTS: usize = 8;
        let mut row_numbers = HashMap::new();
        let mut scores_of = |rollouts: &Vec<Listed>| -> Vec<(usize, f64)> {
            let mut number = |task| {
                let next = row_numbers.len();
                *row_numbers.entry(task).or_insert(next)
            };
            rollouts
                .iter()
                .filter(|listed| !listed.held_out)
                .filter_map(|listed| Some((number(listed.task), listed.reward?)))
                .collect()
        };
        let scores: Vec<_> = self.rollouts.iter().map(&mut scores_of).collect();
        let (mut ease, mut estimates) = (vec![0.0; row_numbers.len()], Vec::new());
        for _ in 0..ROUNDS {
            let estimate = |scores: &Vec<(usize, f64)>| {
                crate::evaluate::statistics::mean(scores.iter().map(|&(row, score)| score - ease[row]))
            };
            estimates = scores.iter().map(estimate).collect();
            // One imagined average score keeps a row that ran once from explaining its whole result.
            let mut residuals = vec![(0.0, 1.0); ease.len()];
            for (scores, estimate) in scores.iter().zip(&estimates) {
                for &(row, score) in scores {
                    residuals[row] =
                        (residuals[row].0 + score - estimate.unwrap_or(score), residuals[row].1 + 1.0);
                }
            }
            let centre =
                residuals.iter().map(|(sum, count)| sum / count).sum::<f64>() / ease.len().max(1) as f64;
            ease = residuals.iter().map(|(sum, count)| sum / count - centre).collect();
        }
        let all = || scores.iter().flatten().map(|&(_, score)| score);
        let (low, high) = (all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max));
        // A mean of two or three rollouts would only mislead.
        let fewest = scores.iter().map(|scores| scores.len() / 2).max().unwrap_or(0).min(FEWEST_ROLLOUTS);
        let shown = |(estimate, scores): (Option<f64>, &Vec<_>)| {
            Some(estimate.filter(|_| scores.len() >= fewest)?.clamp(low, high))
        };
        estimates.into_iter().zip(&scores).map(shown).collect()
    }
}
