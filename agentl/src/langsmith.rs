//! Data sets from LangSmith, and evaluations logged to it. Routes and paging follow its official Python client.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Map, Value, json};

use crate::dataset::Dataset;
use crate::error::{Error, Result, with_causes};
use crate::llm::endpoint::http_client;
use crate::llm::failure::{Cause, Failure};
use crate::rollout::Rollout;
use crate::text::listed;
use crate::trainer::evaluation::Evaluation;

const PAGE: usize = 100;
const ATTEMPTS: u32 = 6;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const UPLOADS_AT_ONCE: usize = 8;

/// A client of LangSmith.
///
/// ```no_run
/// # async fn example() -> agentl::Result<()> {
/// let data = agentl::LangSmith::from_env()?.dataset("travel-questions").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LangSmith {
    http: reqwest::Client,
    url: String,
    key: String,
    headers: HeaderMap,
}

struct Example {
    id: Value,
    inputs: Value,
    row: Value,
}

impl LangSmith {
    /// Reads `LANGSMITH_API_KEY`, and `LANGSMITH_ENDPOINT` and `LANGSMITH_WORKSPACE_ID` if they are set.
    pub fn from_env() -> Result<Self> {
        let (url, key) = crate::llm::environment::langsmith()?;
        let mut headers = HeaderMap::new();
        for (name, text) in [
            ("x-api-key", Some(key.clone())),
            ("x-tenant-id", crate::llm::variable("LANGSMITH_WORKSPACE_ID")?),
        ] {
            let value = text.map(HeaderValue::try_from).transpose();
            headers.extend(
                value
                    .map_err(|_| Error::Setup("a LangSmith setting holds a control character".into()))?
                    .map(|value| (http::HeaderName::from_static(name), value)),
            );
        }
        let parsed = url.parse().map_err(|_| Error::Setup("LANGSMITH_ENDPOINT is not a URL".into()))?;
        Ok(Self { http: http_client(&parsed)?, url, key, headers })
    }

    /// The examples of the data set with this name. Each row has an example's `inputs` and `outputs` side by side.
    pub async fn dataset(&self, name: &str) -> Result<Dataset> {
        let (_, examples) = self.examples(name).await?;
        Ok(Dataset::new(examples.into_iter().map(|example| example.row))?.named(&format!("langsmith:{name}")))
    }

    /// Logs an evaluation as an experiment on a data set, and returns the experiment's name, which starts with `label`.
    ///
    /// It sends each row with its output and rewards.
    pub async fn log(&self, evaluation: &Evaluation, dataset: &str, label: &str) -> Result<String> {
        let (dataset_id, examples) = self.examples(dataset).await?;
        let examples: HashMap<_, _> = examples.iter().map(|example| (&example.row, example)).collect();
        let (id, name) = (uuid(), format!("{label}-{:08x}", rand::random::<u32>()));
        self.request(
            Method::POST,
            "/sessions",
            &[],
            Some(json!({"id": id, "name": name, "reference_dataset_id": dataset_id})),
        )
        .await?;
        let (examples, session) = (&examples, (id.as_str(), name.as_str()));
        let uploads = futures::stream::iter(evaluation.rollouts()).map(|rollout| async move {
            let rollout = rollout?;
            self.log_rollout(&rollout, examples.get(&rollout.task).copied(), session).await
        });
        uploads.buffer_unordered(UPLOADS_AT_ONCE).try_collect::<()>().await?;
        Ok(name)
    }

