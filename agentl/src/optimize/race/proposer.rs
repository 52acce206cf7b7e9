//! Writes the kinds of candidate that the policy asks for.

use std::collections::HashSet;

use futures::future::BoxFuture;
use rand::RngExt;

use super::policy::{self, Source};
use crate::error::Result;
use crate::evaluate::consult::Advice;
use crate::evaluate::search::{Proposal, Search};
use crate::evaluate::{Candidate, Row};
use crate::optimize::blame::Blame;
use crate::optimize::critic::{Brief, REWRITE, SMALL_EDIT};
use crate::optimize::{examples, merge, tune};
use crate::resource::slot::SlotKind;
use crate::spawned::Spawned;

const DEFAULT_MOST_EXAMPLES: usize = 16;
const FEWEST_IN_A_SET: usize = 8;
/// One example of a class shows its label, and it takes more to show what the class has in common.
const EXAMPLES_OF_A_CLASS: usize = 3;
/// How many of a parent's failures are added to its examples at a time.
const EXAMPLES_ADDED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Rewrite,
    Examples,
    Value,
    Edit,
    Merge,
}

/// In the order in which they are first tried.
pub(super) const KINDS: [Kind; 5] = [Kind::Rewrite, Kind::Examples, Kind::Value, Kind::Edit, Kind::Merge];

impl Kind {
    pub(super) fn source(self) -> Source {
        match self {
            Self::Rewrite | Self::Edit => Source::Critic,
            Self::Examples => Source::Examples,
            Self::Value | Self::Merge => Source::Other,
        }
    }
}

/// A proposal on its way.
pub(super) type Coming = BoxFuture<'static, Result<Advice<Proposal>>>;

pub(super) struct Proposer {
    rows: Vec<Row>,
    /// Those that may become examples.
    train: Vec<Row>,
    most_examples: usize,
    example_sets: usize,
    /// The candidates that merges have taken from.
    donors: Vec<Candidate>,
    blame: Blame,
}

impl Proposer {
    pub(super) fn new(rows: Vec<Row>, train: &HashSet<Row>, most_examples: Option<usize>) -> Self {
        Self {
            train: rows.iter().copied().filter(|row| train.contains(row)).collect(),
            rows,
            most_examples: most_examples.unwrap_or(DEFAULT_MOST_EXAMPLES),
            example_sets: 0,
            donors: Vec::new(),
            blame: Blame::default(),
        }
    }

    /// Which of [`KINDS`] can be made now.
    pub(super) fn on_offer(&self, search: &Search, leader: Candidate) -> Vec<bool> {
        let slots = search.slots();
        let offered = KINDS.map(|kind| match kind {
            Kind::Rewrite | Kind::Edit => search.critic_calls_left() > 0 && !search.text_slots().is_empty(),
            Kind::Examples => self.most_examples > 0 && !search.example_slots().is_empty(),
            Kind::Value => slots.iter().any(|slot| matches!(slot.kind, SlotKind::Value(_))),
            Kind::Merge => merge::proposal(search, leader, &self.rows, &self.donors).is_some(),
        });
        offered.into()
    }

    /// `None` if there turns out to be nothing to propose.
    pub(super) fn start(&mut self, search: &mut Search, order: &policy::Proposal) -> Result<Option<Coming>> {
        let parent = Candidate(order.parent);
        let proposal = match KINDS[order.kind] {
            Kind::Rewrite => return self.ask_critic(search, order, "rewrite", REWRITE),
            Kind::Edit => return self.ask_critic(search, order, "small edit", SMALL_EDIT),
            Kind::Examples => self.examples(search, parent)?,
            Kind::Value => tune::proposal(search, parent),
            Kind::Merge => {
                merge::proposal(search, parent, &self.rows, &self.donors).map(|(donor, proposal)| {
                    self.donors.push(donor);
                    proposal
                })
            }
        };
        let advice = proposal.map(|proposal| Advice { result: Ok(proposal), usage: Default::default() });
        Ok(advice.map(|advice| -> Coming { Box::pin(std::future::ready(Ok(advice))) }))
    }

    fn ask_critic(
        &mut self,
        search: &mut Search,
        order: &policy::Proposal,
        kind: &'static str,
        meta_prompt: &'static str,
    ) -> Result<Option<Coming>> {
        let parent = Candidate(order.parent);
        let failures: Vec<_> =
            order.shown.iter().map(|shown| (Candidate(shown.candidate), Row(shown.row))).collect();
        let Some(suspect) = self.blame.suspect(search, parent, &failures)? else { return Ok(None) };
        let rejected = order.rejected.iter().map(|&candidate| Candidate(candidate));
        let (brief, critic) =
            (Brief::new(search, parent, suspect)?.avoiding(search, rejected), search.critic.clone());
        Ok(search.consultation().map(|consultation| -> Coming {
            Box::pin(Spawned::new(async move {
                let advice = consultation.ask(&critic, |room| brief.request(meta_prompt, "", room)).await?;
                Ok(advice.and_then(|reply| brief.proposal(kind, &reply, None)))
            }))
        }))
    }

    /// Either adds some of the parent's failures to its examples, or draws a whole new set.
    fn examples(&mut self, search: &mut Search, parent: Candidate) -> Result<Option<Proposal>> {
        let slots = search.example_slots();
        let slot = &slots[self.example_sets % slots.len()];
        self.example_sets += 1;
        let current = search.template(parent, slot).examples.clone();
        let scores: Vec<_> =
            self.train.iter().filter_map(|&row| Some((row, search.score(parent, row)?))).collect();
        let best = scores.iter().map(|&(_, score)| score).fold(f64::MIN, f64::max);
        let failed: Vec<_> = scores.iter().filter(|&&(_, score)| score < best).map(|&(row, _)| row).collect();

        let extend =
            (1..self.most_examples).contains(&current.len()) && !failed.is_empty() && search.rng.random();
        let (kept, drawn, wanted) = if extend {
            let wanted = EXAMPLES_ADDED.min(self.most_examples - current.len());
            (current, examples::draw(search, slot, &failed)?, wanted)
        } else {
            let drawn = examples::draw(search, slot, &self.train)?;
            let mut replies: Vec<_> = drawn.iter().map(|(_, example)| &example.assistant).collect();
            replies.sort_unstable();
            replies.dedup();
            // Where replies repeat they are classes, and a set should show each.
            let classes = if 2 * replies.len() <= drawn.len() { replies.len() } else { 0 };
            let wanted = (EXAMPLES_OF_A_CLASS * classes)
                .max(FEWEST_IN_A_SET)
                .max(current.len())
                .min(self.most_examples);
            (Vec::new(), drawn, wanted.min(self.rows.len().div_ceil(4)))
        };
        // Half the rows stay free, to score the lineage on.
        let mut room = (self.rows.len() / 2).saturating_sub(search.seen(parent).len());
        let fits = |(row, _): &(Row, _)| {
            search.has_seen(parent, *row) || room.checked_sub(1).map(|left| room = left).is_some()
        };
        let new: Vec<_> = drawn.into_iter().filter(fits).take(wanted).collect();
        Ok((!new.is_empty()).then(|| examples::proposal(search, parent, slot, kept, new)))
    }
}
