//! Runs candidates on rows: each pair once, within the budget, several at a time.
//!
//! What a caller can see changes only in [`Engine::finish`], in the order in which the caller asks. A search
//! therefore repeats exactly whatever the timing, and resuming one is running it again on its stored results.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Semaphore;

use super::budget::{Budget, out_of_time};
use super::pending::{Ended, Pending, Work};
use super::progress::Progress;
use super::table::Table;
use super::tasks::Tasks;
use super::{Candidate, Row};
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::executor::Executor;
use crate::resource::Resources;
use crate::resource::slot::{Slot, name_clash};
use crate::rollout::{Job, Rollout, why_unscored};
use crate::scope::meter::{Account, Meter};
use crate::scope::recording::Trouble;
use crate::scope::stray::StrayWatch;
use crate::spawned::Spawned;
use crate::store::log::{Place, RunLog};
use crate::store::record::{CandidateRecord, Outline, seeds_hash};
use crate::text::{clip, counted};

/// Rollouts in a row that are lost to an outage before the run stops.
const LONGEST_OUTAGE: usize = 8;
/// Rollouts at a time until one has been scored, so that a broken setup costs few calls.
const OPENING_CONCURRENCY: usize = 4;
/// Rollouts without a single score after which a search gives up.
const OPENING_ROLLOUTS: usize = 10;

pub(crate) struct Settings {
    pub(crate) concurrency: usize,
    pub(crate) timeout: Duration,
    /// Whether to start slowly, and to stop if nothing is scored.
    pub(crate) cautious: bool,
}

pub(crate) struct Engine {
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) tasks: Tasks,
    pub(crate) table: Table,
    pub(crate) log: Arc<RunLog>,
    pub(crate) budget: Budget,
    pub(crate) progress: Progress,
    pub(crate) candidates: Vec<CandidateRecord>,
    /// Every slot that has been read.
    pub(crate) slots: BTreeMap<String, Arc<Slot>>,
    pub(crate) read_by_rewards: BTreeSet<String>,
    /// The prompts whose examples would be sent as chat turns.
    pub(crate) take_examples: BTreeSet<String>,
    scored: usize,
    failed: usize,
    unscored: usize,
    first_failure: Option<String>,
    pub(crate) first_unscored: Option<String>,
    settings: Settings,
    meter: Arc<Meter>,
    places: Arc<Semaphore>,
    strays: StrayWatch,
    /// Rollouts lost to an outage. They are stored only if it passes, so that resuming runs them again.
    outage: Vec<(Place, Rollout)>,
    /// Cleared when a rollout that was run again scores differently, which shows that something has changed.
    trusts_store: bool,
}

impl Engine {
    pub(crate) fn new(
        executor: Arc<dyn Executor>,
        tasks: Tasks,
        log: RunLog,
        budget: Budget,
        meter: Meter,
        progress: Progress,
        settings: Settings,
    ) -> Self {
        let places = if settings.cautious {
            settings.concurrency.min(OPENING_CONCURRENCY)
        } else {
            settings.concurrency
        };
        Self {
            executor,
            table: Table::new(tasks.len()),
            tasks,
            trusts_store: log.resumed,
            log: log.into(),
            budget,
            progress,
            candidates: Vec::new(),
            slots: BTreeMap::new(),
            read_by_rewards: BTreeSet::new(),
            take_examples: BTreeSet::new(),
            scored: 0,
            failed: 0,
            unscored: 0,
            first_failure: None,
            first_unscored: None,
            settings,
            meter: meter.into(),
            places: Semaphore::new(places).into(),
            strays: StrayWatch::start(),
            outage: Vec::new(),
        }
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.settings.concurrency
    }

    pub(crate) fn add(
        &mut self,
        resources: Resources,
        parent: Option<Candidate>,
        kind: &str,
        critique: &str,
    ) -> Result<Candidate> {
        let parent = parent.map(|parent| self.candidates[parent.0].version.clone());
        let (version, born) = (resources.version(), self.budget.started);
        let record = CandidateRecord {
            version,
            parent,
            kind: kind.into(),
            critique: critique.into(),
            resources,
            born,
        };
        self.log.candidate(&record)?;
        self.candidates.push(record);
        Ok(Candidate(self.candidates.len() - 1))
    }

    pub(crate) fn account(&self, job: u64) -> Account {
        Account { meter: self.meter.clone(), journal: self.log.clone(), job }
    }

    pub(crate) fn place(&self, candidate: Candidate, row: Row) -> Place {
        let (task, held_out) = (self.tasks.key(row), row.0 >= self.tasks.searched().len());
        Place { key: digest(&(&self.candidates[candidate.0].version, task, held_out)), task, held_out }
    }

