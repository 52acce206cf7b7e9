//! A rollout as text, for critics and people.

use std::fmt::{self, Write};

use crate::message::{Message, Role};
use crate::rollout::Rollout;
use crate::text::{clip, plain};
use crate::trace::{Action, ModelCall};

/// Writes the trace, the output and the rewards, with no single text longer than `longest`.
pub(crate) fn write(rollout: &Rollout, longest: usize, out: &mut impl Write) -> fmt::Result {
    let mut line =
        |label: &str, text: &str| writeln!(out, "{label}: {}", clip(text, longest).replace('\n', "\n    "));
    let mut last_reply = None;
    for (label, text) in steps(rollout) {
        line(&label, &text)?;
        last_reply = Some(text);
    }
    if let Some(output) =
        rollout.output.as_ref().map(plain).filter(|output| Some(&**output) != last_reply.as_deref())
    {
        line("output", &output)?;
    }
    if let Some(error) = &rollout.error {
        line("the agent failed", error)?;
    }
    for reward in &rollout.rewards {
        if let Some(score) = reward.score {
            let feedback =
                reward.feedback.as_ref().map(|feedback| format!(". {feedback}")).unwrap_or_default();
            line(
                &format!("reward `{}` (weight {})", reward.name, reward.weight),
                &format!("{}{feedback}", short(score)),
            )?;
        }
    }
    match rollout.final_reward {
        Some(reward) => line("final reward", &short(reward)),
        None => line("unscored", &rollout.unscored_because().unwrap_or_default()),
    }
}

/// Each thing that was said or done, with who did it. Trainable system prompts and their examples are left out.
pub(crate) fn steps(rollout: &Rollout) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    let is_swarm = rollout.trace.agents().nth(1).is_some();
    for step in &rollout.trace.steps {
        let mut line = |label: &str, text: String| {
            lines.push((if is_swarm { format!("[{}] {label}", step.agent) } else { label.into() }, text));
        };
        match &step.action {
            Action::Start if is_swarm => line("agent", "starts".into()),
            Action::Start => {}
            Action::Model(call) => model_call(call, &mut line),
            Action::Tool(run) => match &run.result {
                Ok(result) => line(&format!("tool `{}` returned", run.name), result.clone()),
                Err(error) => line(&format!("tool `{}` failed", run.name), error.clone()),
            },
            Action::Reward(value) => line("step reward", short(*value)),
            Action::Event { name, data } => line(&format!("event `{name}`"), plain(data).into_owned()),
        }
    }
    lines
}

fn model_call(call: &ModelCall, line: &mut impl FnMut(&str, String)) {
    let mut turn = |message: &Message, note: &str| {
        let role = if message.role == Role::Assistant { "model" } else { message.role.name() };
        if !message.content.is_empty() || message.tool_calls.is_empty() {
            line(&format!("{role}{note}"), message.content.clone());
        }
        message
            .tool_calls
            .iter()
            .for_each(|tool| line("model calls", format!("{}({})", tool.name, tool.arguments)));
    };
    // Tools' results have steps of their own.
    let is_repeat = |message: &&Message| message.role == Role::Tool && call.continues.is_some();
    call.sent
        .iter()
        .skip(call.preamble)
        .filter(|message| !is_repeat(message))
        .for_each(|message| turn(message, ""));
    match &call.reply {
        Ok(reply) => {
            turn(&reply.to_message(), if reply.truncated { " (cut off at the token limit)" } else { "" })
        }
        Err(error) => line("model error", error.message.clone()),
    }
}

/// A score to three decimals, without trailing zeros.
pub(crate) fn short(score: f64) -> String {
    let rounded = (score * 1e3).round() / 1e3 + 0.0;
    if rounded == 0.0 && score != 0.0 && score.abs() > 1e-12 {
        format!("{score:.1e}")
    } else {
        rounded.to_string()
    }
}
