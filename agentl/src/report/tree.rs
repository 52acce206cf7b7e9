//! The tree of candidates, and the differences between them.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::History;
use crate::resource::{Example, Resource};
use crate::text::clip;

const DIFF_TIMEOUT: Duration = Duration::from_millis(50);
/// In bytes. The seed and the result are shown whole.
const LONGEST_UNCHANGED: usize = 600;
const LONGEST_CHANGE: usize = 12_000;
/// Deeper candidates are indented no further, or they would run off the page.
const DEEPEST_INDENT: usize = 12;

pub(super) struct CandidateView {
    pub(super) number: usize,
    pub(super) parent: Option<usize>,
    pub(super) depth: usize,
    pub(super) kind: String,
    pub(super) score: Option<f64>,
    pub(super) rollouts: usize,
    pub(super) on_path: bool,
    pub(super) kept: bool,
    pub(super) critique: String,
    pub(super) differences: Vec<SlotDiff>,
}

pub(super) struct SlotDiff {
    pub(super) name: String,
    pub(super) words: Vec<(Mark, String)>,
    pub(super) examples: Vec<(Mark, Example)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Same,
    Added,
    Removed,
}

/// Every candidate, each followed by its descendants. The winner's branch comes last, so that it reads downwards.
pub(super) fn candidates(history: &History, estimates: &[Option<f64>]) -> Vec<CandidateView> {
    let (lineage, kept) = (history.lineage(), history.kept());
    let parents: Vec<_> = (0..history.candidates.len()).map(|candidate| history.parent(candidate)).collect();
    let children = |parent: Option<usize>, depth: usize| {
        let mut children: Vec<_> = (0..parents.len())
            .rev()
            .filter(|&child| parents[child] == parent)
            .map(|child| (child, depth))
            .collect();
        children.sort_by_key(|(child, _)| !lineage.contains(child));
        children
    };
    let (mut views, mut stack) = (Vec::new(), children(None, 0));
    while let Some((number, depth)) = stack.pop() {
        let record = &history.candidates[number];
        let mut differences = differences(history, parents[number].unwrap_or(number), number);
        for (mark, text) in differences.iter_mut().flat_map(|slot| &mut slot.words).filter(|_| depth > 0) {
            *text = clip(text, if *mark == Mark::Same { LONGEST_UNCHANGED } else { LONGEST_CHANGE }).into();
        }
        views.push(CandidateView {
            number,
            parent: parents[number],
            depth: depth.min(DEEPEST_INDENT),
            kind: record.kind.clone(),
            score: estimates[number],
            rollouts: history.rollouts[number].len(),
            on_path: lineage.contains(&number),
            kept: number == kept,
            critique: record.critique.clone(),
            differences,
        });
        stack.extend(children(Some(number), depth + 1));
    }
    views
}

/// The slots that differ between two candidates, or every slot if they are the same candidate.
pub(super) fn differences(history: &History, before: usize, after: usize) -> Vec<SlotDiff> {
    let (Some(old), Some(new)) = (history.candidates.get(before), history.candidates.get(after)) else {
        return Vec::new();
    };
    let pairs = history
        .run
        .slots
        .iter()
        .map(|slot| (slot.name(), slot.value_in(&old.resources), slot.value_in(&new.resources)));
    pairs
        .filter(|(_, old, new)| old != new || before == after)
        .map(|(name, old, new)| difference(name, old, new))
        .collect()
}

fn difference(name: &str, old: &Resource, new: &Resource) -> SlotDiff {
    let [(old_text, old), (new_text, new)] = [old, new].map(|resource| match resource {
        Resource::Prompt(template) => (template.text.clone(), &template.examples[..]),
        Resource::Value(value) => (value.to_string(), &[][..]),
    });
    let mut words: Vec<(Mark, String)> = Vec::new();
    for change in
        TextDiff::configure().timeout(DIFF_TIMEOUT).diff_words(&old_text, &new_text).iter_all_changes()
    {
        let mark = match change.tag() {
            ChangeTag::Equal => Mark::Same,
            ChangeTag::Insert => Mark::Added,
            ChangeTag::Delete => Mark::Removed,
        };
        match words.last_mut().filter(|(last, _)| *last == mark) {
            Some((_, run)) => run.push_str(change.value()),
            None => words.push((mark, change.value().into())),
        }
    }
    let removed =
        old.iter().filter(|example| !new.contains(example)).map(|example| (Mark::Removed, example.clone()));
    let present = new
        .iter()
        .map(|example| (if old.contains(example) { Mark::Same } else { Mark::Added }, example.clone()));
    SlotDiff { name: name.into(), words, examples: removed.chain(present).collect() }
}
