//! Models that cost almost nothing, so that what is timed is the client. Each is chosen by its name.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    model: String,
    messages: Vec<IgnoredAny>,
}

pub async fn serve(delay: Duration) -> Result<f64> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(16_384)?;
    println!("http://{}/v1", listener.local_addr()?);
    let routes = axum::Router::new().fallback(move |body| answer(body, delay));
    axum::serve(listener, routes.layer(axum::extract::DefaultBodyLimit::disable())).await?;
    Ok(0.0)
}

async fn answer(body: String, delay: Duration) -> Json<Value> {
    static REVISIONS: AtomicU64 = AtomicU64::new(0);
    let Request { model, messages } = serde_json::from_str(&body).expect("a chat request");
    if !delay.is_zero() {
        // tokio's timer would add about 2 ms.
        let delay = if model == "critic" { 10 * delay } else { delay };
        tokio::task::spawn_blocking(move || std::thread::sleep(delay)).await.expect("a sleep does not panic");
    }
    let says = |text: &str| json!({"role": "assistant", "content": text});
    let message = match (model.as_str(), model.strip_prefix("steps-").and_then(|steps| steps.parse().ok())) {
        ("critic", _) => says(&format!(
            "<prompt>Route the ticket by rule {}.</prompt>",
            REVISIONS.fetch_add(1, Ordering::Relaxed)
        )),
        ("fallible", _) if hash(&body).is_multiple_of(3) => says("fraud"),
        ("dspy", _) => says("[[ ## answer ## ]]\nbilling\n\n[[ ## completed ## ]]"),
        (_, Some(steps)) if messages.len() / 2 < steps => {
            let call = json!({"name": "look_up", "arguments": r#"{"account": 7}"#});
            json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]})
        }
        _ => says("billing"),
    };
    let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 40, "completion_tokens": 1, "total_tokens": 41});
    Json(
        json!({"id": "1", "object": "chat.completion", "created": 0, "model": model, "choices": [choice], "usage": usage}),
    )
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}