    async fn log_rollout(
        &self,
        rollout: &Rollout,
        example: Option<&Example>,
        (session_id, session_name): (&str, &str),
    ) -> Result<()> {
        let (id, time) = (uuid(), |time: SystemTime| humantime::format_rfc3339_micros(time).to_string());
        let run = json!({
            "id": id,
            "name": rollout.trace.agents().next().unwrap_or("rollout"),
            "run_type": "chain",
            "session_name": session_name,
            "reference_example_id": example.map(|example| &example.id),
            "inputs": example.map_or(&rollout.task, |example| &example.inputs),
            "outputs": {"output": rollout.output},
            "error": rollout.error,
            "start_time": time(rollout.start),
            "end_time": time(rollout.end),
        });
        self.request(Method::POST, "/runs", &[], Some(run)).await?;
        let rewards = rollout
            .rewards
            .iter()
            .map(|reward| (reward.name.as_str(), reward.score, reward.feedback.as_deref()));
        for (key, score, comment) in rewards.chain([("final_reward", rollout.final_reward, None)]) {
            // The service keeps four decimals, and refuses more.
            let Some(score) = score.map(|score| (score * 1e4).round() / 1e4) else { continue };
            let feedback = json!({
                "id": uuid(), "run_id": id, "session_id": session_id, "key": key, "score": score, "comment": comment,
                "feedback_source": {"type": "api"},
            });
            self.request(Method::POST, "/feedback", &[], Some(feedback)).await?;
        }
        Ok(())
    }

    async fn examples(&self, name: &str) -> Result<(String, Vec<Example>)> {
        let found = self.request(Method::GET, "/datasets", &[("limit", "1"), ("name", name)], None).await?;
        let id = found[0]["id"]
            .as_str()
            .ok_or_else(|| Error::Service(format!("LangSmith has no data set `{name}`")))?;
        let mut examples = Vec::new();
        loop {
            let query =
                [("dataset", id), ("limit", &PAGE.to_string()), ("offset", &examples.len().to_string())];
            let Value::Array(page) = self.request(Method::GET, "/examples", &query, None).await? else {
                return Err(Error::Service("LangSmith's list of examples is not a list".into()));
            };
            page.iter()
                .try_for_each(|example| Example::read(example, name).map(|example| examples.push(example)))?;
            if page.len() < PAGE {
                return Ok((id.into(), examples));
            }
        }
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Value> {
        let request = self
            .http
            .request(method, format!("{}{path}", self.url))
            .headers(self.headers.clone())
            .query(query);
        let request =
            body.iter().fold(request.timeout(Duration::from_secs(60)), |request, body| request.json(body));
        let mut attempts = 0;
        loop {
            attempts += 1;
            let broken =
                |error: reqwest::Error| Failure::new(Cause::Down(None), with_causes(&error.without_url()));
            let exchange = async {
                let response =
                    request.try_clone().expect("the body is in memory").send().await.map_err(broken)?;
                let (status, headers) = (response.status(), response.headers().clone());
                let text = response.text().await.map_err(broken)?;
                // Ids are ours, so a conflict means that an earlier attempt arrived.
                match status.is_success() || status == 409 && attempts > 1 {
                    true => Ok(text.parse().unwrap_or_default()),
                    false => Err(Failure::from_status(
                        status.as_u16(),
                        &headers,
                        &text.replace(&self.key, "[key]"),
                    )),
                }
            };
            match exchange.await {
                Ok(reply) => return Ok(reply),
                Err(Failure { cause: Cause::RateLimited(wait) | Cause::Down(wait), .. })
                    if attempts < ATTEMPTS && wait < Some(LONGEST_WAIT) =>
                {
                    tokio::time::sleep(wait.unwrap_or(Duration::from_millis(250) * (1 << attempts))).await;
                }
                Err(failure) => return Err(Error::Service(format!("LangSmith {path}: {failure}"))),
            }
        }
    }
}

impl std::fmt::Debug for LangSmith {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LangSmith").finish_non_exhaustive()
    }
}

impl Example {
    fn read(example: &Value, dataset: &str) -> Result<Self> {
        let [inputs, outputs] =
            ["inputs", "outputs"].map(|side| example[side].as_object().cloned().unwrap_or_else(Map::new));
        let clashes: Vec<_> = outputs
            .iter()
            .filter(|(key, value)| inputs.get(*key).is_some_and(|input| input != *value))
            .map(|(key, _)| key)
            .collect();
        if !clashes.is_empty() {
            let problem = format!(
                "{} is in both `inputs` and `outputs`, and one would hide the other; rename one",
                listed(clashes)
            );
            return Err(Error::data(format!("langsmith:{dataset}, example {}", example["id"]), problem));
        }
        Ok(Self {
            id: example["id"].clone(),
            inputs: inputs.clone().into(),
            row: inputs.into_iter().chain(outputs).collect(),
        })
    }
}

fn uuid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}
