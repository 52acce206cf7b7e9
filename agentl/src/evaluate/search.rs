//! What an optimiser works with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::consult::Rejection;
use super::engine::Engine;
use super::statistics::Comparison;
use super::{Candidate, Row};
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::resource::slot::Slot;
use crate::resource::{PromptTemplate, Resources, file};
use crate::rollout::Rollout;
use crate::rollout::erased::Task;
use crate::text::listed;

pub(crate) const REPEAT: &str = "it repeated a candidate that was already tried";
/// With no test, the rows on which the winner and the seed are both run for the summary.
pub(crate) const MOST_PAIRED_ROWS: usize = 100;
pub(crate) const PROMPT_FILE: &str = "prompts.toml";

/// A search in progress, as an [`Optimizer`](crate::Optimizer) sees it.
///
/// It runs each candidate on each row at most once, keeps to the budget, and never gives out a test row.
pub struct Search {
    pub(crate) engine: Engine,
    pub(crate) rng: StdRng,
    pub(crate) critic: Llm,
    pub(crate) critic_calls: usize,
    pub(super) max_critic_calls: usize,
    pub(super) critic_has_answered: bool,
    /// For each candidate, the rows that went into writing it or its ancestors.
    seen: Vec<BTreeSet<Row>>,
    pub(crate) leader: Candidate,
    /// Why proposals came to nothing, and how often.
    pub(crate) rejections: BTreeMap<Rejection, usize>,
    /// What the user should know about how the search ended.
    pub(crate) notes: Vec<String>,
}

/// New values, to be laid over a parent's.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub(crate) changes: Resources,
    kind: String,
    critique: String,
    seen: Vec<Row>,
}

impl Proposal {
    /// `kind` is a word or two for summaries and reports, such as "rewrite".
    pub fn new(kind: &str, changes: Resources) -> Self {
        Self { changes, kind: kind.into(), critique: String::new(), seen: Vec::new() }
    }

    /// Gives the reasons for it, which the report shows.
    pub fn critique(self, critique: impl Into<String>) -> Self {
        Self { critique: critique.into(), ..self }
    }

    /// Names the rows that went into writing it. It may hold their answers, so it is never scored on them.
    pub fn written_from(self, rows: impl IntoIterator<Item = Row>) -> Self {
        Self { seen: rows.into_iter().collect(), ..self }
    }
}

impl Search {
    pub(crate) fn new(engine: Engine, critic: Llm, max_critic_calls: usize, seed: u64) -> Self {
        Self {
            engine,
            rng: StdRng::seed_from_u64(seed),
            critic,
            critic_calls: 0,
            max_critic_calls,
            critic_has_answered: false,
            seen: vec![BTreeSet::new()],
            leader: Candidate::SEED,
            rejections: BTreeMap::new(),
            notes: Vec::new(),
        }
    }

    /// The rows to learn from, in a seeded order.
    pub fn train_rows(&self) -> Vec<Row> {
        self.engine.tasks.train.clone()
    }

    /// The rows to choose on, in a seeded order.
    pub fn val_rows(&self) -> Vec<Row> {
        self.engine.tasks.val.clone()
    }

    /// The rollouts that the search may still start.
    pub fn remaining(&self) -> usize {
        self.engine.budget.remaining()
    }

    /// The slots that may be trained. They are learnt from rollouts, so run the seed first.
    pub fn slots(&self) -> Vec<Arc<Slot>> {
        let named = self.engine.executor.agent().prompts();
        let is_trained =
            |slot: &&Arc<Slot>| slot.is_trained(named, self.engine.read_by_rewards.contains(&slot.name));
        self.engine.slots.values().filter(is_trained).cloned().collect()
    }

    /// A candidate's values.
    pub fn resources(&self, candidate: Candidate) -> &Resources {
        &self.engine.candidates[candidate.0].resources
    }

    /// Adds a child of `parent`. It is `None` if the proposal repeats a candidate or breaks a placeholder.
    pub fn propose(&mut self, parent: Candidate, proposal: Proposal) -> Result<Option<Candidate>> {
        match self.combine(parent, &proposal.changes) {
            Ok(resources) => {
                self.seen.push(self.seen[parent.0].iter().copied().chain(proposal.seen).collect());
                self.engine.add(resources, Some(parent), &proposal.kind, &proposal.critique).map(Some)
            }
            Err(problem) => {
                *self.rejections.entry(Rejection::Unusable(problem)).or_default() += 1;
                Ok(None)
            }
        }
    }

