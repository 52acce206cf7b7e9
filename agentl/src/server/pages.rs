//! The routes for people and monitors: reports, metrics and health.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::Hub;
use super::routes::Refusal;
use crate::error::{Error, Result};
use crate::report;
use crate::store::record::Run;

pub(super) fn routes(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/", get(async || Redirect::to("/runs")))
        .route("/runs", get(index))
        .route("/runs/{id}", get(run))
        .route("/metrics", get(metrics))
        .with_state(hub)
}

/// It tells nothing, so a load balancer needs no token for it.
pub(super) fn health(hub: Arc<Hub>) -> Router {
    let check = async |State(hub): State<Arc<Hub>>| -> Result<Json<Value>, Refusal> {
        let unhealthy =
            |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "the queue's store does not answer".into());
        hub.queue.task("").await.map(|_| Json(json!({"status": "ok"}))).map_err(unhealthy)
    };
    Router::new().route("/health", get(check)).with_state(hub)
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Index {
    runs: Vec<Run>,
}

async fn index(State(hub): State<Arc<Hub>>) -> Response {
    page(move || {
        let runs = hub.runs().and_then(|store| store.runs()).unwrap_or_default();
        Index { runs }.render().map_err(|error| Error::Store(error.to_string()))
    })
    .await
}

async fn run(State(hub): State<Arc<Hub>>, Path(id): Path<i64>) -> Response {
    page(move || hub.runs().and_then(|store| report::html(&store, store.run(id)?))).await
}

async fn page(render: impl FnOnce() -> Result<String> + Send + 'static) -> Response {
    let private = [
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    match tokio::task::spawn_blocking(render).await {
        Ok(Ok(html)) => (private, Html(html)).into_response(),
        Ok(Err(error)) => Refusal(StatusCode::NOT_FOUND, error.to_string()).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn metrics(State(hub): State<Arc<Hub>>) -> Result<Response, Refusal> {
    let ([queued, running], counters) = (hub.queue.backlog().await?, &hub.counters);
    let mut text = String::new();
    for (name, help, value) in [
        ("tasks_queued", "Tasks that wait for a worker.", queued as u64),
        ("tasks_running", "Tasks that a worker holds.", running as u64),
        ("claims_total", "Tasks that this server handed out.", counters.claims.load(Relaxed)),
        ("results_total", "Results that this server accepted.", counters.results.load(Relaxed)),
        (
            "results_ignored_total",
            "Results that were late, repeated or unknown.",
            counters.ignored_results.load(Relaxed),
        ),
        (
            "leases_expired_total",
            "Tasks taken back from quiet workers.",
            counters.expired_leases.load(Relaxed),
        ),
    ] {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(text, "# HELP agentl_{name} {help}\n# TYPE agentl_{name} {kind}\nagentl_{name} {value}")
            .expect("writing to a string");
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}
