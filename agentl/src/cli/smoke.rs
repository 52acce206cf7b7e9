//! `smoke`: would training work? It finds out for a handful of calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;

use super::Said;
use crate::dataset::split::Split;
use crate::error::Result;
use crate::evaluate::tasks::Tasks;
use crate::executor::Executor;
use crate::resource::slot::{Slot, declared};
use crate::rollout::{Rollout, transcript};
use crate::text::{clip, counted, listed};
use crate::trainer::Trainer;

const ROLLOUTS: usize = 6;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// Training can go ahead, but may not do what is meant.
    Warning,
    Failed,
}

type Finding = (Level, String);

pub(super) async fn run(trainer: &Trainer, executor: &dyn Executor, split: &Split) -> Result<Said> {
    let failed = |error: crate::Error| (Level::Failed, error.to_string());
    let mut checks = Vec::new();
    match Tasks::split(executor.agent(), split, trainer.seed) {
        Err(error) => checks.push(("data", failed(error))),
        Ok(tasks) => {
            let summary = format!(
                "{} to learn from, {} held out. {}",
                counted(tasks.searched().len(), "row"),
                tasks.test.len(),
                tasks.notes.join(" ")
            );
            checks.push(("data", (Level::Ok, summary.trim_end().into())));
            match try_join_all(
                tasks.searched().take(ROLLOUTS).map(|row| trainer.dev_on(executor, tasks.value(row))),
            )
            .await
            {
                Err(error) => checks.push(("rollouts", failed(error))),
                Ok(rollouts) => checks.extend([
                    ("rollouts", completion(&rollouts)),
                    ("rewards", rewards(&rollouts)),
                    ("prompts", prompts(&rollouts, executor.agent().prompts())),
                ]),
            }
        }
    }
    if checks.iter().all(|(_, (level, _))| *level != Level::Failed) {
        let critic = trainer.critic_model();
        let answer = critic.ask("", "Reply with the one word: ready").await.map_or_else(failed, |reply| {
            match reply.trim().is_empty() {
                true => (
                    Level::Failed,
                    format!("`{}` gave an empty reply; raise its token limit.", critic.name()),
                ),
                false => (Level::Ok, format!("`{}` answers.", critic.name())),
            }
        });
        checks.push(("critic", answer));
    }
    let passed = checks.iter().all(|(_, (level, _))| *level != Level::Failed);
    let line = |(name, (level, detail)): &(&str, Finding)| {
        format!("{:8} {name:9} {detail}\n", json!(level).as_str().unwrap_or_default())
    };
    let list: Vec<_> = checks
        .iter()
        .map(|(name, (level, detail))| json!({"check": name, "result": level, "detail": detail}))
        .collect();
    Ok(Said::new(checks.iter().map(line).collect::<String>(), json!({"passed": passed, "checks": list}))
        .passed(passed))
}

fn completion(rollouts: &[Rollout]) -> Finding {
    let errors: Vec<_> = rollouts.iter().filter_map(|rollout| rollout.error.as_deref()).collect();
    let summary = format!("{} of {} completed", rollouts.len() - errors.len(), rollouts.len());
    match errors.first() {
        None => (Level::Ok, summary + "."),
        Some(first) => (
            if errors.len() == rollouts.len() { Level::Failed } else { Level::Warning },
            format!("{summary}: {}", clip(first, 400)),
        ),
    }
}

fn rewards(rollouts: &[Rollout]) -> Finding {
    let scores: Vec<_> =
        rollouts.iter().filter_map(|rollout| rollout.final_reward).map(transcript::short).collect();
    let results = || rollouts.iter().flat_map(|rollout| &rollout.rewards);
    let is_broken = results().any(|reward| reward.error.is_some());
    let is_earned =
        |name: &&str| rollouts.iter().any(|rollout| rollout.reward(name).is_some_and(|score| score != 0.0));
    let wanted = results().filter(|reward| reward.weight > 0.0 && reward.score.is_some());
    let never_earned: BTreeSet<_> =
        wanted.map(|reward| reward.name.as_str()).filter(|name| !is_earned(name)).collect();
    match rollouts.iter().find_map(Rollout::unscored_because) {
        Some(reason) => (
            if is_broken || scores.is_empty() { Level::Failed } else { Level::Warning },
            format!("A rollout is unscored: {reason}."),
        ),
        None if scores.iter().all(|score| *score == scores[0]) => (
            Level::Warning,
            format!(
                "Every rollout scored {}. Check with `dev` that the rewards can tell good from bad.",
                scores[0]
            ),
        ),
        None if !never_earned.is_empty() => (
            Level::Warning,
            format!(
                "No rollout earned anything from {}. Check with `dev` that one can.",
                listed(never_earned)
            ),
        ),
        None => (Level::Ok, format!("Finite and varied: {}.", scores.join(", "))),
    }
}

fn prompts(rollouts: &[Rollout], named: &[String]) -> Finding {
    let for_rewards =
        |name: &String| rollouts.iter().any(|rollout| rollout.reads.by_rewards.contains_key(name));
    let is_trained = |slot: &&Arc<Slot>| slot.is_trained(named, for_rewards(&slot.name));
    let slots = rollouts.iter().flat_map(|rollout| rollout.reads.slots());
    let read: BTreeSet<_> = slots.filter(is_trained).map(|slot| slot.name()).collect();
    let expected = declared().filter(is_trained);
    let unread: BTreeSet<_> = expected.map(|slot| slot.name()).filter(|name| !read.contains(name)).collect();
    match (read.is_empty(), unread.is_empty()) {
        (true, _) => (Level::Failed, "No rollout read a trainable prompt, tool or tunable.".into()),
        (false, true) => (Level::Ok, format!("Read {}.", listed(read))),
        (false, false) => (Level::Warning, format!("Read {}, but not {}.", listed(read), listed(unread))),
    }
}
