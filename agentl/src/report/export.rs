//! A run's rollouts in the formats of fine-tuning tools and spreadsheets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Write;

use serde_json::{Value, json};

use super::History;
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::llm::wire;
use crate::message::Message;
use crate::rollout::Rollout;
use crate::store::record::Listed;
use crate::text::plain;
use crate::trace::{Action, ModelCall};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Every conversation, with its reward: {"messages", "reward", ..}
    Messages,
    /// Distinct conversations that scored well, for fine-tuning: {"messages"}
    Sft,
    /// The best and the worst reply to each task: {"prompt", "chosen", "rejected"}
    Preference,
    /// Each model call: {"prompt", "response", "reward"}
    Triplets,
    /// One line for each rollout, held-out ones included
    Csv,
}

/// Writes the export, and returns the number of records. Held-out rows stay out of everything that trains.
pub(crate) fn write(
    history: &History,
    format: Format,
    min_reward: Option<f64>,
    out: &mut dyn Write,
) -> Result<usize> {
    let all = || {
        history
            .rollouts
            .iter()
            .enumerate()
            .flat_map(|(candidate, rollouts)| rollouts.iter().map(move |listed| (candidate, listed)))
    };
    let best = all()
        .filter(|(_, listed)| !listed.held_out)
        .filter_map(|(_, listed)| listed.reward)
        .fold(f64::MIN, f64::max);
    let least = min_reward.or((format == Format::Sft).then_some(best.max(f64::MIN_POSITIVE)));
    let is_good = |listed: &Listed| least.is_none_or(|least| listed.reward >= Some(least));
    if format == Format::Csv {
        return table(history, all().filter(|(_, listed)| is_good(listed)).collect(), out);
    }
    let (mut written, mut distinct) = (0, HashSet::new());
    let mut emit = |record: Value| match format != Format::Sft || distinct.insert(digest(&record)) {
        true => writeln!(out, "{record}").map(|()| written += 1).map_err(unwritable),
        false => Ok(()),
    };
    let usable = all().filter(|(_, listed)| !listed.held_out && listed.reward.is_some());
    if format == Format::Preference {
        let mut by_task = BTreeMap::<_, Vec<_>>::new();
        usable.for_each(|rollout| by_task.entry(rollout.1.task).or_default().push(rollout));
        for mut rollouts in by_task.into_values() {
            rollouts.sort_by(|a, b| a.1.reward.unwrap_or(0.0).total_cmp(&b.1.reward.unwrap_or(0.0)));
            if let [worst, .., best] = rollouts[..]
                && worst.1.reward < best.1.reward
                && is_good(best.1)
                && let Some((best, worst)) =
                    history.rollout(best.0, best.1)?.zip(history.rollout(worst.0, worst.1)?)
            {
                preference(&best, &worst).map(&mut emit).transpose()?;
            }
        }
    } else {
        for (candidate, listed) in usable.filter(|(_, listed)| is_good(listed)) {
            history
                .rollout(candidate, listed)?
                .iter()
                .flat_map(|rollout| records(rollout, format))
                .try_for_each(&mut emit)?;
        }
    }
    Ok(written)
}

fn records(rollout: &Rollout, format: Format) -> Vec<Value> {
    let steps = &rollout.trace.steps;
    let continued: HashSet<_> = rollout.trace.model_calls().filter_map(|call| call.continues).collect();
    let record = |(index, step): (usize, &crate::trace::Step)| {
        let call = step.model_call()?;
        let reply = call
            .reply
            .as_ref()
            .ok()
            .filter(|reply| format != Format::Sft || !reply.truncated && rollout.error.is_none())?;
        let mut messages = rollout.trace.messages(call);
        if format == Format::Triplets {
            let until_next_call = steps[index + 1..].iter().take_while(|later| later.model_call().is_none());
            let own = until_next_call.filter_map(|later| {
                if let Action::Reward(value) = later.action { Some(value) } else { None }
            });
            let (prompt, response) = (turns(&messages), turns(&[reply.to_message()]));
            return Some(
                json!({"prompt": prompt, "response": response, "reward": rollout.final_reward, "step_reward": own.reduce(|a, b| a + b), "rollout": rollout.id}),
            );
        }
        messages.push(reply.to_message());
        (!continued.contains(&index)).then(|| match format {
            Format::Sft => json!({"messages": turns(&messages)}),
            _ => json!({"messages": turns(&messages), "reward": rollout.final_reward, "agent": step.agent, "rollout": rollout.id}),
        })
    };
    steps.iter().enumerate().filter_map(record).collect()
}