    /// A parent's values with these changes, if they are valid and new.
    pub(crate) fn combine(&self, parent: Candidate, changes: &Resources) -> Result<Resources, String> {
        let (slots, mut resources) = (self.slots(), self.resources(parent).clone());
        for (name, value) in changes.iter() {
            let unknown = || {
                format!(
                    "`{name}` is not trained here; the agent trains {}",
                    listed(slots.iter().map(|slot| slot.name()))
                )
            };
            let slot = slots.iter().find(|slot| slot.name == name).ok_or_else(unknown)?;
            slot.check(value)?;
            // A value that is back at its seed must give the same version as one that never left.
            let is_seed = *value == *slot.seed && self.resources(Candidate::SEED).get(name).is_none();
            resources =
                if is_seed { resources.without(name) } else { resources.with(name, value.clone().into()) };
        }
        match self.engine.candidates.iter().any(|known| known.resources == resources) {
            true => Err(REPEAT.into()),
            false => Ok(resources),
        }
    }

    /// Runs each candidate on each row, where it has not run yet.
    pub async fn run(&mut self, candidates: &[Candidate], rows: &[Row]) -> Result<()> {
        let pairs = candidates.iter().flat_map(|&candidate| rows.iter().map(move |&row| (candidate, row)));
        self.run_pairs(pairs.collect()).await
    }

    pub(crate) async fn run_pairs(&mut self, mut pairs: Vec<(Candidate, Row)>) -> Result<()> {
        let mut distinct = BTreeSet::new();
        pairs.retain(|&(candidate, row)| !self.has_seen(candidate, row) && distinct.insert((candidate, row)));
        self.engine.run(pairs).await?;
        self.require_slots()
    }

    /// Runs a field on the rows, and lets the best lead. If the budget runs out, those that finished compete.
    pub(crate) async fn choose(&mut self, field: &[Candidate], rows: &[Row]) -> Result<()> {
        let ran = self.run(field, rows).await;
        let is_done = |candidate, row| {
            self.has_seen(candidate, row) || self.engine.table.cell(candidate, row).is_some()
        };
        let mut finished = field.to_vec();
        finished
            .retain(|&candidate| candidate == field[0] || rows.iter().all(|&row| is_done(candidate, row)));
        self.lead(self.rank(&finished, rows)[0])?;
        ran
    }

    /// A candidate's score on a row, if it has run there and was scored. A failure scores the run's lowest, or 0.
    pub fn score(&self, candidate: Candidate, row: Row) -> Option<f64> {
        self.engine.table.score(candidate, row)
    }

    /// A candidate's rollout on a row, if it has run there.
    pub fn rollout(&self, candidate: Candidate, row: Row) -> Result<Option<Rollout>> {
        self.engine.rollout(candidate, row)
    }

    /// Two candidates on those of the rows where both have a score.
    pub fn compare(&self, before: Candidate, after: Candidate, rows: &[Row]) -> Option<Comparison> {
        let pairs: Vec<_> =
            rows.iter().filter_map(|&row| self.score(before, row).zip(self.score(after, row))).collect();
        Comparison::of(&pairs)
    }

    /// The candidates from best to worst, each by its gain over the first. Ties go to fewer failures, then to the shorter.
    pub fn rank(&self, candidates: &[Candidate], rows: &[Row]) -> Vec<Candidate> {
        let standing = |&candidate: &Candidate| {
            let gain =
                self.compare(candidates[0], candidate, rows).map_or(f64::NEG_INFINITY, |pair| pair.gain());
            // At single precision, gains that differ only by rounding are equal.
            (gain as f32, (self.engine.table.failures(candidate, rows), self.size(candidate)), candidate)
        };
        let mut standings: Vec<_> = candidates.iter().map(standing).collect();
        standings.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        standings.into_iter().map(|(.., candidate)| candidate).collect()
    }

