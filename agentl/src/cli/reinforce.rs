//! `rl`: the agent's side of Agent Lightning 1.0, whose controller starts one process for each rollout.

use clap::Args;
use serde_json::{Map, Value, json};

use super::Said;
use crate::agent::LitAgent;
use crate::error::{Error, Result, with_causes};
use crate::llm::endpoint::http_client;
use crate::llm::{Endpoint, Llm};
use crate::trainer::Trainer;

#[derive(Args)]
pub(super) struct RlOptions {
    /// A field of the task and the environment variable that holds it, once for each field
    #[arg(long = "field", value_name = "FIELD=VARIABLE", required = true)]
    fields: Vec<String>,
    /// The model to ask the controller's proxy for [default: this program's]
    #[arg(long)]
    model: Option<String>,
}

impl RlOptions {
    pub(super) async fn run(self, trainer: Trainer, agent: impl LitAgent) -> Result<Said> {
        let variable = |name: &str| {
            std::env::var(name)
                .map_err(|_| Error::Setup(format!("{name} is not set; the controller sets it")))
        };
        let field = |field: &String| {
            let (name, source) = field
                .split_once('=')
                .ok_or_else(|| Error::Setup(format!("write `--field {field}=VARIABLE`")))?;
            Ok((name.to_owned(), Value::from(variable(source)?)))
        };
        let task: Map<_, _> = self.fields.iter().map(field).collect::<Result<_>>()?;
        let (key, events) = (variable("AGL_KEY")?, variable("AGL_EVENT_URL")?);
        let events = events.parse().map_err(|_| Error::Setup("AGL_EVENT_URL is not a URL".into()))?;
        let endpoint = Endpoint::new(&variable("AGL_OPENAI_BASE_URL")?).key(&key);
        let policy =
            trainer.llm.moved_to(Llm::at(endpoint, self.model.as_deref().unwrap_or(trainer.llm.name()))?);

        // Rewards keep the program's own model, or their calls would be trained on too.
        let judge = trainer.judge_model();
        let mut trainer = trainer.judge(judge);
        trainer.llm = policy;
        let rollout = trainer.dev(agent, task).await?;
        let reward = rollout
            .final_reward
            .ok_or_else(|| Error::Service(rollout.unscored_because().unwrap_or_default()))?;
        let event = json!({"event_type": "reward", "data": {"value": reward}});
        let sent = http_client(&events)?
            .post(events)
            .bearer_auth(key)
            .json(&event)
            .timeout(std::time::Duration::from_secs(60))
            .send()
            .await;
        let failed = |error: reqwest::Error| {
            Error::Service(format!("the reward was not delivered: {}", with_causes(&error.without_url())))
        };
        sent.and_then(reqwest::Response::error_for_status).map_err(failed)?;
        Ok(Said::new(&rollout, &rollout))
    }
}