/// The first call at which two rollouts were asked the same and answered differently, under the better one's prompt.
fn preference(best: &Rollout, worst: &Rollout) -> Option<Value> {
    let asked = |call: &ModelCall| call.sent.last().cloned();
    let mut calls =
        best.trace.model_calls().zip(worst.trace.model_calls()).take_while(|(a, b)| asked(a) == asked(b));
    calls.find_map(|(good, bad)| {
        let (chosen, rejected) = (good.reply.as_ref().ok()?.to_message(), bad.reply.as_ref().ok()?.to_message());
        let substance = |turn: &Message| (turn.content.clone(), turn.tool_calls.iter().map(|call| [call.name.clone(), call.arguments.clone()]).collect::<Vec<_>>());
        (substance(&chosen) != substance(&rejected))
            .then(|| json!({"prompt": turns(&best.trace.messages(good)), "chosen": turns(&[chosen]), "rejected": turns(&[rejected])}))
    })
}

fn turns(messages: &[Message]) -> Value {
    messages.iter().map(wire::message).collect()
}

fn table(history: &History, rollouts: Vec<(usize, &Listed)>, out: &mut dyn Write) -> Result<usize> {
    let mut names = BTreeSet::new();
    for &(candidate, listed) in &rollouts {
        names.extend(
            history
                .rollout(candidate, listed)?
                .into_iter()
                .flat_map(|rollout| rollout.rewards)
                .map(|reward| reward.name),
        );
    }
    // Without the mark, Excel reads UTF-8 as a legacy encoding.
    write!(out, "\u{feff}").map_err(unwritable)?;
    let mut table = csv::Writer::from_writer(out);
    let columns =
        ["rollout", "candidate", "held_out", "status", "reward", "tokens", "task", "output", "error"]
            .map(String::from);
    table
        .write_record(columns.into_iter().chain(names.iter().map(|name| format!("reward_{name}"))))
        .map_err(unwritable)?;
    for &(candidate, listed) in &rollouts {
        let Some(rollout) = history.rollout(candidate, listed)? else { continue };
        let number = |number: Option<f64>| number.map(|number| number.to_string()).unwrap_or_default();
        let facts = [
            candidate.to_string(),
            listed.held_out.to_string(),
            rollout.status().into(),
            number(rollout.final_reward),
            rollout.usage.tokens().to_string(),
        ];
        let texts = [
            Some(plain(&rollout.task)),
            rollout.output.as_ref().map(plain),
            rollout.error.as_deref().map(Into::into),
        ];
        let cells = [rollout.id.clone()]
            .into_iter()
            .chain(facts)
            .chain(texts.map(|text| as_text(&text.unwrap_or_default())));
        table
            .write_record(cells.chain(names.iter().map(|name| number(rollout.reward(name)))))
            .map_err(unwritable)?;
    }
    table.flush().map(|()| rollouts.len()).map_err(unwritable)
}

/// Keeps a spreadsheet from running a cell as a formula, even one that splits lines at semicolons.
fn as_text(cell: &str) -> String {
    static FORMULA: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(^|[;\t])([\s"]*[=+\-@])"#).expect("a valid pattern")
    });
    FORMULA.replace_all(cell, "$1'$2").into()
}

fn unwritable(error: impl Into<std::io::Error>) -> Error {
    Error::file("the output".as_ref())(error.into())
}
