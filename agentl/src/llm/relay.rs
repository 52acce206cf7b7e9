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

    /// Returns the body that the provider would have sent without streaming, up to where the client left.
    pub(super) async fn pass_on(
        &self,
        bytes: impl Stream<Item = Result<impl AsRef<[u8]>, Failure>>,
        without_key: impl Fn(String) -> String,
    ) -> Result<Value, Failure> {
        let broken = |problem: &str| Failure::new(Cause::Down(None), format!("the stream {problem}"));
        let (mut events, mut whole) = (pin!(bytes.eventsource()), json!({}));
        while !self.chunks.is_closed() {
            let has_finished = whole["choices"][0]["finish_reason"].as_str().is_some_and(|it| !it.is_empty());
            let data = match events.next().await {
                Some(Ok(event)) if event.data.trim().is_empty() => continue,
                Some(Ok(event)) if event.data != "[DONE]" => without_key(event.data),
                Some(Err(EventStreamError::Transport(failure))) => return Err(failure),
                Some(Err(_)) => return Err(broken("is garbled")),
                _ if has_finished => break,
                _ => return Err(broken("ended early")),
            };
            let chunk = serde_json::from_str(&data).map_err(|_| broken("is not JSON"))?;
            refuse_embedded_error([&chunk, &chunk["choices"][0]])?;
            merge(&mut whole, &chunk);
            self.send(chunk, &whole);
        }
        if let Some(choice) = whole.pointer_mut("/choices/0").and_then(Value::as_object_mut) {
            choice.remove("delta").map(|message| choice.insert("message".into(), message));
        }
        whole["object"] = "chat.completion".into();
        Ok(whole)
    }

    /// Chunks that say nothing wait for one that does, so that until then a failure can be retried.
    fn send(&self, chunk: Value, whole: &Value) {
        let is_news = |(key, value): (&String, &Value)| key != "role" && !value.is_null() && value != "";
        if !chunk["choices"][0]["delta"].as_object().is_some_and(|delta| delta.iter().any(is_news)) {
            return;
        }
        let mut chunk = if self.begun.swap(true, Ordering::Relaxed) { chunk } else { whole.clone() };
        // These wait until the call is recorded, since a client may leave on seeing them.
        (chunk["choices"][0]["finish_reason"], chunk["usage"]) = (Value::Null, Value::Null);
        let known = whole["choices"][0]["delta"]["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        let calls = chunk.pointer_mut("/choices/0/delta/tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten().filter(|call| call.is_object()) {
            call["index"] = known.iter().rposition(|known| continues(known, call)).into();
        }
        let _ = self.chunks.send(chunk);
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
            (Value::Array(old), Value::Array(new)) if key == "choices" || key == "tool_calls" => {
                for item in new {
                    match old.iter_mut().rfind(|known| key == "choices" || continues(known, item)) {
                        Some(known) => merge(known, item),
                        None => old.push(item.clone()),
                    }
                }
            }
            (Value::Array(old), Value::Array(new)) => old.extend_from_slice(new),
            (old, _) => *old = new.clone(),
        }
    }
}

/// Some servers give every tool call the same index, or none, so a new id also starts a new call.
fn continues(known: &Value, call: &Value) -> bool {
    known["index"] == call["index"] && call["id"].as_str().is_none_or(|id| id.is_empty() || known["id"] == id)
}