    pub(crate) fn start(&mut self, candidate: Candidate, row: Row) -> Result<Pending> {
        if self.table.cell(candidate, row).is_some() {
            return Ok(Pending { candidate, row, work: Work::Known });
        }
        self.budget.admit()?;
        let place = self.place(candidate, row);
        let stored = if self.trusts_store { self.log.outline(place.key)? } else { None };
        // A search must see its old outages again, or it would take another path. Other rows get a second chance.
        let stored = stored.filter(|old| old.trouble.is_none() || self.settings.cautious && !place.held_out);
        let work = match stored {
            Some(outline) if self.has_seeds_of(&outline) => Work::Stored(outline.into()),
            stored => Work::Running {
                task: self.spawn(candidate, row, place),
                stored_reward: stored.map(|old| old.final_reward),
            },
        };
        Ok(Pending { candidate, row, work })
    }

    /// Slots are learnt by running the agent, so a resumed run's first rollouts run again, on recorded calls.
    fn has_seeds_of(&self, outline: &Outline) -> bool {
        (self.scored > 0 || !self.executor.replays_calls())
            && seeds_hash(outline.slots().filter_map(|name| self.slots.get(name))) == outline.seeds
    }

    fn spawn(&self, candidate: Candidate, row: Row, place: Place) -> Spawned<Result<(Rollout, Outline)>> {
        let CandidateRecord { resources, version, .. } = self.candidates[candidate.0].clone();
        // Rewards see trained values only of the slots that the user named for training.
        let named = self
            .executor
            .agent()
            .prompts()
            .iter()
            .filter_map(|name| Some((name, resources.get(name)?.clone())));
        let reward_resources =
            named.fold(self.candidates[0].resources.clone(), |seen, (name, value)| seen.with(name, value));
        let (id, task) = (format!("{}-{:016x}", self.log.id, place.key), self.tasks.value(row));
        // Named by the candidate and the input alone, so that a corrected label costs no new call.
        let account = Some(self.account(digest(&(&version, self.tasks.input_key(row), place.held_out))));
        let job =
            Job { id, task, resources, version, reward_resources, timeout: self.settings.timeout, account };
        let (executor, log, places) = (self.executor.clone(), self.log.clone(), self.places.clone());
        Spawned::new(async move {
            let turn = places.acquire().await;
            let rollout = executor.run(job).await?;
            drop(turn);
            let outline = Outline::of(&rollout);
            if rollout.trouble.is_none() {
                log.rollout(place, &rollout, &outline)?;
            }
            Ok((rollout, outline))
        })
    }

