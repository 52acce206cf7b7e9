//! The routes for workers and clients.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::future::join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{Hub, MAX_QUEUED, guard};
use crate::error::Error;
use crate::executor::client::new_rollout_id;
use crate::executor::protocol::{Bundle, Mode, NewTask, Report, Task, strict_json};
use crate::llm::proxy;
use crate::store::queue::{Channels, StoredTask};
use crate::store::to_json;
use crate::template::to_f_string;

/// Lightning's client gives up on a request after 10 seconds, and sleeps for 5 after an empty one.
const DEFAULT_CLAIM_WAIT: f64 = 7.0;
const LONGEST_WAIT: f64 = 60.0;
/// How often a long poll looks again unprompted, in case a signal from another process was lost.
const SECOND_LOOK: Duration = Duration::from_secs(5);
const LARGEST_CLAIM: u32 = 256;
const LONGEST_NAME: usize = 200;

type Answer<T = Json<Value>> = Result<T, Refusal>;
type Shared = State<Arc<Hub>>;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"detail": self.1}))).into_response()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

pub(super) fn routes(hub: Arc<Hub>) -> Router {
    let routes = Router::new()
        .route("/resources", post(update_resources))
        .route("/resources/{id}", get(resources))
        .route("/tasks", post(queue_task).get(claim_many))
        .route("/tasks/{id}", get(completed).delete(remove))
        .route("/task", get(claim_one))
        .route("/heartbeat", post(heartbeat))
        .route("/rollout", post(report_one))
        .route("/rollouts", post(report_many))
        .with_state(hub);
    proxy::with_body_limit(routes, |status, problem| Refusal(status, problem.into()).into_response())
}

#[derive(Deserialize)]
struct Options {
    agent: Option<String>,
    /// In seconds.
    wait: Option<f64>,
    latest: Option<bool>,
    most: Option<u32>,
}

/// Reads JSON whatever the content type, which `curl -d` gets wrong.
fn read<T: DeserializeOwned>(body: &[u8]) -> Answer<T> {
    serde_json::from_slice(body).map_err(|error| {
        // Keeping track of the path is slow, so that waits until there is an error to place.
        let placed =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body));
        invalid(placed.err().map_or_else(|| error.to_string(), |placed| placed.to_string()))
    })
}

fn invalid(problem: String) -> Refusal {
    Refusal(StatusCode::UNPROCESSABLE_ENTITY, problem)
}

fn checked(name: &str) -> Answer<&str> {
    match (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control) {
        true => Ok(name),
        false => Err(invalid(format!(
            "a name or an id must have 1 to {LONGEST_NAME} bytes, and no control characters"
        ))),
    }
}

fn unknown(what: &str, id: &str) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, format!("there is no {what} `{id}`"))
}

async fn update_resources(State(hub): Shared, Query(options): Query<Options>, body: Bytes) -> Answer {
    let is_known = |key: &String| ["prompts", "examples", "values"].contains(&key.as_str());
    if let Some(key) = read::<Map<String, Value>>(&body)?.keys().find(|key| !is_known(key)) {
        return Err(invalid(format!("`{key}` belongs under `prompts` or `values`")));
    }
    let id = hub.publish(&read::<Bundle>(&body)?.into(), options.latest.unwrap_or(true)).await?;
    Ok(Json(json!({"resources_id": id})))
}

async fn resources(State(hub): Shared, Path(id): Path<String>) -> Answer {
    let stored = hub.queue.resources(Some(checked(&id)?).filter(|id| *id != "latest")).await?;
    let stored = stored.ok_or_else(|| unknown("version of the resources named", &id))?;
    let bundle: Bundle = read(stored.body.as_bytes())?;
    let template = |text: &str| json!({"resource_type": "prompt_template", "template": to_f_string(text), "engine": "f-string"});
    // Lightning has no plain values, but one that is written as a resource of its own, such as a model, passes.
    let own_kind = bundle.values.iter().filter(|(_, value)| value.get("resource_type").is_some());
    let for_lightning = bundle
        .prompts
        .iter()
        .map(|(name, text)| (name, template(text)))
        .chain(own_kind.map(|(name, value)| (name, value.clone())));
    let (mut answer, time) = (json!(bundle), seconds(stored.created));
    answer["resources"] = for_lightning.collect();
    [answer["resources_id"], answer["version"]] = [stored.id.into(), stored.sequence.into()];
    [answer["create_time"], answer["update_time"]] = [time.into(), time.into()];
    Ok(Json(answer))
}

