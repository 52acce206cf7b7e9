//! The one place for the budget, the cache, concurrency and paired statistics.

pub(crate) mod budget;
pub(crate) mod consult;
pub(crate) mod engine;
pub(crate) mod pending;
pub(crate) mod progress;
pub(crate) mod search;
pub(crate) mod statistics;
pub(crate) mod table;
pub(crate) mod tasks;

/// A set of resources that a [`Search`](crate::Search) knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Candidate(pub(crate) usize);

impl Candidate {
    /// The resources that training starts from.
    pub const SEED: Self = Self(0);
}

/// A row of data that a [`Search`](crate::Search) may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row(pub(crate) usize);
