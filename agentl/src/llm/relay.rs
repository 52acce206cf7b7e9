//! Passes a provider's stream on to a client of the proxy, and puts the whole reply together for the record.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::failure::{Cause, Failure};
use super::wire::refuse_embedded_error;

/// The fields that arrive a few characters at a time. Any other is sent whole, and some servers repeat it.
const PIECEMEAL: [&str; 5] = ["content", "refusal", "reasoning", "reasoning_content", "arguments"];

tokio::task_local! {
    /// Set around a call, because async-openai has no way to hand its transport anything for one request.
    pub(super) static RELAY: Arc<Relay>;
}

pub(super) struct Relay {
    pub(super) chunks: UnboundedSender<Value>,
    pub(super) begun: AtomicBool,
}

impl Relay {
    pub(super) fn current() -> Option<Arc<Self>> {
        RELAY.try_with(Arc::clone).ok()
    }

    /// Whether the client has part of a reply, which a second attempt could not take back.
    pub(super) fn has_begun() -> bool {
        Self::current().is_some_and(|relay| relay.begun.load(Ordering::Relaxed))
    }

    /// Returns the body that the provider would have sent without streaming.
    pub(super) async fn pass_on(
        &self,
        bytes: impl Stream<Item = Result<impl AsRef<[u8]>, Failure>>,
        without_key: impl Fn(String) -> String,
    ) -> Result<Value, Failure> {
        let broken = |problem: &str| Failure::new(Cause::Down(None), format!("the stream {problem}"));
        let (mut events, mut whole) = (pin!(bytes.eventsource()), json!({}));
        loop {
            let data = match events.next().await {
                Some(Ok(event)) if event.data == "[DONE]" => break,
                Some(Ok(event)) => without_key(event.data),
                Some(Err(EventStreamError::Transport(failure))) => return Err(failure),
                Some(Err(_)) => return Err(broken("is garbled")),
                None if whole["choices"][0]["finish_reason"].is_string() => break,
                None => return Err(broken("ended early")),
            };
            let chunk = serde_json::from_str(&data).map_err(|_| broken("is not JSON"))?;
            refuse_embedded_error([&chunk, &chunk["choices"][0]])?;
            merge(&mut whole, &chunk);
            self.send(chunk);
        }
        if let Some(choice) = whole.pointer_mut("/choices/0").and_then(Value::as_object_mut) {
            choice.remove("delta").map(|message| choice.insert("message".into(), message));
        }
        whole["object"] = "chat.completion".into();
        Ok(whole)
    }

    /// The reason for the end and the usage wait until the call is recorded, since a client may leave on seeing them.
    fn send(&self, mut chunk: Value) {
        if chunk["choices"][0]["delta"].as_object().is_some_and(|delta| !delta.is_empty()) {
            (chunk["choices"][0]["finish_reason"], chunk["usage"]) = (Value::Null, Value::Null);
            self.begun.store(true, Ordering::Relaxed);
            let _ = self.chunks.send(chunk);
        }
    }
}

fn merge(whole: &mut Value, piece: &Value) {
    let (Value::Object(whole), Value::Object(piece)) = (whole, piece) else { return };
    for (key, new) in piece {
        match (whole.entry(key).or_insert(Value::Null), new) {
            (_, Value::Null) => {}
            (Value::String(old), Value::String(new)) if new.is_empty() || PIECEMEAL.contains(&&**key) => {
                *old += new
            }
            (old @ Value::Object(_), _) => merge(old, new),
            (Value::Array(old), Value::Array(new)) => {
                for item in new {
                    match old.iter_mut().rfind(|known| continues(key, known, item)) {
                        Some(known) => merge(known, item),
                        None => old.push(item.clone()),
                    }
                }
            }
            (old, _) => *old = new.clone(),
        }
    }
}

/// Some servers give every tool call the same index, or none, so a new id also starts a new call.
fn continues(list: &str, known: &Value, item: &Value) -> bool {
    let is_new = item["id"].as_str().is_some_and(|id| !id.is_empty() && known["id"] != id);
    list == "choices" || list == "tool_calls" && known["index"] == item["index"] && !is_new
}
