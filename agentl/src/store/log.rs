//! Writes one run, and reads back what a resumed run has already paid for.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::{OptionalExtension, params};
use serde::Serialize;

use super::record::{CandidateRecord, Detail, Outline, RunKind, Status};
use super::{Store, json_at, to_json};
use crate::error::Result;
use crate::message::{Reply, Usage};
use crate::resource::slot::Slot;
use crate::rollout::Rollout;
use crate::scope::meter::{Journal, Meter};

/// How many of an agent's latest runs a resumed one looks through.
const RUNS_SEARCHED: i64 = 20;

pub(crate) struct NewRun<'a> {
    pub(crate) kind: RunKind,
    pub(crate) agent: &'a str,
    pub(crate) identity: u64,
    pub(crate) settings: serde_json::Value,
    pub(crate) resume: bool,
}

pub(crate) struct RunLog {
    pub(crate) store: Store,
    pub(crate) id: i64,
    pub(crate) resumed: bool,
    /// The runs whose calls may be replayed.
    pub(crate) sources: Vec<i64>,
    _lock: Option<File>,
}

/// Where a rollout belongs in its run.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) key: u64,
    pub(crate) task: u64,
    pub(crate) held_out: bool,
}

impl Store {
    /// Starts a run. Resuming continues the latest with the same identity, or else starts one that may replay
    /// the calls of this agent's other runs.
    pub(crate) fn begin(&self, run: NewRun) -> Result<RunLog> {
        let (kind, identity) = (to_json(&run.kind), run.identity.cast_signed());
        let runs: Vec<(i64, bool)> = self.database.with(|db| {
            db.prepare("SELECT id, identity = ? FROM runs WHERE ? AND kind = ? AND agent = ? ORDER BY id DESC LIMIT ?")?
                .query_map(params![identity, run.resume, kind, run.agent, RUNS_SEARCHED], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect()
        })?;
        let earlier = runs.iter().find(|(_, is_same)| *is_same).map(|(id, _)| *id);
        let lock = earlier.map(|id| self.claim(id)).transpose()?;
        let id = self.database.with(|db| {
            db.query_row(
                "INSERT INTO runs (id, kind, agent, identity, settings, status) VALUES (?, ?, ?, ?, ?, ?)
                 ON CONFLICT DO UPDATE SET status = excluded.status, result = NULL
                 RETURNING id",
                params![
                    earlier,
                    kind,
                    run.agent,
                    identity,
                    to_json(&run.settings),
                    to_json(&Status::Running)
                ],
                |row| row.get(0),
            )
        })?;
        let _lock = lock.map_or_else(|| self.claim(id), Ok)?;
        Ok(RunLog {
            store: self.clone(),
            id,
            resumed: earlier.is_some(),
            sources: runs.into_iter().map(|(id, _)| id).collect(),
            _lock,
        })
    }
}

impl RunLog {
    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<()> {
        self.store.database.with(|db| db.prepare_cached(sql)?.execute(values)).map(drop)
    }

    pub(crate) fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.store.run_folder(self.id)?.join(name))
    }

    pub(crate) fn candidate(&self, candidate: &CandidateRecord) -> Result<()> {
        let sql =
            "INSERT INTO candidates VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record";
        self.execute(sql, params![self.id, candidate.version, to_json(candidate)])
    }

    pub(crate) fn slots(&self, slots: &[Arc<Slot>]) -> Result<()> {
        self.execute("UPDATE runs SET slots = ? WHERE id = ?", params![to_json(&slots), self.id])
    }

    pub(crate) fn leader(&self, version: &str) -> Result<()> {
        self.execute("UPDATE runs SET leader = ? WHERE id = ?", params![version, self.id])
    }

    pub(crate) fn end(&self, status: Status, result: &impl Serialize) -> Result<()> {
        self.execute(
            "UPDATE runs SET status = ?, result = ? WHERE id = ?",
            params![to_json(&status), to_json(result), self.id],
        )
    }

    pub(crate) fn rollout(&self, place: Place, rollout: &Rollout, outline: &Outline) -> Result<()> {
        let [key, task] = [place.key, place.task].map(u64::cast_signed);
        let (outline, detail) = (to_json(outline), to_json(&Detail::of(rollout)));
        self.execute(
            "INSERT INTO rollouts VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
             SET reward = excluded.reward, outline = excluded.outline, detail = excluded.detail",
            params![
                self.id,
                key,
                rollout.resources_version,
                task,
                place.held_out,
                rollout.final_reward,
                outline,
                detail
            ],
        )
    }

    pub(crate) fn outline(&self, key: u64) -> Result<Option<Outline>> {
        self.store.database.with(|db| {
            db.prepare_cached("SELECT outline FROM rollouts WHERE run = ? AND key = ?")?
                .query_row([self.id, key.cast_signed()], |row| json_at(row, 0))
                .optional()
        })
    }
}

impl Journal for RunLog {
    fn recall(&self, key: u64, meter: &Meter) -> Result<Option<Reply>> {
        let reply_in = |run: i64| -> Result<Option<Reply>> {
            let reply = self.store.database.with(|db| {
                db.prepare_cached("SELECT reply FROM calls WHERE run = ? AND key = ?")?
                    .query_row([run, key.cast_signed()], |row| json_at(row, 0))
                    .optional()
            });
            reply.map(Option::flatten)
        };
        if self.resumed
            && let Some(reply) = reply_in(self.id)?
        {
            return Ok(Some(reply));
        }
        let inherited = self.sources.iter().find_map(|&run| reply_in(run).transpose()).transpose()?;
        if let Some(reply) = &inherited {
            meter.add(reply.usage);
            self.record(key, reply.usage, Some(reply))?;
        }
        Ok(inherited)
    }

    fn record(&self, key: u64, usage: Usage, reply: Option<&Reply>) -> Result<()> {
        let [key, requests, input, output] =
            [key, usage.calls, usage.input_tokens, usage.output_tokens].map(u64::cast_signed);
        let sql = "INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.execute(sql, params![self.id, key, requests, input, output, usage.cost, reply.map(to_json)])
    }
}
