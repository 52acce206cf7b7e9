//! A client of the server, in its process or over HTTP.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use http::{Method, StatusCode};
use reqwest::Url;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tower::ServiceExt;

use super::protocol::{Bundle, Completed, NewTask};
use crate::error::{Error, Result, with_causes};
use crate::llm::endpoint::{http_client, shown};
use crate::llm::variable;
use crate::resource::Resources;
use crate::rollout::Rollout;
use crate::store::queue::resources_id;
use crate::store::to_json;
use crate::text::clip;

/// How long a server, or its database, may be away before a call fails.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
pub(super) const LONG_POLL: Duration = Duration::from_secs(25);
/// Each request in flight holds a connection, so only this many write at once, and this many wait for a result.
const MOST_WRITING: usize = 64;
const MOST_WAITING: usize = 512;
const CACHED_VERSIONS: usize = 256;

/// Publishes resources, queues tasks and collects rollouts. A [`Server`](crate::Server) is one too.
///
/// While the server or its database restarts, calls wait for up to a minute.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    resources: Arc<Mutex<HashMap<String, Resources>>>,
    /// Held while resources travel, so that rollouts which start together send or fetch them once.
    transfer: Arc<tokio::sync::Mutex<()>>,
    writing: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
}

#[derive(Clone)]
enum Transport {
    InProcess(Router),
    Http { http: reqwest::Client, url: Url, token: Option<Arc<str>> },
}

