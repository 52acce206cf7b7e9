//! Reads stored runs.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::OptionalExtension;

use super::record::{CandidateRecord, Listed, Outline, Run, RunKind, Status};
use super::{Store, json_at};
use crate::error::{Error, Result};
use crate::message::Usage;
use crate::resource::Resources;
use crate::resource::slot::Slot;
use crate::rollout::Rollout;

impl Store {
    /// Every run, oldest first.
    pub(crate) fn runs(&self) -> Result<Vec<Run>> {
        self.runs_where(None)
    }

    pub(crate) fn run(&self, id: i64) -> Result<Run> {
        self.runs_where(Some(id))?
            .pop()
            .ok_or_else(|| Error::Store(format!("there is no run {id}; `agentl list` shows the runs")))
    }

    /// The run with this id, or else the latest training run, of this agent if one is named.
    pub(crate) fn chosen_run(&self, id: Option<i64>, agent: Option<&str>) -> Result<Run> {
        let fits = |run: &Run| run.kind == RunKind::Train && agent.is_none_or(|agent| run.agent == agent);
        match id {
            Some(id) => self.run(id),
            None => self
                .runs()?
                .into_iter()
                .rfind(fits)
                .ok_or_else(|| Error::Store("there is no training run yet; train first".into())),
        }
    }

    fn runs_where(&self, id: Option<i64>) -> Result<Vec<Run>> {
        let sql = "SELECT id, kind, agent, status, started, settings, slots, leader, result FROM runs
                   WHERE ?1 IS NULL OR id = ?1 ORDER BY id";
        let read = |row: &rusqlite::Row| {
            Ok(Run {
                id: row.get(0)?,
                kind: json_at(row, 1)?,
                agent: row.get(2)?,
                status: json_at(row, 3)?,
                started: row.get(4)?,
                settings: json_at(row, 5)?,
                slots: json_at(row, 6)?,
                leader: row.get(7)?,
                result: json_at(row, 8)?,
            })
        };
        let mut runs: Vec<Run> =
            self.database.with(|db| db.prepare(sql)?.query_map([id], read)?.collect())?;
        for run in runs.iter_mut().filter(|run| run.status == Status::Running && self.lock(run.id).is_ok()) {
            run.status = Status::Stopped;
        }
        Ok(runs)
    }

    /// The candidates, in the order in which they were proposed.
    pub(crate) fn candidates(&self, run: i64) -> Result<Vec<CandidateRecord>> {
        let sql = "SELECT record FROM candidates WHERE run = ? ORDER BY rowid";
        self.database.with(|db| db.prepare(sql)?.query_map([run], |row| json_at(row, 0))?.collect())
    }

    /// Each version's rollouts, in the order in which they ended. A failure has the run's lowest reward, or 0.
    pub(crate) fn listing(&self, run: i64) -> Result<HashMap<String, Vec<Listed>>> {
        // The index finds where the run starts, and from there reading in order is quicker.
        let sql = "SELECT version, key, task, held_out, reward, reward IS 0 AND outline ->> 'error' NOT NULL FROM rollouts
                   WHERE rowid >= (SELECT min(rowid) FROM rollouts WHERE run = ?1) AND +run = ?1 ORDER BY rowid";
        let mut listing = HashMap::<_, Vec<_>>::new();
        self.database.with(|db| {
            let mut query = db.prepare(sql)?;
            let mut rows = query.query([run])?;
            while let Some(row) = rows.next()? {
                let [key, task] = [row.get(1)?, row.get(2)?].map(i64::cast_unsigned);
                let listed =
                    Listed { key, task, held_out: row.get(3)?, reward: row.get(4)?, failed: row.get(5)? };
                listing.entry(row.get(0)?).or_default().push(listed);
            }
            Ok(())
        })?;
        let floor = listing.values().flatten().filter_map(|listed| listed.reward).fold(0.0, f64::min);
        listing
            .values_mut()
            .flatten()
            .filter(|listed| listed.failed)
            .for_each(|listed| listed.reward = Some(floor));
        Ok(listing)
    }

    /// A whole rollout, which ran with the resources `given`.
    pub(crate) fn rollout(
        &self,
        run: i64,
        key: u64,
        given: &Resources,
        slots: &[Arc<Slot>],
    ) -> Result<Option<Rollout>> {
        self.database.with(|db| {
            let read = |row: &rusqlite::Row| {
                Ok(json_at::<Outline>(row, 0)?.with(json_at(row, 1)?, row.get(2)?, given, slots))
            };
            db.prepare_cached("SELECT outline, detail, version FROM rollouts WHERE run = ? AND key = ?")?
                .query_row([run, key.cast_signed()], read)
                .optional()
        })
    }

    /// What the run's answered calls have used, over all its starts.
    pub(crate) fn usage(&self, run: i64) -> Result<Usage> {
        let sql = "SELECT total(requests), total(input_tokens), total(output_tokens), total(cost) FROM calls WHERE run = ?";
        self.database.with(|db| {
            db.query_row(sql, [run], |row| {
                let count = |column| row.get::<_, f64>(column).map(|count| count as u64);
                Ok(Usage {
                    calls: count(0)?,
                    input_tokens: count(1)?,
                    output_tokens: count(2)?,
                    cost: row.get(3)?,
                })
            })
        })
    }
}
