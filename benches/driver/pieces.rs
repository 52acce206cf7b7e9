//! Rendering and rewards, each by itself.

use std::hint::black_box;
use std::time::Instant;

use agentl::reward::{self, exact};
use agentl::{LitAgent, Llm, Prompt, Rewards, optimizable_prompt};
use anyhow::Result;
use serde_json::json;

use crate::{median, offline, timed};

#[optimizable_prompt]
fn system(product: &str, tone: &str) -> Prompt {
    "You route {product} tickets to the right queue. Keep your tone {tone}, and reply with the queue's name only."
}

struct Echo(reward::Metric);

impl LitAgent for Echo {
    type Input = String;
    type Expected = ();
    type Output = String;

    async fn rollout(&self, input: String, _: &Llm) -> Result<String, agentl::BoxError> {
        Ok(input)
    }

    fn rewards(&self) -> Rewards<String, (), String> {
        Rewards::new().with(self.0.clone())
    }
}

pub fn render_ratio(value_bytes: usize, loaded: bool) -> Result<f64> {
    if loaded {
        let text = system("{product}", "{tone}").to_string().replace("right", "exact");
        agentl::load_str(&format!("format = 1\n[prompts.system]\ntext = {text:?}"))?;
    }
    let value = "x".repeat(value_bytes);
    let seconds = |render: fn(&str, &str) -> String| {
        let start = Instant::now();
        (0..200_000).for_each(|_| drop(black_box(render(black_box(&value), black_box("calm")))));
        start.elapsed().as_secs_f64()
    };
    let plain = |product: &str, tone: &str| {
        format!(
            "You route {product} tickets to the right queue. Keep your tone {tone}, and reply with the queue's name only."
        )
    };
    Ok(median(
        (0..15).map(|_| seconds(|product, tone| system(product, tone).into()) / seconds(plain)).collect(),
    ))
}

pub async fn reward_growth() -> Result<f64> {
    use reward::{contains, forbidden, keywords, length, numeric, regex, token_f1, valid_json};
    let mut totals = [0.0; 2];
    for metric in [
        exact("text"),
        contains("text"),
        token_f1("text"),
        numeric("n", 0.0),
        keywords(["z"]),
        forbidden(["w1"]),
        length(1, 9),
        regex(r"\d$"),
        valid_json(),
    ] {
        for (total, words) in totals.iter_mut().zip([50_000, 500_000]) {
            let text: String = (0..words).map(|n| format!("w{} ", n % 5000)).collect();
            let (task, mut seconds) = (json!({"input": text, "text": text, "n": 1}), Vec::new());
            for _ in 0..5 {
                let (taken, rollout) = timed(offline().dev(Echo(metric.clone()), &task)).await;
                seconds.push(rollout.map(|_| taken)?);
            }
            *total += median(seconds);
        }
    }
    Ok(totals[1] / totals[0])
}
