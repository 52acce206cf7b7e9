//! The result of training.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::message::Usage;
use crate::resource::slot::Slot;
use crate::resource::{Resources, file};
use crate::text::{counted, listed, money, thousands};

/// What the held-out rows say about the search's winner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It scored higher, and the 95% interval of the gain is above zero.
    Improved,
    /// It scored higher but within noise, or there were no held-out rows. It is kept.
    Inconclusive,
    /// Nothing scored higher. The seed is kept.
    NoGain,
}

impl Verdict {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Improved => "improved",
            Self::Inconclusive => "inconclusive",
            Self::NoGain => "no_gain",
        }
    }
}

/// The result of [`Trainer::fit`](crate::Trainer::fit). It displays as the closing summary.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's number in the store.
    pub run: i64,
    /// Whether there is a gain.
    pub verdict: Verdict,
    /// The seed's mean reward.
    pub baseline: f64,
    /// The mean reward of what was kept, on the same rows.
    pub trained: f64,
    /// How many rows those are.
    pub rows: usize,
    /// Whether they were held out. If not, they are validation rows, which flatter the winner.
    pub held_out: bool,
    /// The 95% interval of the search's winner's gain on held-out rows, also where that winner was dropped.
    pub interval: Option<(f64, f64)>,
    /// About how many more test rows would settle an inconclusive gain.
    pub rows_to_settle: Option<usize>,
    /// Each reward, before and after.
    pub rewards: Vec<RewardChange>,
    /// The mean tokens of one of the agent's model calls, before and after.
    pub tokens_per_call: (f64, f64),
    /// The proposals that led to what was kept.
    pub changes: Vec<Change>,
    /// What was kept: the value of every slot that was trained.
    pub resources: Resources,
    /// The rollouts that were run.
    pub rollouts: usize,
    /// The calls to the critic.
    pub critic_calls: usize,
    /// What all calls used.
    pub usage: Usage,
    /// How long the run took, since it last started.
    pub seconds: f64,
    /// Anything else that you should know.
    pub notes: Vec<String>,
    /// The version of the search's winner.
    pub(crate) challenger: String,
    pub(crate) file: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) slots: Vec<Arc<Slot>>,
}

/// One reward's mean before and after training, over the rows where it applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RewardChange {
    /// The reward's name.
    pub name: String,
    /// Its weight.
    pub weight: f64,
    /// With the seed.
    pub baseline: Option<f64>,
    /// With what was kept.
    pub trained: Option<f64>,
}

/// A proposal that was adopted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// "rewrite", "small edit", "examples", "value", "merge", "listed", or a kind of your own optimiser's.
    pub kind: String,
    /// The prompts, tools and tunables that it changed.
    pub slots: Vec<String>,
}

impl Outcome {
    /// `trained` less `baseline`.
    pub fn gain(&self) -> f64 {
        self.trained - self.baseline
    }

    /// Writes what was kept to a file for [`load`](crate::load). Entries for other prompts in that file stay.
    ///
    /// After a run with no gain, so do prompts that an earlier run trained from the same seed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(
            path.as_ref(),
            &self.resources,
            &self.slots,
            self.verdict.name(),
            self.verdict != Verdict::NoGain,
        )
    }

    /// A difference of scores: in points of a hundred where scores look like shares.
    pub(crate) fn difference(&self, difference: f64) -> String {
        if self.scores_are_shares() {
            format!("{:+.1}", 100.0 * difference)
        } else {
            format!("{difference:+.3}")
        }
    }

    pub(crate) fn unit(&self) -> &'static str {
        if self.scores_are_shares() { " points" } else { "" }
    }

    fn scores_are_shares(&self) -> bool {
        [self.baseline, self.trained].iter().all(|score| (0.0..=1.0).contains(score))
    }

    pub(super) fn how_to_use(&self) -> String {
        match &self.file {
            Some(file) => format!("The prompts are in {}. To use them, save or copy that file and call `agentl::load` on it.", file.display()),
            None => "To use the prompts, call `outcome.save(\"prompts.toml\")`, then `agentl::load(\"prompts.toml\")`.".into(),
        }
    }

    /// The verdict in a sentence or two.
    pub(crate) fn headline(&self) -> String {
        let rows = match self.rows {
            0 if self.verdict == Verdict::NoGain => "the rows that it ran".into(),
            0 => "different rows".into(),
            rows => counted(rows, if self.held_out { "held-out row" } else { "validation row" }),
        };
        let gain = format!(
            "{:.3} → {:.3} on {rows}, a gain of {}{}",
            self.baseline,
            self.trained,
            self.difference(self.gain()),
            self.unit()
        );
        let interval = self.interval.map(|(low, high)| {
            format!(" (95% interval {} to {})", self.difference(low), self.difference(high))
        });
        let interval = interval.unwrap_or_default();
        let mut headline = match self.verdict {
            Verdict::Improved => format!("Improved: {gain}{interval}."),
            Verdict::Inconclusive => format!("Inconclusive: {gain}{interval}. The winner is kept."),
            Verdict::NoGain => {
                format!("No gain: the seed scores {:.3} on {rows}, and is kept.", self.baseline)
            }
        };
        if let Some(rows) = self.rows_to_settle {
            headline += &format!(" About {} more test rows would settle it.", thousands(rows as u64));
        }
        if !self.held_out {
            headline += " The score was not checked on held-out rows.";
        }
        headline
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline())?;
        let score = |score: Option<f64>| score.map_or("n/a".into(), |score| format!("{score:.3}"));
        for reward in self.rewards.iter().filter(|_| self.rewards.len() > 1 && self.rows > 0) {
            writeln!(
                f,
                "  {} (weight {}): {} → {}",
                reward.name,
                reward.weight,
                score(reward.baseline),
                score(reward.trained)
            )?;
        }
        if !self.changes.is_empty() {
            let changes: Vec<_> = self
                .changes
                .iter()
                .map(|change| format!("{} for {}", change.kind, listed(&change.slots)))
                .collect();
            let runs = changes.chunk_by(|a, b| a == b).map(|run| {
                if run.len() > 1 { format!("{} ({} times)", run[0], run.len()) } else { run[0].clone() }
            });
            writeln!(f, "What won: {}.", runs.collect::<Vec<_>>().join(", then "))?;
            writeln!(f, "Tokens a call: {:.0} → {:.0}.", self.tokens_per_call.0, self.tokens_per_call.1)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let (rollouts, critic_calls) =
            (counted(self.rollouts, "rollout"), counted(self.critic_calls, "critic call"));
        write!(f, "Used {rollouts}, {critic_calls} and {} in {:.1} s.", spending(self.usage), self.seconds)
    }
}

/// Tokens, with their cost if it is known.
pub(crate) fn spending(usage: Usage) -> String {
    let cost = if usage.cost > 0.0 { format!(" ({})", money(usage.cost)) } else { String::new() };
    format!("{} tokens{cost}", thousands(usage.tokens()))
}
