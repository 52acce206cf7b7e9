//! One run as a self-contained HTML page.

mod chart;
pub(crate) mod export;
mod traces;
mod tree;

use std::collections::HashMap;
use std::path::Path;

use askama::Template;
use serde::Deserialize;

use self::chart::Chart;
use self::traces::{RowChanges, TraceView};
use self::tree::{CandidateView, SlotDiff};
use crate::error::{Error, Result};
use crate::rollout::Rollout;
use crate::store::Store;
use crate::store::record::{CandidateRecord, Listed, Run, Status};
use crate::text::{money, thousands, write_file};
use crate::trainer::outcome::{Outcome, Verdict};

/// A stored run, without its traces.
pub(crate) struct History<'a> {
    store: &'a Store,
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
    fn challenger(&self) -> usize {
        self.index_of(self.outcome.as_ref().map(|outcome| &outcome.challenger)).unwrap_or(self.kept())
    }

    fn parent(&self, candidate: usize) -> Option<usize> {
        self.index_of(self.candidates[candidate].parent.as_ref()).filter(|&parent| parent < candidate)
    }

    /// From the seed to the search's winner.
    fn lineage(&self) -> Vec<usize> {
        let mut lineage: Vec<_> =
            std::iter::successors(Some(self.challenger()), |&child| self.parent(child)).collect();
        lineage.reverse();
        lineage
    }

    pub(crate) fn rollout(&self, candidate: usize, listed: &Listed) -> Result<Option<Rollout>> {
        self.store.rollout(self.run.id, listed.key, &self.candidates[candidate].resources, &self.run.slots)
    }

    /// Each candidate's score, corrected for its rows: a race runs candidates on different ones, mostly hard.
    fn estimates(&self) -> Vec<Option<f64>> {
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

/// The state of a run in a word or two, and in a sentence.
pub(crate) fn headline(run: &Run) -> (&'static str, String) {
    match (Outcome::deserialize(&run.result), run.status, run.result["score"].as_f64()) {
        (Ok(outcome), ..) => (outcome.verdict.title(), outcome.headline()),
        (_, _, Some(score)) => ("Evaluated", format!("Scored {score:.3} on {} rows.", run.result["rows"])),
        (_, Status::Running, _) => {
            ("Running", "The run is in progress, so nothing has been checked on held-out rows yet.".into())
        }
        _ => (
            "Stopped",
            format!("The run stopped: {}.", run.result["error"].as_str().unwrap_or("its process ended")),
        ),
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    run: &'a Run,
    outcome: Option<&'a Outcome>,
    title: &'static str,
    sentence: String,
    tone: &'static str,
    figures: Vec<(&'static str, String, String)>,
    chart: Option<Chart>,
    result: Vec<SlotDiff>,
    candidates: Vec<CandidateView>,
    rows: RowChanges,
    traces: Vec<TraceView>,
    rollouts: usize,
}

pub(crate) fn html(store: &Store, run: Run) -> Result<String> {
    let history = History::read(store, run)?;
    let (estimates, (title, sentence), outcome) =
        (history.estimates(), headline(&history.run), history.outcome.as_ref());
    let rollouts = history.rollouts.iter().map(Vec::len).sum();
    let page = Page {
        run: &history.run,
        outcome,
        title,
        sentence: sentence.strip_prefix(&format!("{title}: ")).map_or(sentence.clone(), capitalised),
        tone: match outcome.map(|outcome| outcome.verdict) {
            Some(Verdict::Improved) => "good",
            Some(Verdict::Inconclusive) => "unsure",
            _ => "plain",
        },
        figures: figures(&history, rollouts)?,
        chart: Chart::of(&history, &estimates),
        result: tree::differences(&history, 0, history.kept()),
        candidates: tree::candidates(&history, &estimates),
        rows: traces::row_changes(&history)?,
        traces: traces::sample(&history)?,
        rollouts,
    };
    page.render().map_err(|error| Error::Store(format!("the report cannot be written: {error}")))
}

pub(crate) fn write(store: &Store, run: Run, path: &Path) -> Result<()> {
    write_file(path, &html(store, run)?)
}

/// The headline figures, each as a label, a value and a remark.
fn figures(history: &History, rollouts: usize) -> Result<Vec<(&'static str, String, String)>> {
    let (usage, mut figures) = (history.store.usage(history.run.id)?, Vec::new());
    let budget = format!("of at most {}", history.run.settings["budget"]);
    if let Some(outcome) = &history.outcome {
        let interval = outcome.interval.filter(|_| outcome.verdict != Verdict::NoGain);
        let interval = interval.map(|(low, high)| {
            format!("95% interval {} to {}", outcome.difference(low), outcome.difference(high))
        });
        let otherwise = if outcome.held_out { "the seed is kept" } else { "not checked on held-out rows" };
        figures.push((
            "Gain",
            outcome.difference(outcome.gain()) + outcome.unit(),
            interval.unwrap_or(otherwise.into()),
        ));
        let (before, after) = outcome.tokens_per_call;
        figures.push(("Tokens a call", format!("{after:.0}"), format!("{before:.0} with the seed")));
    }
    let (tokens, calls) =
        (format!("{} tokens", thousands(usage.tokens())), format!("{} model calls", thousands(usage.calls)));
    figures.push(if usage.cost > 0.0 {
        ("Cost", money(usage.cost), format!("{tokens} in {calls}"))
    } else {
        ("Cost", tokens, calls)
    });
    let time =
        history.outcome.as_ref().map(|outcome| format!(", in {:.0} s", outcome.seconds)).unwrap_or_default();
    figures.push(("Rollouts", thousands(rollouts as u64), budget + &time));
    Ok(figures)
}

fn capitalised(sentence: &str) -> String {
    let (first, rest) = sentence.split_at(sentence.ceil_char_boundary(1));
    first.to_uppercase() + rest
}

/// For templates.
fn score(score: &Option<f64>) -> String {
    score.map_or("–".into(), |score| format!("{score:.3}"))
}

impl Verdict {
    fn title(self) -> &'static str {
        match self {
            Self::Improved => "Improved",
            Self::Inconclusive => "Inconclusive",
            Self::NoGain => "No gain",
        }
    }
}