async fn queue_task(State(hub): Shared, body: Bytes) -> Answer {
    let mut task: NewTask = read(&body)?;
    if hub.queued.load(Relaxed) >= MAX_QUEUED {
        return Err(Refusal(
            StatusCode::TOO_MANY_REQUESTS,
            format!("the queue is at its limit of {MAX_QUEUED} tasks"),
        ));
    }
    let (id, agent) = (task.rollout_id.take().unwrap_or_else(new_rollout_id), task.agent.take());
    let wanted = task.resources_id.as_deref().map(checked).transpose()?;
    let agent = checked(agent.as_ref().unwrap_or(&hub.options.default_agent))?;
    if hub.queue.enqueue(checked(&id)?, agent, &to_json(&task), wanted).await? {
        hub.queued.fetch_add(1, Relaxed);
    } else if let Some(wanted) = wanted
        && hub.queue.resources(Some(wanted)).await?.is_none()
    {
        return Err(unknown("version of the resources named", wanted));
    }
    Ok(Json(json!({"rollout_id": id})))
}

async fn claim_one(hub: Shared, Query(options): Query<Options>, headers: HeaderMap) -> Answer {
    let task = claim_many(hub, Query(Options { most: None, ..options }), headers).await?.pop();
    Ok(Json(json!({"is_available": task.is_some(), "task": task})))
}

async fn claim_many(
    State(hub): Shared,
    Query(options): Query<Options>,
    headers: HeaderMap,
) -> Answer<Json<Vec<Task>>> {
    let lease = if options.agent.is_some() { hub.options.lease } else { hub.options.long_lease };
    let (agent, queue) = (checked(options.agent.as_ref().unwrap_or(&hub.options.default_agent))?, &hub.queue);
    let (wait, most) =
        (options.wait.unwrap_or(DEFAULT_CLAIM_WAIT), options.most.unwrap_or(1).clamp(1, LARGEST_CLAIM));
    let look =
        || async { Ok(Some(queue.claim(agent, lease, most).await?).filter(|tasks| !tasks.is_empty())) };
    let claimed = long_poll(&hub, &queue.signals.agents, agent, wait, look).await?.unwrap_or_default();
    hub.counters.claims.fetch_add(claimed.len() as u64, Relaxed);
    if claimed.len() == most as usize {
        // More may be waiting whose signals came while nobody listened.
        queue.signals.agents.wake_one(agent);
    }
    let leased = |stored| {
        let mut task = Task { lease: lease.as_secs_f64(), ..task(stored)? };
        if let Some(ticket) = task.orders().proxy {
            let origin = format!("http://{}", guard::text(&headers, header::HOST));
            task.metadata.insert("openai_base_url".into(), proxy::base_url(&origin, &ticket).into());
        }
        Ok(task)
    };
    claimed.into_iter().map(leased).collect::<Answer<_>>().map(Json)
}

async fn heartbeat(State(hub): Shared, body: Bytes) -> Answer {
    let beat: Report = read(&body)?;
    let attempt = beat.attempt.ok_or_else(|| invalid("send the task's `num_claims` as `attempt`".into()))?;
    match hub.queue.heartbeat(checked(&beat.rollout_id)?, attempt, hub.options.lease).await? {
        true => Ok(Json(json!({"status": "ok"}))),
        false => Err(Refusal(StatusCode::CONFLICT, "this attempt no longer holds the task".into())),
    }
}