    /// Names the best candidate so far. It is the winner if the search ends here, for whatever reason.
    pub fn lead(&mut self, candidate: Candidate) -> Result<()> {
        if std::mem::replace(&mut self.leader, candidate) == candidate {
            return Ok(());
        }
        let record = &self.engine.candidates[candidate.0];
        self.engine.progress.say(format!("Best so far: candidate {} ({})", candidate.0, record.kind));
        self.keep(candidate, "unchecked")
    }

    /// Stores a candidate as the run's result, and writes its values beside the run.
    pub(crate) fn keep(&self, candidate: Candidate, verdict: &str) -> Result<()> {
        let Engine { log, candidates, .. } = &self.engine;
        log.leader(&candidates[candidate.0].version)?;
        let save = |path: std::path::PathBuf| {
            file::save(&path, self.resources(candidate), &self.saved_slots(), verdict, true)
        };
        log.file(PROMPT_FILE).map_or(Ok(()), save)
    }

    /// The slots that were trained, and those that were given other values to begin with.
    pub(crate) fn saved_slots(&self) -> Vec<Arc<Slot>> {
        let is_set = |name: &str| {
            self.engine.candidates.iter().any(|candidate| candidate.resources.get(name).is_some())
        };
        let trained = self.slots();
        let is_saved =
            |slot: &Arc<Slot>| trained.iter().any(|trained| trained.name == slot.name) || is_set(&slot.name);
        self.engine.all_slots().into_iter().filter(is_saved).collect()
    }

    pub(crate) fn require_slots(&self) -> Result<()> {
        self.engine.require_a_score()?;
        if !self.slots().is_empty() {
            return Ok(());
        }
        let read = listed(self.engine.slots.keys());
        Err(Error::Setup(format!(
            "there is nothing to train: no rollout read a trainable prompt, tool or tunable (read, but frozen, fixed, \
             read by a reward or left out of `prompts(..)`: {read}). Call an `#[optimizable_prompt]` function in the \
             agent; on another thread, carry `agentl::Scope::current()` there"
        )))
    }

    /// The trainable prompts and tool descriptions.
    pub(crate) fn text_slots(&self) -> Vec<Arc<Slot>> {
        self.slots().into_iter().filter(|slot| slot.seed.as_prompt().is_some()).collect()
    }

    /// The trainable prompts whose examples reach the model as chat turns.
    pub(crate) fn example_slots(&self) -> Vec<Arc<Slot>> {
        self.slots().into_iter().filter(|slot| self.engine.take_examples.contains(&slot.name)).collect()
    }

    pub(crate) fn template<'a>(&'a self, candidate: Candidate, slot: &'a Slot) -> &'a PromptTemplate {
        slot.value_in(self.resources(candidate)).as_prompt().expect("the slot is a prompt")
    }

    pub(crate) fn seen(&self, candidate: Candidate) -> &BTreeSet<Row> {
        &self.seen[candidate.0]
    }

    pub(crate) fn has_seen(&self, candidate: Candidate, row: Row) -> bool {
        self.seen(candidate).contains(&row)
    }

    /// The training and validation rows together.
    pub(crate) fn rows(&self) -> Vec<Row> {
        self.engine.tasks.searched().collect()
    }

    pub(crate) fn candidates(&self) -> impl DoubleEndedIterator<Item = Candidate> + use<> {
        (0..self.engine.candidates.len()).map(Candidate)
    }

    pub(crate) fn parent(&self, candidate: Candidate) -> Option<Candidate> {
        let parent = self.engine.candidates[candidate.0].parent.as_ref()?;
        self.engine.candidates.iter().position(|record| record.version == *parent).map(Candidate)
    }

    /// A candidate, its parent, and so on back to the seed.
    pub(crate) fn lineage(&self, candidate: Candidate) -> Vec<Candidate> {
        std::iter::successors(Some(candidate), |&child| self.parent(child)).collect()
    }

    /// The bytes that a candidate's prompts add to requests.
    pub(crate) fn size(&self, candidate: Candidate) -> usize {
        self.engine.slots.values().map(|slot| slot.value_in(self.resources(candidate)).size()).sum()
    }

    pub(crate) fn task(&self, row: Row) -> Task {
        self.engine.executor.agent().task(&self.engine.tasks.value(row)).expect("every row was checked")
    }
}

impl std::fmt::Debug for Search {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Search")
            .field("leader", &self.leader)
            .field("remaining", &self.remaining())
            .finish_non_exhaustive()
    }
}