    /// Awaits `work`, but not past the time limit.
    pub(crate) fn in_time<T, F: Future<Output = Result<T>>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let deadline = self.budget.deadline();
        async move {
            match deadline {
                Some(deadline) => {
                    tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_| Err(out_of_time()))
                }
                None => work.await,
            }
        }
    }

    pub(crate) async fn finish(&mut self, pending: Pending) -> Result<()> {
        let ended = self.in_time(pending.end()).await?;
        self.take_in(ended)
    }

    /// Runs these pairs in any order. If the budget runs out, those that were started still count.
    pub(crate) async fn run(&mut self, pairs: impl IntoIterator<Item = (Candidate, Row)>) -> Result<()> {
        let (mut pairs, mut running, mut result) = (pairs.into_iter(), FuturesUnordered::new(), Ok(()));
        // Rollouts that stand ready take a free place without waiting for this loop.
        let ready = if self.settings.cautious { 0 } else { self.settings.concurrency / 2 };
        loop {
            while result.is_ok()
                && running.len() < self.settings.concurrency + ready
                && let Some((candidate, row)) = pairs.next()
            {
                match self.start(candidate, row) {
                    Ok(pending) => running.push(pending.end()),
                    Err(error) => result = Err(error),
                }
            }
            match self
                .in_time(async { running.next().await.transpose() })
                .await?
                .map(|ended| self.take_in(ended))
            {
                Some(Err(spent @ Error::BudgetSpent(_))) => result = Err(spent),
                Some(taken) => taken?,
                None => return result,
            }
        }
    }

    fn take_in(&mut self, ended: Ended) -> Result<()> {
        let Ended { candidate, row, outline: Some(outline), rollout, differs_from_stored } = ended else {
            return Ok(());
        };
        self.trusts_store &= !differs_from_stored;
        self.budget.rollout_usage += outline.usage;
        if let Some(complaint) = self.strays.complaint() {
            return Err(Error::Setup(complaint));
        }
        if let Some(error) = outline.trouble.as_ref().and_then(Trouble::ends_run) {
            return Err(error);
        }
        if let Some(rollout) = rollout {
            self.learn_slots(&rollout)?;
            self.watch_for_outage(self.place(candidate, row), rollout)?;
        }
        self.take_examples.extend(outline.take_examples.iter().cloned());
        self.read_by_rewards.extend(outline.read_by_rewards.iter().cloned());
        self.table.insert(candidate, row, &outline);
        self.budget.finished += 1;
        self.progress.advance(self.budget.finished);
        if outline.final_reward.is_none() {
            self.unscored += 1;
            self.first_unscored
                .get_or_insert_with(|| why_unscored(outline.trouble.as_ref(), &outline.rewards));
        } else if let Some(error) = outline.error {
            self.failed += 1;
            self.first_failure.get_or_insert(error);
        } else {
            self.scored += 1;
            if self.scored == 1 && self.settings.cautious {
                self.places.add_permits(self.settings.concurrency.saturating_sub(OPENING_CONCURRENCY));
            }
        }
        if self.settings.cautious && self.budget.finished >= OPENING_ROLLOUTS {
            self.require_a_score()
        } else {
            Ok(())
        }
    }

    pub(crate) fn require_a_score(&self) -> Result<()> {
        if self.scored > 0 {
            return Ok(());
        }
        let cause =
            self.first_failure.as_deref().or(self.first_unscored.as_deref()).unwrap_or("none was run");
        let message = format!("none of the first {} rollouts got a score: {cause}", self.budget.finished);
        Err(if self.outage.is_empty() { Error::Setup(message) } else { Error::Stopped(message) })
    }

    /// A test that ends in an outage is worth resuming, since its last rows are missing.
    pub(crate) fn require_no_outage(&self) -> Result<()> {
        match self.outage.last().and_then(|(_, lost)| lost.trouble.as_ref()).filter(|_| self.outage.len() > 2)
        {
            Some(trouble) => Err(provider_is_down(trouble)),
            None => Ok(()),
        }
    }

    /// Sentences about rollouts that failed or went unscored.
    pub(crate) fn problems(&self) -> Vec<String> {
        let kinds = [
            (self.failed, "failed", &self.first_failure),
            (self.unscored, "went unscored", &self.first_unscored),
        ];
        let sentence = |(count, what, first): (usize, &str, &Option<String>)| {
            Some(format!("{} {what}; the first: {}.", counted(count, "rollout"), clip(first.as_ref()?, 300)))
        };
        kinds.into_iter().filter_map(sentence).collect()
    }

    fn learn_slots(&mut self, rollout: &Rollout) -> Result<()> {
        for slot in rollout.reads.slots() {
            match self.slots.get(&slot.name) {
                Some(known) if known.is_same(slot) => {}
                Some(known) => return Err(Error::Setup(name_clash(known, slot))),
                None => {
                    self.slots.insert(slot.name.clone(), slot.clone());
                    self.log.slots(&self.all_slots())?;
                }
            }
        }
        Ok(())
    }

    fn watch_for_outage(&mut self, place: Place, rollout: Rollout) -> Result<()> {
        let Some(trouble) = rollout.trouble.clone() else { return self.store_lost_rollouts() };
        self.outage.push((place, rollout));
        match self.outage.len() < LONGEST_OUTAGE {
            true => Ok(()),
            false => Err(provider_is_down(&trouble)),
        }
    }

    pub(crate) fn store_lost_rollouts(&mut self) -> Result<()> {
        self.outage
            .drain(..)
            .try_for_each(|(place, rollout)| self.log.rollout(place, &rollout, &Outline::of(&rollout)))
    }

    pub(crate) fn all_slots(&self) -> Vec<Arc<Slot>> {
        self.slots.values().cloned().collect()
    }

    pub(crate) fn outline(&self, candidate: Candidate, row: Row) -> Result<Option<Outline>> {
        self.log.outline(self.place(candidate, row).key)
    }

    /// A finished rollout, from the store.
    pub(crate) fn rollout(&self, candidate: Candidate, row: Row) -> Result<Option<Rollout>> {
        let key = self.place(candidate, row).key;
        if self.table.cell(candidate, row).is_none() {
            return Ok(None);
        }
        match self.outage.iter().find(|(place, _)| place.key == key) {
            Some((_, lost)) => Ok(Some(lost.clone())),
            None => self.log.store.rollout(
                self.log.id,
                key,
                &self.candidates[candidate.0].resources,
                &self.all_slots(),
            ),
        }
    }
}

fn provider_is_down(trouble: &Trouble) -> Error {
    Error::Stopped(format!("the provider is down: {}", trouble.message()))
}