async fn report_one(State(hub): Shared, body: Bytes) -> Answer {
    let message = report(&hub, &strict_json(&String::from_utf8_lossy(&body))).await?;
    Ok(Json(json!({"status": "ok", "message": message, "data": null})))
}

/// A report that is late or unwanted does not fail the others, so each has a message of its own.
async fn report_many(State(hub): Shared, body: Bytes) -> Answer<Json<Vec<String>>> {
    let reports: Vec<Box<RawValue>> = read(strict_json(&String::from_utf8_lossy(&body)).as_bytes())?;
    let answers = join_all(reports.iter().map(|json| report(&hub, json.get()))).await;
    let message = |answer: Answer<&str>| match answer {
        Err(Refusal(StatusCode::CONFLICT | StatusCode::NOT_FOUND, cause)) => Ok(format!("ignored: {cause}")),
        other => other.map(String::from),
    };
    answers.into_iter().map(message).collect::<Answer<_>>().map(Json)
}

async fn report(hub: &Hub, json: &str) -> Answer<&'static str> {
    let Report { rollout_id, attempt, .. } = read(json.as_bytes())?;
    let id = checked(&rollout_id)?;
    if hub.queue.complete(id, attempt, json).await? {
        hub.counters.results.fetch_add(1, Relaxed);
        return Ok("stored");
    }
    hub.counters.ignored_results.fetch_add(1, Relaxed);
    match hub.queue.task(id).await?.ok_or_else(|| unknown("task", id))? {
        task if task.result.is_empty() => {
            Err(Refusal(StatusCode::CONFLICT, "this attempt does not hold the task".into()))
        }
        _ => Ok("ignored: the task already has a result"),
    }
}

async fn completed(
    State(hub): Shared,
    Path(id): Path<String>,
    Query(options): Query<Options>,
) -> Answer<Response> {
    let look = || async {
        Ok(Some(hub.queue.task(checked(&id)?).await?.ok_or_else(|| unknown("task", &id))?)
            .filter(|task| !task.result.is_empty()))
    };
    let body = match long_poll(&hub, &hub.queue.signals.tasks, &id, options.wait.unwrap_or(0.0), look).await?
    {
        Some(mut stored) => {
            let result = std::mem::take(&mut stored.result);
            format!(r#"{{"task":{},"result":{result}}}"#, to_json(&task(stored)?))
        }
        None => "null".into(),
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

async fn remove(State(hub): Shared, Path(id): Path<String>) -> Answer {
    hub.queue.remove(checked(&id)?).await?;
    Ok(Json(json!({"status": "ok"})))
}

/// Looks until something is found, the wait is over or the server stops.
async fn long_poll<T, F>(
    hub: &Hub,
    channels: &Channels,
    name: &str,
    wait: f64,
    look: impl Fn() -> F,
) -> Answer<Option<T>>
where
    F: Future<Output = Answer<Option<T>>>,
{
    let deadline = Instant::now() + Duration::try_from_secs_f64(wait.min(LONGEST_WAIT)).unwrap_or_default();
    let subscription = channels.subscribe(name);
    loop {
        // Made before looking, so that a signal in between is not missed.
        let signalled = subscription.notify.notified();
        let found = look().await?;
        if found.is_some() || Instant::now() >= deadline {
            return Ok(found);
        }
        tokio::select! {
            () = signalled => {}
            () = tokio::time::sleep_until(deadline.min(Instant::now() + SECOND_LOOK)) => {}
            () = hub.stopped() => return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping".into())),
        }
    }
}

fn task(stored: StoredTask) -> Answer<Task> {
    let NewTask { input, mode, metadata, .. } = read(stored.body.as_bytes())?;
    Ok(Task {
        rollout_id: stored.id,
        input,
        mode: mode.unwrap_or(Mode::Train),
        resources_id: stored.resources_id,
        create_time: seconds(stored.created),
        last_claim_time: seconds(stored.claimed),
        num_claims: stored.attempts,
        metadata,
        lease: 0.0,
    })
}

fn seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1e3
}