impl Client {
    /// A client of the server at this URL. A token goes in the URL's credentials, or in `AGENTL_TOKEN`.
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::Setup("the server's URL must start with http:// or https://".into()))?;
        let token = variable("AGENTL_TOKEN")?
            .filter(|_| url.username().is_empty() && url.password().is_none())
            .map(Arc::from);
        Ok(Self::over(Transport::Http { http: http_client(&url)?, url, token }))
    }

    pub(crate) fn in_process(routes: Router) -> Self {
        Self::over(Transport::InProcess(routes))
    }

    fn over(transport: Transport) -> Self {
        let is_remote = matches!(transport, Transport::Http { .. });
        let [writing, waiting] = [MOST_WRITING, MOST_WAITING]
            .map(|most| Semaphore::new(if is_remote { most } else { Semaphore::MAX_PERMITS }).into());
        Self { transport, resources: Arc::default(), transfer: Arc::default(), writing, waiting }
    }

    /// Makes these the resources for tasks that are queued from now on, and returns their id.
    pub async fn update_resources(&self, resources: &Resources) -> Result<String> {
        self.publish(resources, true).await
    }

    /// Queues a task for the workers of an agent, pinned to the latest resources, and returns its id.
    pub async fn queue_task(&self, agent: &str, task: impl Serialize) -> Result<String> {
        let input = serde_json::to_value(task).map_err(|error| Error::data("the task", error))?;
        let id = new_rollout_id();
        self.enqueue(&NewTask {
            input,
            rollout_id: Some(id.clone()),
            agent: Some(agent.into()),
            ..NewTask::default()
        })
        .await
        .map(|()| id)
    }

    /// Waits for a task's rollout. It is `None` if no worker has finished it in time, and can be asked for again.
    pub async fn poll_completed_rollout(&self, id: &str, timeout: Duration) -> Result<Option<Rollout>> {
        let Some(completed) = self.completed(id, timeout).await? else { return Ok(None) };
        let job = completed.task.job(self.resources(&completed.task.resources_id).await?, timeout);
        Ok(Some(completed.into_rollout(job)))
    }

    pub(super) fn is_in_process(&self) -> bool {
        matches!(self.transport, Transport::InProcess(_))
    }

    pub(super) async fn publish(&self, resources: &Resources, as_latest: bool) -> Result<String> {
        let id = resources_id(resources);
        let send = async {
            let (path, bundle) = (format!("/resources?latest={as_latest}"), Bundle::from(resources));
            self.call::<Value>(Method::POST, &path, &bundle).await.map(|_| resources.clone())
        };
        if as_latest { send.await } else { self.transferred(&id, send).await }.map(|_| id)
    }

    pub(super) async fn resources(&self, id: &str) -> Result<Resources> {
        let fetch = async {
            self.call::<Bundle>(Method::GET, &format!("/resources/{id}"), &()).await.map(Into::into)
        };
        self.transferred(id, fetch).await
    }

    /// Resources that both sides are known to have, or else those that `transfer` sends or fetches.
    async fn transferred(
        &self,
        id: &str,
        transfer: impl Future<Output = Result<Resources>>,
    ) -> Result<Resources> {
        let cache = || self.resources.lock().expect("holders do not panic");
        if let Some(known) = cache().get(id) {
            return Ok(known.clone());
        }
        let _turn = self.transfer.lock().await;
        if let Some(known) = cache().get(id) {
            return Ok(known.clone());
        }
        let (resources, mut cache) = (transfer.await?, cache());
        if cache.len() >= CACHED_VERSIONS {
            cache.clear();
        }
        cache.insert(id.into(), resources.clone());
        Ok(resources)
    }

    pub(super) async fn enqueue(&self, task: &NewTask) -> Result<()> {
        self.call::<Value>(Method::POST, "/tasks", task).await.map(drop)
    }

    pub(super) async fn completed(&self, id: &str, timeout: Duration) -> Result<Option<Completed>> {
        let start = Instant::now();
        let _turn = tokio::time::timeout(timeout, self.waiting.acquire()).await;
        loop {
            let wait = timeout.saturating_sub(start.elapsed()).min(LONG_POLL).as_secs_f64();
            let completed: Option<Completed> =
                self.call(Method::GET, &format!("/tasks/{}?wait={wait}", escaped(id)), &()).await?;
            if completed.is_some() || start.elapsed() >= timeout {
                return Ok(completed);
            }
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let body = if method == Method::POST { to_json(body) } else { String::new() };
        let (status, reply) = self.exchange(method, path, body).await?;
        if !status.is_success() {
            return Err(self.refusal(status, &reply));
        }
        serde_json::from_slice(&reply)
            .map_err(|error| Error::Service(format!("{self:?} is no agentl server: {error}")))
    }

    pub(super) fn refusal(&self, status: StatusCode, reply: &[u8]) -> Error {
        let detail = serde_json::from_slice::<Value>(reply)
            .ok()
            .and_then(|reply| Some(reply["detail"].as_str()?.to_owned()));
        let detail = detail.unwrap_or_else(|| String::from_utf8_lossy(reply).into());
        Error::Service(format!("{self:?} answered {status}: {}", clip(&detail, 300)))
    }

    /// Every request is safe to repeat, so one that may have failed is sent again.
    pub(super) async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Vec<u8>)> {
        let mut first_failure = None;
        loop {
            let problem = match self.send(method.clone(), path, body.clone()).await {
                Ok((status, reply)) if status.is_server_error() => self.refusal(status, &reply).to_string(),
                Ok(answer) => return Ok(answer),
                Err(error) => format!("{self:?} cannot be reached: {}", with_causes(&*error)),
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(Error::Stopped(problem));
            }
            tokio::time::sleep(RETRY_INTERVAL.mul_f64(rand::random_range(0.5..1.5))).await;
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Vec<u8>), crate::BoxError> {
        let _turn = if method == Method::GET { None } else { Some(self.writing.acquire().await) };
        match &self.transport {
            Transport::InProcess(routes) => {
                let response = routes
                    .clone()
                    .oneshot(http::Request::builder().method(method).uri(path).body(body)?)
                    .await?;
                Ok((response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await?.into()))
            }
            Transport::Http { http, url, token } => {
                let request = http
                    .request(method, format!("{}{path}", url.as_str().trim_end_matches('/')))
                    .timeout(2 * LONG_POLL);
                let request =
                    token.iter().fold(request.body(body), |request, token| request.bearer_auth(token));
                let response = request.send().await.map_err(reqwest::Error::without_url)?;
                Ok((response.status(), response.bytes().await.map_err(reqwest::Error::without_url)?.into()))
            }
        }
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.transport {
            Transport::InProcess(_) => write!(f, "the server"),
            Transport::Http { url, .. } => write!(f, "the server at {}", shown(url)),
        }
    }
}

pub(crate) fn new_rollout_id() -> String {
    format!("rollout-{:032x}", rand::random::<u128>())
}

/// Text as one segment of a path or one value of a query.
pub(super) fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
