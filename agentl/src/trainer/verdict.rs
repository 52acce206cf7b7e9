//! Compares the search's winner with the seed, and gathers what the user should know.

use std::collections::BTreeSet;

use super::outcome::{Change, Outcome, RewardChange, Verdict};
use crate::error::{Error, Result};
use crate::evaluate::consult::Rejection;
use crate::evaluate::search::{PROMPT_FILE, Search};
use crate::evaluate::statistics::Comparison;
use crate::evaluate::{Candidate, Row};
use crate::resource::Resources;
use crate::reward::has_term;
use crate::text::{clip, counted, listed, plain};

const SEED: Candidate = Candidate::SEED;

pub(super) fn conclude(search: &Search) -> Result<Outcome> {
    let (engine, winner) = (&search.engine, search.leader);
    let tested = search.compare(SEED, winner, &engine.tasks.test);
    let rows = if tested.is_some() { engine.tasks.test.clone() } else { search.val_rows() };
    let pair =
        tested.or_else(|| search.compare(SEED, winner, &rows)).or_else(|| unpaired(search, &search.rows()));
    let pair = pair.ok_or_else(|| {
        Error::Setup("the optimiser never ran the seed, so there is nothing to compare with".into())
    })?;
    let paired: Vec<Row> = rows
        .into_iter()
        .filter(|&row| search.score(SEED, row).and(search.score(winner, row)).is_some())
        .collect();

    let interval = tested.map(|pair| if winner == SEED { (0.0, 0.0) } else { pair.interval() });
    let failures = |candidate| engine.table.failures(candidate, &paired);
    let is_higher = pair.gain() > 0.0 || pair.gain() == 0.0 && failures(winner) < failures(SEED);
    let verdict = match interval {
        _ if winner == SEED => Verdict::NoGain,
        Some((low, _)) if low > 0.0 => Verdict::Improved,
        _ if is_higher => Verdict::Inconclusive,
        // A cap left no row to compare them on, so the optimiser's choice stands.
        _ if paired.is_empty() => Verdict::Inconclusive,
        _ => Verdict::NoGain,
    };
    let kept = if verdict == Verdict::NoGain { SEED } else { winner };

    let tokens_per_call = |candidate| {
        let cells = paired.iter().filter_map(|&row| engine.table.cell(candidate, row));
        let (calls, tokens) =
            cells.fold((0, 0), |(calls, tokens), cell| (calls + cell.usage.0, tokens + cell.usage.1));
        tokens as f64 / calls.max(1) as f64
    };
    let rewards =
        engine.table.breakdown(SEED, &paired).into_iter().zip(engine.table.breakdown(kept, &paired));
    let rewards = rewards.map(|((name, weight, baseline), (.., trained))| RewardChange {
        name: name.into(),
        weight,
        baseline,
        trained,
    });
    let slots = search.saved_slots();
    let values = Resources::seeds_of(&slots);
    Ok(Outcome {
        run: engine.log.id,
        verdict,
        baseline: pair.before,
        trained: if kept == SEED { pair.before } else { pair.after },
        rows: pair.rows,
        held_out: tested.is_some(),
        interval,
        rows_to_settle: tested
            .filter(|pair| verdict == Verdict::Inconclusive && pair.gain() > 0.0)
            .map(|pair| pair.rows_to_settle()),
        rewards: rewards.collect(),
        tokens_per_call: (tokens_per_call(SEED), tokens_per_call(kept)),
        changes: changes(search, kept),
        resources: values.overlaid(search.resources(kept)),
        rollouts: engine.budget.started,
        critic_calls: search.critic_calls,
        usage: engine.budget.usage(),
        seconds: engine.budget.elapsed().as_secs_f64(),
        notes: notes(search, verdict, pair, &paired)?,
        challenger: engine.candidates[winner.0].version.clone(),
        file: engine.log.file(PROMPT_FILE),
        slots,
    })
}

/// Each finalist's mean on its own rows.
fn unpaired(search: &Search, rows: &[Row]) -> Option<Comparison> {
    let own = |candidate| search.compare(candidate, candidate, rows);
    let (mut pair, winner) = (own(SEED)?, own(search.leader));
    (pair.rows, pair.after) = (0, winner.map_or(pair.before, |winner| winner.after));
    Some(pair)
}

/// The proposals that led from the seed to this candidate.
fn changes(search: &Search, kept: Candidate) -> Vec<Change> {
    let change = |child: Candidate| {
        let (before, after) = (search.resources(search.parent(child)?), search.resources(child));
        let slots = search.engine.slots.values().filter(|slot| slot.value_in(before) != slot.value_in(after));
        Some(Change {
            kind: search.engine.candidates[child.0].kind.clone(),
            slots: slots.map(|slot| slot.name.clone()).collect(),
        })
    };
    search.lineage(kept).into_iter().rev().filter_map(change).collect()
}

fn notes(search: &Search, verdict: Verdict, pair: Comparison, paired: &[Row]) -> Result<Vec<String>> {
    let engine = &search.engine;
    let mut notes = [&engine.tasks.notes[..], &search.notes].concat();
    let runners: BTreeSet<_> = search.rows().into_iter().flat_map(|row| engine.table.runners(row)).collect();
    let tried = runners.len().saturating_sub(1);
    if verdict != Verdict::NoGain {
        notes.extend(share_of_format(search, paired)?);
    } else if search.leader != SEED {
        notes.push(format!("The search's winner scored {:.3} there, so it was dropped.", pair.after));
    } else if tried > 0 {
        notes.push(format!(
            "The search tried {} and found none credibly better.",
            counted(tried, "candidate")
        ));
    } else if pair.before == 1.0 {
        notes.push("The seed already has full marks, so there was no failure to learn from.".into());
    }
    let mut rejections: Vec<_> = search.rejections.iter().collect();
    rejections.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    for (Rejection::Unanswered(reason) | Rejection::Unusable(reason), &count) in
        rejections.into_iter().take(3)
    {
        notes.push(format!("{} came to nothing: {}.", counted(count, "proposal"), clip(reason, 300)));
    }
    notes.extend(engine.problems());
    let unread = search
        .resources(SEED)
        .iter()
        .map(|(name, _)| name)
        .chain(engine.executor.agent().prompts().iter().map(String::as_str));
    let unread: Vec<_> = unread.filter(|name| !engine.slots.contains_key(*name)).collect();
    if !unread.is_empty() {
        notes.push(format!("No rollout read {}.", listed(unread)));
    }
    Ok(notes)
}

/// How often the seed knew the answer and only gave it in another form.
fn share_of_format(search: &Search, paired: &[Row]) -> Result<Option<String>> {
    const MOST_ROWS: usize = 1_000;
    let fixed = paired.iter().filter(|&&row| search.score(search.leader, row) > search.score(SEED, row));
    let (mut gained, mut known) = (0, 0);
    for &row in fixed.take(MOST_ROWS) {
        let output = search.rollout(SEED, row)?.and_then(|rollout| rollout.output);
        let answer = search.task(row).ideal_reply.zip(output);
        gained += 1;
        known +=
            usize::from(answer.is_some_and(|(ideal, output)| {
                has_term(&plain(&output).to_lowercase(), &ideal.to_lowercase())
            }));
    }
    Ok((known > 0).then(|| {
        format!("In {known} of the {} that improved, the seed's reply already held the answer: that much of the gain is format.", counted(gained, "row"))
    }))
}
