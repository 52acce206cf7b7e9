//! What is put to a critic, and what is made of its reply.

mod reply;

use std::collections::HashSet;
use std::sync::Arc;

use super::blame::Suspect;
use crate::error::Result;
use crate::evaluate::search::{Proposal, Search};
use crate::evaluate::{Candidate, Row};
use crate::message::Reply;
use crate::resource::slot::{Slot, SlotKind};
use crate::resource::{PromptTemplate, Resources};
use crate::rollout::erased::Task;
use crate::rollout::{Rollout, transcript};
use crate::template::{placeholders, render};
use crate::text::{clip, listed, plain};

pub(super) const REWRITE: &str = include_str!("rewrite.txt");
pub(super) const SMALL_EDIT: &str = include_str!("small_edit.txt");
pub(super) const CRITIQUE: &str = include_str!("critique.txt");
pub(super) const APPLY_CRITIQUE: &str = include_str!("apply_critique.txt");

/// Below this many bytes a case says nothing, so fewer cases are shown instead.
const SMALLEST_CASE: usize = 300;
const MOST_REJECTED_SHOWN: usize = 5;

/// Everything that a critic needs in order to revise one prompt.
pub(super) struct Brief {
    slot: Arc<Slot>,
    current: PromptTemplate,
    role: String,
    cases: Vec<(Task, Rollout)>,
    rows: Vec<Row>,
    rejected: Vec<String>,
}

impl Brief {
    pub(super) fn new(search: &Search, parent: Candidate, suspect: Suspect) -> Result<Self> {
        let Suspect { slot, failures } = suspect;
        let mut cases = Vec::new();
        for &(candidate, row) in &failures {
            cases.extend(search.rollout(candidate, row)?.map(|rollout| (search.task(row), rollout)));
        }
        let reader = match failures.first() {
            Some(&(candidate, row)) => search
                .engine
                .outline(candidate, row)?
                .and_then(|mut outline| outline.readers.remove(slot.name())),
            None => None,
        };
        let agent = reader.unwrap_or_else(|| search.engine.executor.agent().name().into());
        let mut role = match slot.kind {
            SlotKind::Tool => {
                format!("the description of the tool `{}`, which the agent `{agent}` can call", slot.name)
            }
            _ => format!("the prompt `{}` of the agent `{agent}`", slot.name),
        };
        if search.text_slots().len() > 1 {
            role += " (other prompts are revised separately, so change only what this one can influence)";
        }
        let (current, rejected) = (search.template(parent, &slot).clone(), Vec::new());
        Ok(Self {
            slot,
            current,
            role,
            cases,
            rows: failures.iter().map(|&(_, row)| row).collect(),
            rejected,
        })
    }

    /// Tells the critic what these candidates tried in vain.
    pub(super) fn avoiding(self, search: &Search, losers: impl Iterator<Item = Candidate>) -> Self {
        let rejected = losers
            .filter_map(|loser| edit_made_by(search, loser, &self.slot))
            .take(MOST_REJECTED_SHOWN)
            .collect();
        Self { rejected, ..self }
    }

    /// Fills in a meta-prompt, with about `room` bytes of cases and critique.
    pub(super) fn request(&self, meta_prompt: &str, critique: &str, room: usize) -> String {
        let names = placeholders(&self.current.text);
        let rules = match names.is_empty() || self.slot.kind == SlotKind::Tool {
            true => "Write no name in curly braces, since that would be a placeholder.".into(),
            false => {
                let names = listed(names.iter().map(|name| format!("{{{name}}}")));
                format!(
                    "Keep these placeholders, which are filled in for each task, and add no others: {names}."
                )
            }
        };
        let rejected = match &self.rejected[..] {
            [] => String::new(),
            edits => {
                let edits: String =
                    edits.iter().map(|edit| format!("- {}\n", clip(edit, (room / 40).max(80)))).collect();
                format!("These changes were tried and did not help. Do something else:\n{edits}\n")
            }
        };
        let cases = if meta_prompt.contains("{cases}") { self.cases(room) } else { String::new() };
        let (critique, mut request) = (clip(critique, room), String::new());
        let value = |name: &str| match name {
            "prompt" => Some(self.current.text.as_str()),
            "role" => Some(self.role.as_str()),
            "cases" => Some(cases.as_str()),
            "critique" => Some(&*critique),
            "rejected" => Some(rejected.as_str()),
            "rules" => Some(rules.as_str()),
            _ => None,
        };
        render(meta_prompt, value, &mut request);
        request
    }

