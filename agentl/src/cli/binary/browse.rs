//! `list`, `show` and `compare`.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use crate::cli::Said;
use crate::error::Result;
use crate::evaluate::statistics::Comparison;
use crate::report::{History, headline};
use crate::resource::{Resource, Resources};
use crate::store::Store;
use crate::store::record::RunKind;
use crate::text::{counted, listed};
use crate::trainer::outcome::spending;

pub(super) fn list(store: &Store) -> Result<Said> {
    let (runs, mut text) = (
        store.runs()?,
        format!(
            "{:>4}  {:19}  {:20}  {:12}  {:13}  Used\n",
            "Run", "Started (UTC)", "Agent", "Result", "Score"
        ),
    );
    for run in &runs {
        let scores = ["baseline", "trained", "score"].iter().filter_map(|name| run.result[name].as_f64());
        let scores = scores.map(|score| format!("{score:.3}")).collect::<Vec<_>>().join(" → ");
        let (state, used) = (headline(run).0, spending(store.usage(run.id)?));
        text +=
            &format!("{:>4}  {}  {:20}  {state:12}  {scores:13}  {used}\n", run.id, run.started, run.agent);
    }
    Ok(Said::new(text, runs))
}

pub(super) fn show(store: &Store, run: Option<i64>) -> Result<Said> {
    let history = History::read(store, store.chosen_run(run, None)?)?;
    let (run, resources) = (&history.run, kept(&history));
    let summary = history.outcome.as_ref().map_or_else(|| headline(run).1, ToString::to_string);
    let mut text = format!("Run {} of `{}`, started {} UTC.\n{summary}\n", run.id, run.agent, run.started);
    for (name, resource) in resources.iter() {
        match resource {
            Resource::Value(value) => text += &format!("\n{name} = {value}\n"),
            Resource::Prompt(template) => {
                text += &format!("\n{name}:\n  {}\n", template.text.replace('\n', "\n  "));
                text.extend(
                    template
                        .examples
                        .iter()
                        .map(|example| format!("  {:?} → {:?}\n", example.user, example.assistant)),
                );
            }
        }
    }
    let mut json = json!(run);
    [json["resources"], json["usage"]] = [json!(resources), json!(store.usage(run.id)?)];
    // Models' text must not reach the terminal as control codes.
    Ok(Said::new(text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}"), json))
}

pub(super) fn compare(store: &Store, ids: [i64; 2]) -> Result<Said> {
    let [first, second] = ids.map(|id| History::read(store, store.run(id)?));
    let (first, second) = (first?, second?);
    let mut text =
        format!("Run {}: {}\nRun {}: {}\n", ids[0], headline(&first.run).1, ids[1], headline(&second.run).1);

    let (before, after) = (unbiased_scores(&first), unbiased_scores(&second));
    let pair = Comparison::of(
        &before.iter().filter_map(|(task, score)| Some((*score, *after.get(task)?))).collect::<Vec<_>>(),
    );
    text += &pair.map_or("They share no held-out rows, so their scores cannot be compared.\n".into(), |pair| {
        let (rows, (low, high)) = (counted(pair.rows, "row"), pair.interval());
        format!("On {rows} that both held out: {:.3} → {:.3} (95% interval of the gain {low:+.3} to {high:+.3}).\n", pair.before, pair.after)
    });
    let (old, new) = (kept(&first), kept(&second));
    let differ: BTreeSet<_> = old
        .iter()
        .chain(new.iter())
        .map(|(name, _)| name)
        .filter(|name| old.get(name) != new.get(name))
        .collect();
    text += &format!("Prompts and values that differ: {}.", listed(&differ));
    let shared = pair.map(|pair| json!({"rows": pair.rows, "scores": [pair.before, pair.after], "gain": pair.gain(), "interval": pair.interval()}));
    Ok(Said::new(text, json!({"runs": [first.run, second.run], "shared": shared, "differ": differ})))
}

fn kept(history: &History) -> Resources {
    let given = history
        .candidates
        .get(history.kept())
        .map(|candidate| candidate.resources.clone())
        .unwrap_or_default();
    Resources::seeds_of(&history.run.slots).overlaid(&given)
}

/// By task: the scores of what was kept, on rows that did not choose it.
fn unbiased_scores(history: &History) -> HashMap<u64, f64> {
    let rollouts = history.rollouts.get(history.kept()).into_iter().flatten();
    rollouts
        .filter(|listed| listed.held_out || history.run.kind == RunKind::Evaluate)
        .filter_map(|listed| Some((listed.task, listed.reward?)))
        .collect()
}
