//! Divides rows into those to learn from, those to choose on, and those sealed for the verdict.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Dataset, decode};
use crate::digest::digest;
use crate::error::{Error, Result};

/// With fewer distinct rows, holding some out would starve the search and still prove nothing.
const FEWEST_FOR_TEST: usize = 20;
/// With fewer distinct rows, the same ones serve for training and validation.
const FEWEST_FOR_VALIDATION: usize = 10;
const TEST_SHARE: f64 = 0.3;

/// How rows are divided for training. A [`Dataset`] converts into the default split.
///
/// The default is seeded by [`Trainer::seed`](crate::Trainer::seed): 30% of the rows for the test, and the
/// rest in halves for training and validation. Rows with the same input stay on one side.
#[derive(Debug, Clone)]
pub struct Split {
    pub(crate) rows: Dataset,
    pub(crate) val: Option<Dataset>,
    pub(crate) test: Option<Dataset>,
    stratify_by: Option<String>,
    group_by: Option<String>,
}

impl From<Dataset> for Split {
    fn from(rows: Dataset) -> Self {
        Self { rows, val: None, test: None, stratify_by: None, group_by: None }
    }
}

impl Split {
    /// Your own training and validation rows. No test rows are carved out of them.
    pub fn new(train: Dataset, val: Dataset) -> Self {
        Self { val: Some(val), ..train.into() }
    }

    /// Your own test rows, which only the final verdict sees.
    pub fn test(self, test: Dataset) -> Self {
        Self { test: Some(test), ..self }
    }

    /// Gives each side the same mix of this field's values.
    pub fn stratify_by(self, field: &str) -> Self {
        Self { stratify_by: Some(field.into()), ..self }
    }

    /// Keeps rows that share this field's value, such as a customer or a document, on one side.
    pub fn group_by(self, field: &str) -> Self {
        Self { group_by: Some(field.into()), ..self }
    }

    /// Divides `self.rows`, whose inputs have the hashes `inputs`, into training, validation and test rows.
    pub(crate) fn carve(&self, inputs: &[u64], seed: u64) -> Result<[Vec<usize>; 3]> {
        let strata = self.values_of(self.stratify_by.as_deref())?;
        let mut groups = groups(inputs, self.values_of(self.group_by.as_deref())?.as_deref());
        // Ordered by a hash of their contents, so that reordering a file moves no row, and adding one moves few.
        groups.sort_by_cached_key(|rows| rows.iter().map(|&row| digest(&(seed, inputs[row]))).min());
        let distinct = inputs.iter().collect::<HashSet<_>>().len();
        if distinct < FEWEST_FOR_VALIDATION {
            return Ok([groups.concat(), groups.concat(), Vec::new()]);
        }
        let test = if self.test.is_none() && distinct >= FEWEST_FOR_TEST { TEST_SHARE } else { 0.0 };
        let shares = [(1.0 - test) / 2.0, (1.0 - test) / 2.0, test];
        let stratum = |rows: &Vec<usize>| strata.as_ref().map(|strata| strata[rows[0]]);
        groups.sort_by_key(stratum);
        let (mut sides, mut dealt) = (<[Vec<usize>; 3]>::default(), 0);
        for groups in groups.chunk_by(|a, b| stratum(a) == stratum(b)) {
            // A stratum fills each side in turn, up to that side's share of all the rows so far.
            dealt += groups.iter().map(Vec::len).sum::<usize>();
            for rows in groups {
                let shortfall = |side: usize| shares[side] * dealt as f64 - sides[side].len() as f64;
                let has_room = |&side: &usize| shortfall(side) >= rows.len() as f64 - 1e-9;
                let neediest = (0..3).max_by(|&a, &b| shortfall(a).total_cmp(&shortfall(b)));
                sides[(0..3).rev().find(has_room).or(neediest).expect("three sides")].extend(rows);
            }
        }
        if sides[..2].iter().any(Vec::is_empty) {
            return Err(Error::Setup("one group holds so many of the rows that they cannot be split".into()));
        }
        Ok(sides)
    }

    fn values_of(&self, field: Option<&str>) -> Result<Option<Vec<u64>>> {
        let Some(field) = field else { return Ok(None) };
        let values = self.rows.rows().enumerate().map(|(index, row)| match decode::field(&row, field) {
            Some(value) => Ok(digest(value)),
            None => Err(Error::data(self.rows.place(index), format!("missing field `{field}`, to split by"))),
        });
        values.collect::<Result<_>>().map(Some)
    }
}

/// The sets of rows that are linked by an equal input or an equal group.
fn groups(inputs: &[u64], named_groups: Option<&[u64]>) -> Vec<Vec<usize>> {
    fn root(parents: &mut [usize], mut row: usize) -> usize {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    }
    let mut parents: Vec<usize> = (0..inputs.len()).collect();
    for keys in std::iter::once(inputs).chain(named_groups) {
        let mut first_with = HashMap::new();
        for (row, key) in keys.iter().enumerate() {
            let (own, first) = (root(&mut parents, row), *first_with.entry(key).or_insert(row));
            parents[own] = root(&mut parents, first);
        }
    }
    let mut groups = BTreeMap::<usize, Vec<usize>>::new();
    for row in 0..inputs.len() {
        groups.entry(root(&mut parents, row)).or_default().push(row);
    }
    groups.into_values().collect()
}
