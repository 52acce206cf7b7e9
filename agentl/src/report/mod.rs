//! One run as a self-contained HTML page.

mod chart;
pub(crate) mod export;
mod history;
mod traces;
mod tree;

use std::path::Path;

use askama::Template;
use serde::Deserialize;

use self::chart::Chart;
pub(crate) use self::history::History;
use self::traces::{RowChanges, TraceView};
use self::tree::{CandidateView, SlotDiff};
use crate::error::{Error, Result};
use crate::files::write_file;
use crate::store::Store;
use crate::store::record::{Run, Status};
use crate::text::{money, thousands};
use crate::trainer::outcome::{Outcome, Verdict};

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
