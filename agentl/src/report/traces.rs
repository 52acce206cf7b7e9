//! The rollouts that a report shows. A page of bounded size opens quickly whatever the size of the run.

use std::collections::HashMap;

use super::History;
use crate::error::Result;
use crate::reward::RewardResult;
use crate::rollout::{Rollout, transcript};
use crate::store::record::Listed;
use crate::text::{clip, plain};

const MOST_TRACES: usize = 1_000;
const MOST_TRACE_BYTES: usize = 3_000_000;
const MOST_CHANGED_ROWS: usize = 100;
const MOST_STEPS: usize = 200;
const LONGEST_TEXT: usize = 4_000;

pub(super) struct TraceView {
    pub(super) candidate: usize,
    pub(super) held_out: bool,
    pub(super) reward: Option<f64>,
    /// "scored", "failed" or "unscored".
    pub(super) status: &'static str,
    pub(super) summary: String,
    pub(super) lines: Vec<(String, String)>,
    pub(super) rewards: Vec<RewardResult>,
}

#[derive(Default)]
pub(super) struct RowChanges {
    pub(super) held_out: bool,
    /// "Fixed" and "Broken", each with its number of rows and the first of them.
    pub(super) groups: Vec<(&'static str, usize, Vec<ChangedRow>)>,
}

pub(super) struct ChangedRow {
    pub(super) task: String,
    /// The seed's output and reward, then the winner's.
    pub(super) sides: [(String, Option<f64>); 2],
}

/// The held-out rollouts first, then the latest of each candidate in turn.
pub(super) fn sample(history: &History) -> Result<Vec<TraceView>> {
    let mut order = Vec::new();
    for (candidate, rollouts) in history.rollouts.iter().enumerate() {
        order.extend(
            rollouts.iter().rev().take(MOST_TRACES).enumerate().map(|(age, listed)| (age, candidate, listed)),
        );
    }
    order.sort_by_key(|&(age, candidate, listed)| (!listed.held_out, age, candidate));
    let (mut views, mut bytes) = (Vec::new(), 0);
    for (_, candidate, listed) in order.into_iter().take(MOST_TRACES) {
        if bytes < MOST_TRACE_BYTES
            && let Some(rollout) = history.rollout(candidate, listed)?
        {
            let view = view(candidate, listed, rollout);
            bytes += view.lines.iter().map(|(_, text)| text.len() + 40).sum::<usize>();
            bytes += view.rewards.iter().flat_map(|reward| &reward.feedback).map(String::len).sum::<usize>();
            views.push(view);
        }
    }
    Ok(views)
}

fn view(candidate: usize, listed: &Listed, mut rollout: Rollout) -> TraceView {
    for feedback in rollout.rewards.iter_mut().flat_map(|reward| &mut reward.feedback) {
        *feedback = clip(feedback, LONGEST_TEXT).into();
    }
    let mut lines = vec![("task".to_owned(), task(&rollout))];
    lines.extend(transcript::steps(&rollout));
    if lines.len() > MOST_STEPS {
        let left_out = lines.drain(MOST_STEPS / 2..lines.len() - MOST_STEPS / 2).count();
        lines.insert(MOST_STEPS / 2, ("…".into(), format!("{left_out} steps are left out")));
    }
    lines.push((if rollout.error.is_some() { "error" } else { "output" }.into(), ending(&rollout)));
    lines.extend(rollout.unscored_because().map(|reason| ("unscored".into(), reason)));
    TraceView {
        candidate,
        held_out: listed.held_out,
        reward: rollout.final_reward,
        status: rollout.status(),
        summary: clip(&task(&rollout).replace('\n', " · "), 200).into(),
        lines: lines.into_iter().map(|(label, text)| (label, clip(&text, LONGEST_TEXT).into())).collect(),
        rewards: rollout.rewards,
    }
}

/// Where the search's winner and the seed differ: on the held-out rows, or else on all that both ran.
pub(super) fn row_changes(history: &History) -> Result<RowChanges> {
    let winner = history.challenger();
    if winner == 0 {
        return Ok(RowChanges::default());
    }
    let held_out = history.rollouts[winner].iter().any(|listed| listed.held_out);
    let scored = |candidate: usize| {
        history.rollouts[candidate]
            .iter()
            .filter(move |listed| listed.held_out == held_out && listed.reward.is_some())
    };
    let seed: HashMap<_, _> = scored(0).map(|listed| (listed.task, listed)).collect();
    let mut groups = Vec::new();
    for (title, sign) in [("Fixed", 1.0), ("Broken", -1.0)] {
        let change = |(before, after): &(&Listed, &Listed)| {
            sign * (after.reward.unwrap_or(0.0) - before.reward.unwrap_or(0.0))
        };
        let pairs = scored(winner).filter_map(|after| Some((*seed.get(&after.task)?, after)));
        let mut pairs: Vec<_> = pairs.filter(|pair| change(pair) > 1e-9).collect();
        pairs.sort_by(|a, b| change(b).total_cmp(&change(a)));
        let mut rows = Vec::new();
        for (before, after) in pairs.iter().take(MOST_CHANGED_ROWS) {
            if let Some((before, after)) = history.rollout(0, before)?.zip(history.rollout(winner, after)?) {
                let sides = [&before, &after]
                    .map(|rollout| (clip(&ending(rollout), 600).into(), rollout.final_reward));
                rows.push(ChangedRow { task: clip(&task(&before), 600).into(), sides });
            }
        }
        groups.push((title, pairs.len(), rows));
    }
    Ok(RowChanges { held_out, groups })
}

/// A row with one field on each line.
fn task(rollout: &Rollout) -> String {
    match rollout.task.as_object() {
        Some(fields) => fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", plain(value)))
            .collect::<Vec<_>>()
            .join("\n"),
        None => plain(&rollout.task).into(),
    }
}

fn ending(rollout: &Rollout) -> String {
    rollout.error.clone().or(rollout.output.as_ref().map(|output| plain(output).into())).unwrap_or_default()
}
