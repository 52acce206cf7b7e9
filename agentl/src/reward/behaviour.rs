//! Rewards for how an agent got to its output.

use std::collections::HashSet;
use std::time::Duration;

use super::form::share_found;
use super::metric::Seen;
use super::{Field, Given, Metric, Score};
use crate::dataset::decode::same_name;
use crate::text::listed;

/// The share of the expected tools that were called.
pub fn tools_called(tools: impl Into<Given<Vec<String>>>) -> Metric {
    Metric::of("tools_called", tools.into(), |seen, tools| {
        let called: HashSet<_> = seen.trace.tool_runs().map(|run| run.name.as_str()).collect();
        Ok(share_found(&tools, |tool| called.contains(tool), "The agent must also call"))
    })
}

/// The share of the expected agents that worked in the expected order, with any others in between.
///
/// Names match whatever their letter case and spacing. It blames the last agent that was reached in order.
pub fn agent_order(agents: impl Into<Given<Vec<String>>>) -> Metric {
    Metric::of("agent_order", agents.into(), |seen, expected| {
        let mut actual = seen.trace.agents();
        let reached: Vec<_> =
            expected.iter().map_while(|wanted| actual.find(|agent| same_name(agent, wanted))).collect();
        let score = Score::new(reached.len() as f64 / expected.len() as f64).unless_full(|| {
            format!(
                "The work must pass through {}, but went through {}.",
                listed(&expected),
                listed(seen.trace.agents())
            )
        });
        let blamed = reached.last().filter(|_| score.value < 1.0);
        Ok((!expected.is_empty()).then(|| blamed.into_iter().fold(score, |score, agent| score.blame(*agent))))
    })
}

/// 1 for `min` to `max` model calls. It falls in proportion below, and reaches 0 at twice `max`.
///
/// A row that lacks the fields gets 1 and 10.
pub fn step_efficiency(min: impl Into<Given<usize>>, max: impl Into<Given<usize>>) -> Metric {
    let (min, max) = (min.into(), max.into());
    let fields =
        min.field().into_iter().chain(max.field()).map(|field| Field { needed: false, ..field }).collect();
    let score = move |seen: &Seen| {
        let (min, max) = (min.get(seen.row)?.unwrap_or(1), max.get(seen.row)?.unwrap_or(10));
        let steps = seen.trace.model_calls().count();
        let value = if steps < min { steps as f64 / min as f64 } else { within(steps as f64, max as f64) };
        Ok(Some(
            Score::new(value)
                .unless_full(|| format!("The agent took {steps} steps, and should take {min} to {max}.")),
        ))
    };
    Metric::new("step_efficiency", score).reading(fields)
}

/// 1 if the models and tools took at most `target` together. It reaches 0 at twice that.
pub fn latency(target: Duration) -> Metric {
    Metric::new("latency", move |seen| {
        let score = Score::new(within(seen.trace.seconds(), target.as_secs_f64()));
        Ok(Some(score.unless_full(|| {
            format!("The agent took over {target:?}. Shorter replies and fewer calls are faster.")
        })))
    })
}

/// 1 if the agent read and wrote at most `target` tokens. It reaches 0 at twice that.
pub fn token_cost(target: impl Into<Given<usize>>) -> Metric {
    Metric::of("token_cost", target.into(), |seen, target| {
        let usage = seen.trace.usage();
        Ok(Some(Score::new(within(usage.tokens() as f64, target as f64)).unless_full(|| {
            format!(
                "The agent read {} tokens and wrote {}, and may use {target} in all.",
                usage.input_tokens, usage.output_tokens
            )
        })))
    })
}

/// The sum of the rewards from [`emit_reward`](crate::emit_reward).
pub fn step_rewards() -> Metric {
    Metric::new("step_rewards", |seen| {
        let rewards: Vec<f64> = seen.trace.step_rewards().collect();
        Ok(Some(Score::new(rewards.iter().sum::<f64>()).feedback(format!("The steps earned {rewards:?}."))))
    })
}

fn within(amount: f64, target: f64) -> f64 {
    if amount <= target { 1.0 } else { (2.0 - amount / target).max(0.0) }
}