    /// Short cases are shown whole, and long ones share what room is left.
    fn cases(&self, room: usize) -> String {
        let shown = &self.cases[..self.cases.len().min((room / SMALLEST_CASE).max(1))];
        let mut longest_text = room;
        loop {
            let cases: Vec<_> =
                shown.iter().map(|(task, rollout)| case(task, rollout, longest_text)).collect();
            if cases.iter().map(String::len).sum::<usize>() <= room {
                return cases.concat();
            }
            if longest_text <= SMALLEST_CASE / 2 {
                return cases.iter().map(|case| clip(case, room / cases.len())).collect();
            }
            longest_text /= 2;
        }
    }

    /// The proposal in a critic's reply, or why there is none. `critique` is what an earlier call said.
    pub(super) fn proposal(
        &self,
        kind: &str,
        reply: &Reply,
        critique: Option<&str>,
    ) -> Result<Proposal, String> {
        let (text, remarks) = reply::revision(reply, &self.current.text)?;
        let changes =
            Resources::new().with_prompt(self.slot.name(), PromptTemplate { text, ..self.current.clone() });
        Ok(Proposal::new(kind, changes)
            .critique(critique.unwrap_or(&remarks))
            .written_from(self.rows.iter().copied()))
    }
}

fn case(task: &Task, rollout: &Rollout, longest_text: usize) -> String {
    let (input, mut text) = (plain(&task.input), String::from("<case>\n"));
    let was_sent =
        rollout.trace.model_calls().flat_map(|call| &call.sent).any(|message| message.content == input);
    if !was_sent {
        text += &format!("input: {}\n", clip(&input, longest_text));
    }
    transcript::write(rollout, longest_text, &mut text).expect("writing to a string");
    if !task.expected.is_null() {
        text += &format!("expected: {}\n", clip(&plain(&task.expected), longest_text));
    }
    text + "</case>\n"
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(['.', '\n']).map(str::trim).filter(|sentence| !sentence.is_empty())
}

/// What a candidate added to its parent's text, or else removed.
fn edit_made_by(search: &Search, child: Candidate, slot: &Slot) -> Option<String> {
    let [old, new] =
        [search.parent(child)?, child].map(|candidate| search.template(candidate, slot).text.as_str());
    let only_in = |text: &str, other: &str| {
        let known: HashSet<_> = sentences(other).collect();
        sentences(text).filter(|sentence| !known.contains(sentence)).collect::<Vec<_>>().join(" ")
    };
    let edit = match (old != new).then(|| only_in(new, old))? {
        added if added.is_empty() => format!("removing: {}", only_in(old, new)),
        added => format!("adding: {added}"),
    };
    // An edit that quotes its rows would pass them on to a candidate that is scored on them.
    let tasks: Vec<_> = search.seen(child).iter().map(|&row| search.task(row)).collect();
    let is_unique =
        |reply: &&String| tasks.iter().filter(|task| task.ideal_reply.as_ref() == Some(reply)).count() == 1;
    let is_quoted = |task: &Task| {
        edit.contains(&*plain(&task.input))
            || task.ideal_reply.as_ref().filter(|reply| edit.contains(*reply)).filter(is_unique).is_some()
    };
    (!tasks.iter().any(is_quoted)).then_some(edit)
}
