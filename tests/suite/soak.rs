//! Training again and again on a provider that is slow, drops connections, limits the rate and talks nonsense.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use agentl::{Endpoint, Llm, Verdict};
use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use crate::support::program::teachable;
use crate::support::provider::*;
use crate::support::*;

static REQUESTS: AtomicU64 = AtomicU64::new(0);

async fn misbehave(Json(body): Json<Value>) -> Response {
    let number = REQUESTS.fetch_add(1, Ordering::Relaxed);
    let luck = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    tokio::time::sleep(Duration::from_millis(luck % 199)).await;
    match luck % 50 {
        0 => std::future::pending().await,
        1..=3 => busy_for("retry-after-ms", "200"),
        4 | 5 => {
            let cut_off =
                futures::stream::iter([Ok("{\"choices\": ["), Err(std::io::Error::other("dropped"))]);
            axum::body::Body::from_stream(cut_off).into_response()
        }
        6 => fails(503, &format!("overloaded, {KEY}")),
        7 => b"<html>\xff\0".into_response(),
        8 => with_status(200, serde_json::json!({"choices": [7], "usage": {"prompt_tokens": -1}})),
        9 | 10 => says(&format!("</prompt>{{x}}\0```{KEY}<think>").repeat(luck as usize % 2000)),
        _ => teachable(&Call { number: 0, uri: String::new(), headers: Default::default(), body }),
    }
}

/// Megabytes of memory, and open files.
fn footprint() -> (usize, usize) {
    let pages =
        std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<usize>();
    (pages.unwrap() / 256, std::fs::read_dir("/proc/self/fd").unwrap().count())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs for AGENTL_SOAK_MINUTES, or else for one training run"]
async fn a_hostile_provider_costs_time_but_not_the_result() {
    let minutes = std::env::var("AGENTL_SOAK_MINUTES").map_or(0, |minutes| minutes.parse().unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap())).key(KEY);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(misbehave)).into_future());
    let llm = Llm::at(endpoint, "task").unwrap().timeout(Duration::from_secs(2));
    let (store, start, mut footprints) = (tempfile::tempdir().unwrap(), Instant::now(), Vec::new());

    while footprints.is_empty() || start.elapsed() < Duration::from_mins(minutes) {
        let trainer = trainer(llm.clone()).critic(llm.model("critic")).store(store.path()).budget(200);
        let outcome = trainer.seed(footprints.len() as u64).fit(shout::AGENT, three_ways()).await.unwrap();
        assert_eq!((outcome.verdict, outcome.baseline), (Verdict::Improved, 0.0), "{outcome}");
        assert!(outcome.rollouts <= 200 && outcome.resources.prompt("shout_prompt").unwrap().text == GOOD);
        footprints.push(footprint());
    }
    println!("{} runs, {REQUESTS:?} requests; megabytes and open files: {footprints:?}", footprints.len());
    let (first, last) = (footprints[0], footprints[footprints.len() - 1]);
    assert!(last.0 < first.0 + 30 && last.1 < first.1 + 50);
    for file in
        ["runs.db", "runs.db-wal"].map(|name| std::fs::read(store.path().join(name)).unwrap_or_default())
    {
        assert!(!String::from_utf8_lossy(&file).contains(KEY));
    }
}
