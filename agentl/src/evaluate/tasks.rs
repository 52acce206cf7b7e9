//! The rows of a run: checked before any call, named by their contents, and divided.

use std::collections::{HashMap, HashSet};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::Value;

use super::Row;
use crate::dataset::split::Split;
use crate::dataset::{Dataset, decode};
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::rollout::erased::Agent;
use crate::text::counted;

#[derive(Default)]
pub(crate) struct Tasks {
    sources: Vec<Dataset>,
    entries: Vec<Entry>,
    pub(crate) train: Vec<Row>,
    pub(crate) val: Vec<Row>,
    /// These come last among the rows.
    pub(crate) test: Vec<Row>,
    /// The mean size of an input, in bytes.
    pub(crate) input_size: usize,
    /// What the user should know about the data.
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Copy)]
struct Entry {
    source: usize,
    index: usize,
    /// The hash of the whole row.
    key: u64,
    /// The hash of what the agent sees of it.
    input: u64,
}

impl Tasks {
    /// Every row in order, repeats included, as validation rows.
    pub(crate) fn all(agent: &dyn Agent, data: Dataset) -> Result<Self> {
        let mut tasks = Self::default();
        tasks.entries = tasks.read(agent, data)?;
        tasks.check_fields(agent)?;
        let mut repeats = HashMap::<u64, u32>::new();
        for entry in &mut tasks.entries {
            let repeat = *repeats.entry(entry.input).and_modify(|count| *count += 1).or_default();
            if repeat > 0 {
                (entry.key, entry.input) = (digest(&(entry.key, repeat)), digest(&(entry.input, repeat)));
            }
        }
        tasks.val = (0..tasks.entries.len()).map(Row).collect();
        Ok(tasks)
    }

    /// The distinct rows, each side in a seeded order.
    pub(crate) fn split(agent: &dyn Agent, split: &Split, seed: u64) -> Result<Self> {
        let mut tasks = Self::default();
        let rows = tasks.read(agent, split.rows.clone())?;
        let mut sides = match &split.val {
            Some(val) => [rows, tasks.read(agent, val.clone())?, Vec::new()],
            None => {
                let inputs: Vec<_> = rows.iter().map(|entry| entry.input).collect();
                split.carve(&inputs, seed)?.map(|side| side.into_iter().map(|index| rows[index]).collect())
            }
        };
        if let Some(test) = &split.test {
            sides[2] = tasks.read(agent, test.clone())?;
        }
        tasks.check_fields(agent)?;

        let (mut rng, mut repeats) = (StdRng::seed_from_u64(seed), 0);
        for side in &mut sides {
            repeats += side.len();
            // Ordered by input first, so that a corrected label leaves the order, and so the search, as it was.
            side.sort_by_key(|entry| (entry.input, entry.key));
            side.dedup_by_key(|entry| entry.key);
            side.shuffle(&mut rng);
            repeats -= side.len();
        }
        let [train, val, test] = sides;
        let searched: HashSet<_> = train.iter().chain(&val).map(|entry| entry.input).collect();
        let (leaked, test): (Vec<_>, Vec<_>) =
            test.into_iter().partition(|entry| searched.contains(&entry.input));
        if repeats > 0 {
            tasks.notes.push(format!("The data repeats {}; each counts once.", counted(repeats, "row")));
        }
        if let Some(first) = leaked.first() {
            tasks.notes.push(format!(
                "{} also in the training or validation rows, and left out of the test (such as {}).",
                counted(leaked.len(), "test row") + if leaked.len() == 1 { " is" } else { " are" },
                tasks.sources[first.source].place(first.index)
            ));
        }
        // Training and validation rows are numbered in turn, so that any first few hold both.
        let in_turn =
            (0..train.len().max(val.len())).flat_map(|index| [train.get(index), val.get(index)]).flatten();
        let mut rows_by_key = HashMap::new();
        for entry in in_turn.chain(&test) {
            rows_by_key.entry(entry.key).or_insert_with(|| {
                tasks.entries.push(*entry);
                Row(tasks.entries.len() - 1)
            });
        }
        [tasks.train, tasks.val, tasks.test] =
            [train, val, test].map(|side| side.iter().map(|entry| rows_by_key[&entry.key]).collect());
        Ok(tasks)
    }

    fn read(&mut self, agent: &dyn Agent, data: Dataset) -> Result<Vec<Entry>> {
        if data.is_empty() {
            return Err(Error::Setup("the data set has no rows".into()));
        }
        let (source, mut input_bytes) = (self.sources.len(), 0);
        let entry = |(index, mut row): (usize, Value)| {
            let mut input =
                agent.task(&row).map_err(|problem| Error::data(data.place(index), problem))?.input;
            input.sort_all_objects();
            row.sort_all_objects();
            let input = input.to_string();
            input_bytes += input.len();
            Ok(Entry { source, index, key: digest(&row), input: digest(&input) })
        };
        let entries = data.rows().enumerate().map(entry).collect::<Result<_>>()?;
        self.input_size = input_bytes / data.len();
        self.sources.push(data);
        Ok(entries)
    }

    /// A field that no row has is a misspelling, which would silently switch a reward off.
    fn check_fields(&self, agent: &dyn Agent) -> Result<()> {
        let occurs = |name: &str| {
            self.sources.iter().flat_map(Dataset::rows).any(|row| decode::field(&row, name).is_some())
        };
        let Some(absent) = agent.fields().iter().find(|field| field.needed && !occurs(&field.name)) else {
            return Ok(());
        };
        let (data, name) = (&self.sources[0], &absent.name);
        let problem = format!(
            "a reward reads the field `{name}`, which no row has; this row has {}",
            decode::field_names(&data.row(0))
        );
        Err(Error::data(data.place(0), problem))
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The training and validation rows together.
    pub(crate) fn searched(&self) -> impl ExactSizeIterator<Item = Row> + use<> {
        (0..self.test.first().map_or(self.len(), |first| first.0)).map(Row)
    }

    pub(crate) fn value(&self, row: Row) -> Value {
        let Entry { source, index, .. } = self.entries[row.0];
        self.sources[source].row(index)
    }

    pub(crate) fn key(&self, row: Row) -> u64 {
        self.entries[row.0].key
    }

    pub(crate) fn input_key(&self, row: Row) -> u64 {
        self.entries[row.0].input
    }

    /// A name for all the rows and their order.
    pub(crate) fn identity(&self) -> u64 {
        digest(&self.entries.iter().map(|entry| entry.key).collect::<Vec<_>>())
    }
}
