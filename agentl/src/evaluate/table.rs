//! Every score of a run, and the rules that make them comparable.

use super::{Candidate, Row};
use crate::reward::composite::total;
use crate::store::record::Outline;

pub(crate) struct Table {
    rows: Vec<Vec<Cell>>,
    rewards: Vec<Column>,
    /// What a failed rollout scores: the lower of 0 and the lowest real score.
    floor: f64,
}

struct Column {
    name: String,
    weight: f64,
    /// The least favourable score so far, which a challenger gets where it loses this reward.
    worst: f64,
    skipped_by_seed: bool,
}

pub(crate) struct Cell {
    candidate: Candidate,
    pub(crate) failed: bool,
    /// Lost to an outage, and so nobody's fault.
    void: bool,
    parts: Box<[Part]>,
    /// The agent's model calls, and their tokens.
    pub(crate) usage: (u64, u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Scored(f64),
    Skipped,
    Errored,
}

impl Cell {
    fn part(&self, column: usize) -> Part {
        self.parts.get(column).copied().unwrap_or(Part::Skipped)
    }
}

impl Table {
    pub(crate) fn new(rows: usize) -> Self {
        Self { rows: (0..rows).map(|_| Vec::new()).collect(), rewards: Vec::new(), floor: 0.0 }
    }

    pub(crate) fn insert(&mut self, candidate: Candidate, row: Row, outline: &Outline) {
        let mut parts = Vec::new();
        for reward in &outline.rewards {
            let index =
                self.rewards.iter().position(|column| column.name == reward.name).unwrap_or_else(|| {
                    let worst = if reward.weight < 0.0 { 1.0 } else { 0.0 };
                    self.rewards.push(Column {
                        name: reward.name.clone(),
                        weight: reward.weight,
                        worst,
                        skipped_by_seed: false,
                    });
                    self.rewards.len() - 1
                });
            parts.resize(parts.len().max(index + 1), Part::Skipped);
            let column = &mut self.rewards[index];
            match reward.score {
                Some(score) => {
                    column.worst =
                        if column.weight < 0.0 { column.worst.max(score) } else { column.worst.min(score) };
                    parts[index] = Part::Scored(score);
                }
                None if reward.error.is_some() => parts[index] = Part::Errored,
                None => column.skipped_by_seed |= candidate == Candidate::SEED,
            }
        }
        self.floor = self.floor.min(outline.final_reward.unwrap_or(0.0));
        let void = outline.trouble.is_some();
        let cell = Cell {
            candidate,
            failed: outline.error.is_some() && !void,
            void,
            parts: parts.into(),
            usage: outline.agent_usage,
        };
        self.rows[row.0].reserve_exact(1);
        self.rows[row.0].push(cell);
    }

    pub(crate) fn cell(&self, candidate: Candidate, row: Row) -> Option<&Cell> {
        self.rows[row.0].iter().find(|cell| cell.candidate == candidate)
    }

    /// The candidates that have run on a row.
    pub(crate) fn runners(&self, row: Row) -> impl Iterator<Item = Candidate> {
        self.rows[row.0].iter().map(|cell| cell.candidate)
    }

    pub(crate) fn floor(&self) -> f64 {
        self.floor
    }

    /// `None` if the candidate has not run on the row, or is unscored there.
    pub(crate) fn score(&self, candidate: Candidate, row: Row) -> Option<f64> {
        let cell = self.cell(candidate, row).filter(|cell| !cell.void)?;
        if cell.failed {
            return Some(self.floor);
        }
        let mut applied = Vec::with_capacity(self.rewards.len());
        for (index, column) in self.rewards.iter().enumerate() {
            match cell.part(index) {
                Part::Scored(score) => applied.push((column.weight, score)),
                // A challenger never gains by losing a reward that another candidate earned here.
                _ if candidate != Candidate::SEED && self.anyone_scored(row, index) => {
                    applied.push((column.weight, column.worst))
                }
                Part::Errored => return None,
                Part::Skipped => {}
            }
        }
        total(applied)
    }

    fn anyone_scored(&self, row: Row, column: usize) -> bool {
        self.rows[row.0].iter().any(|cell| matches!(cell.part(column), Part::Scored(_)))
    }

    /// Whether a challenger lost a reward here, and only the seed's rollout can say whose fault that is.
    pub(crate) fn needs_seed(&self, candidate: Candidate, row: Row) -> bool {
        let Some(cell) = self.cell(candidate, row).filter(|cell| !cell.failed && !cell.void) else {
            return false;
        };
        let lost = |(index, column): (usize, &Column)| match cell.part(index) {
            Part::Scored(_) => false,
            Part::Skipped if column.skipped_by_seed => false,
            _ => !self.anyone_scored(row, index),
        };
        self.cell(Candidate::SEED, row).is_none() && self.rewards.iter().enumerate().any(lost)
    }

    /// Each reward's name, weight and mean over the rows where it applied.
    pub(crate) fn breakdown(&self, candidate: Candidate, rows: &[Row]) -> Vec<(&str, f64, Option<f64>)> {
        let mean = |index: usize| {
            super::statistics::mean(rows.iter().filter_map(
                |&row| match self.cell(candidate, row)?.part(index) {
                    Part::Scored(score) => Some(score),
                    _ => None,
                },
            ))
        };
        self.rewards
            .iter()
            .enumerate()
            .map(|(index, column)| (column.name.as_str(), column.weight, mean(index)))
            .collect()
    }

    pub(crate) fn failures(&self, candidate: Candidate, rows: &[Row]) -> usize {
        rows.iter().filter(|&&row| self.cell(candidate, row).is_some_and(|cell| cell.failed)).count()
    }
}
