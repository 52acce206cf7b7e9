//! Scores an agent on a data set.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::outcome::spending;
use super::{Trainer, session};
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::evaluate::Candidate;
use crate::evaluate::engine::Engine;
use crate::evaluate::statistics::mean;
use crate::evaluate::tasks::Tasks;
use crate::executor::Executor;
use crate::message::Usage;
use crate::resource::Resources;
use crate::resource::slot::Slot;
use crate::rollout::Rollout;
use crate::store::Store;
use crate::store::record::RunKind;
use crate::text::counted;

/// The result of [`Trainer::evaluate`].
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The run's number in the store.
    pub run: i64,
    /// The mean reward of the rows that were scored, failures included.
    pub score: f64,
    /// Each row's reward, in the order of the data; `None` where it is unscored.
    #[serde(skip)]
    pub scores: Vec<Option<f64>>,
    /// Each reward's mean, over the rows where it applied.
    pub rewards: Vec<(String, Option<f64>)>,
    /// The number of rows.
    pub rows: usize,
    /// The rows on which the agent failed.
    pub failed: usize,
    /// The rows with no score.
    pub unscored: usize,
    /// What all calls used.
    pub usage: Usage,
    /// Anything else that you should know.
    pub notes: Vec<String>,
    #[serde(skip)]
    failures: Vec<usize>,
    #[serde(skip)]
    stored: Stored,
}

/// Traces stay on disk until they are asked for, so that memory does not grow with them.
#[derive(Clone)]
struct Stored {
    store: Store,
    keys: Vec<u64>,
    resources: Resources,
    slots: Vec<Arc<Slot>>,
}

impl Evaluation {
    /// Scores failures no higher than anything in `other`, so that crashing never beats a negative reward.
    pub(crate) fn share_floor_with(&mut self, other: &Self) {
        let floor =
            self.scores.iter().chain(&other.scores).flatten().fold(0.0, |floor, &score| score.min(floor));
        self.failures.iter().for_each(|&row| self.scores[row] = Some(floor));
        self.score = mean(self.scores.iter().copied().flatten()).unwrap_or(self.score);
    }

    /// The rollouts, in the order of the data.
    pub fn rollouts(&self) -> impl Iterator<Item = Result<Rollout>> + '_ {
        let Stored { store, keys, resources, slots } = &self.stored;
        keys.iter().filter_map(|&key| store.rollout(self.run, key, resources, slots).transpose())
    }
}

impl Trainer {
    pub(crate) async fn evaluate_on(&self, executor: Arc<dyn Executor>, data: Dataset) -> Result<Evaluation> {
        let tasks = Tasks::all(executor.agent(), data)?;
        let rows = tasks.len();
        let mut engine = self.begin(RunKind::Evaluate, executor, tasks, rows)?;
        let result = self.unless_interrupted(evaluate(&mut engine)).await;
        let evaluation = session::end(&engine, result)?;
        if self.summarises {
            engine.progress.say(&evaluation);
        }
        Ok(evaluation)
    }
}

async fn evaluate(engine: &mut Engine) -> Result<Evaluation> {
    const ONLY: Candidate = Candidate::SEED;
    let rows = engine.tasks.val.clone();
    // A mean over the first rows only would pass for the whole set's.
    engine.run(rows.iter().map(|&row| (ONLY, row)).collect::<Vec<_>>()).await.map_err(
        |error| match error {
            Error::BudgetSpent(cause) => {
                Error::Stopped(format!("{cause}, after {} of {} rows", engine.budget.finished, rows.len()))
            }
            other => other,
        },
    )?;
    engine.store_lost_rollouts()?;
    let scores: Vec<_> = rows.iter().map(|&row| engine.table.score(ONLY, row)).collect();
    let no_score = || {
        Error::Setup(format!("no row got a score: {}", engine.first_unscored.as_deref().unwrap_or_default()))
    };
    let failures: Vec<_> =
        (0..rows.len()).filter(|&at| engine.table.failures(ONLY, &rows[at..=at]) > 0).collect();
    Ok(Evaluation {
        run: engine.log.id,
        score: mean(scores.iter().copied().flatten()).ok_or_else(no_score)?,
        rewards: engine
            .table
            .breakdown(ONLY, &rows)
            .into_iter()
            .map(|(name, _, mean)| (name.into(), mean))
            .collect(),
        rows: rows.len(),
        failed: failures.len(),
        failures,
        unscored: scores.iter().filter(|score| score.is_none()).count(),
        scores,
        usage: engine.budget.usage(),
        notes: engine.problems(),
        stored: Stored {
            store: engine.log.store.clone(),
            keys: rows.iter().map(|&row| engine.place(ONLY, row).key).collect(),
            resources: engine.candidates[ONLY.0].resources.clone(),
            slots: engine.all_slots(),
        },
    })
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Scored {:.3} on {}, with {}.",
            self.score,
            counted(self.rows - self.unscored, "row"),
            spending(self.usage)
        )?;
        for (name, mean) in self.rewards.iter().filter(|_| self.rewards.len() > 1) {
            write!(f, "\n  {name}: {}", mean.map_or("n/a".into(), |mean| format!("{mean:.3}")))?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl fmt::Debug for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
