//! Makes few-shot examples from rows that have been run.

use std::collections::{BTreeMap, HashMap};

use rand::seq::SliceRandom;

use crate::error::Result;
use crate::evaluate::search::{Proposal, Search};
use crate::evaluate::{Candidate, Row};
use crate::message::Role;
use crate::resource::slot::Slot;
use crate::resource::{Example, PromptTemplate, Resources};
use crate::rollout::Rollout;
use crate::text::plain;
use crate::trace::ModelCall;

/// Every call pays for its examples, so one set holds at most this many bytes.
const LARGEST_SET: usize = 24_000;
/// How many rows are looked at to find a set with varied replies.
const POOL: usize = 200;

/// The examples that these rows give for a slot, in a random order in which replies repeat as late as possible.
pub(super) fn draw(search: &mut Search, slot: &Slot, rows: &[Row]) -> Result<Vec<(Row, Example)>> {
    let mut rows: Vec<_> =
        rows.iter().copied().filter(|&row| search.engine.table.runners(row).next().is_some()).collect();
    let success =
        rows.iter().filter_map(|&row| best_on(search, row)).map(|(_, score)| score).fold(f64::MIN, f64::max);
    rows.shuffle(&mut search.rng);
    let (mut repeats, mut drawn) = (HashMap::new(), BTreeMap::new());
    for (order, row) in rows.into_iter().take(POOL).enumerate() {
        if let Some(example) = example_from(search, slot, row, success)? {
            let repeat =
                *repeats.entry(example.assistant.clone()).and_modify(|count| *count += 1).or_insert(0);
            drawn.insert((repeat, order), (row, example));
        }
    }
    Ok(drawn.into_values().collect())
}

/// Proposes a slot's instruction with the examples `kept` and as many of `new` as fit.
pub(super) fn proposal(
    search: &mut Search,
    parent: Candidate,
    slot: &Slot,
    kept: Vec<Example>,
    new: impl IntoIterator<Item = (Row, Example)>,
) -> Proposal {
    let (mut used, mut examples, mut rows) =
        (kept.iter().map(Example::size).sum::<usize>(), kept, Vec::new());
    for (row, example) in new {
        if used + example.size() <= LARGEST_SET && examples.iter().all(|known| known.user != example.user) {
            used += example.size();
            examples.push(example);
            rows.push(row);
        }
    }
    if !rows.is_empty() {
        examples.shuffle(&mut search.rng);
    }
    let template = PromptTemplate { examples, ..search.template(parent, slot).clone() };
    Proposal::new("examples", Resources::new().with_prompt(slot.name(), template)).written_from(rows)
}

fn best_on(search: &Search, row: Row) -> Option<(Candidate, f64)> {
    let sound =
        search.engine.table.runners(row).filter(|&runner| search.engine.table.failures(runner, &[row]) == 0);
    let scores = sound.filter_map(|runner| Some((runner, search.score(runner, row)?)));
    scores.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
}

/// The user's turn is what the agent really sent. The reply is the label's, or else a successful rollout's.
fn example_from(search: &Search, slot: &Slot, row: Row, best_score: f64) -> Result<Option<Example>> {
    let best = best_on(search, row);
    let runner = best.map(|(runner, _)| runner).or(search.engine.table.runners(row).min());
    let Some(rollout) = runner.map(|runner| search.rollout(runner, row)).transpose()?.flatten() else {
        return Ok(None);
    };
    let Some(call) = rollout.trace.model_calls().find(|call| call.prompt.as_deref() == Some(slot.name()))
    else {
        return Ok(None);
    };
    // With a scale from 0, a success is near the best score. The worst of all can never be one.
    let succeeded = best.is_some_and(|(_, score)| {
        score >= best_score - 0.1 * best_score.abs() && score > search.engine.table.floor()
    });
    let label = search.task(row).ideal_reply.filter(|_| gives_the_output(call, &rollout));
    let own = call
        .reply
        .as_ref()
        .ok()
        .filter(|reply| succeeded && !reply.truncated)
        .map(|reply| reply.text.trim().to_owned());
    // A success that says more than the label, such as its reasoning, has the form that the agent expects.
    let assistant = if rollout.output.as_ref().map(plain).as_deref().map(str::trim) == own.as_deref() {
        label.or(own)
    } else {
        own.or(label)
    };
    let user =
        call.sent.last().filter(|message| message.role == Role::User).map(|message| message.content.clone());
    Ok(user
        .zip(assistant.filter(|text| !text.is_empty()))
        .map(|(user, assistant)| Example { user, assistant }))
}

/// Whether this call's reply is the agent's answer, so that the label can stand in for it.
fn gives_the_output(call: &ModelCall, rollout: &Rollout) -> bool {
    rollout.trace.model_calls().next_back().is_some_and(|last| std::ptr::eq(last, call))
}
