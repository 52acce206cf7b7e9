//! Answers a client of the proxy with server-sent events.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::forward::error_body;
use super::relay::{RELAY, Relay};
use crate::error::ModelError;

/// Streams a call's reply as the provider sends it. One that comes whole, as from the store, is a single chunk.
pub(super) async fn respond(
    call: impl Future<Output = Result<Value, ModelError>> + Send + 'static,
    with_usage: bool,
) -> Result<Response, ModelError> {
    let (sender, mut chunks) = tokio::sync::mpsc::unbounded_channel();
    let mut call = Box::pin(RELAY.scope(Relay { chunks: sender, begun: false.into() }.into(), call));
    let first = tokio::select! {
        biased;
        Some(first) = chunks.recv() => first,
        whole = &mut call => {
            let whole = whole?;
            return Ok(event_stream((in_one_chunk(&whole) + &ending(&whole, with_usage)).into()));
        }
    };
    // The call is paid for by now, so it must be counted even if the client leaves.
    let call = tokio::spawn(call);
    let end = async move {
        match call.await.expect("a call does not panic") {
            Ok(whole) => ending(&whole, with_usage),
            Err(error) => event(error_body(&error.message)),
        }
    };
    let chunks = stream::iter([first]).chain(stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(event_stream(Body::from_stream(chunks.map(event).chain(stream::once(end)).map(Ok::<_, Infallible>))))
}

fn event_stream(body: Body) -> Response {
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

fn chunk(whole: &Value, choices: Value, usage: &Value) -> String {
    let mut chunk = whole.clone();
    (chunk["object"], chunk["choices"], chunk["usage"]) =
        ("chat.completion.chunk".into(), choices, usage.clone());
    event(chunk)
}

fn in_one_chunk(whole: &Value) -> String {
    let choice = &whole["choices"][0];
    let mut delta = choice["message"].clone();
    for (index, call) in
        delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().enumerate()
    {
        call.as_object_mut().map(|call| call.insert("index".into(), index.into()));
    }
    let choices =
        json!([{"index": 0, "delta": delta, "finish_reason": null, "logprobs": choice["logprobs"]}]);
    chunk(whole, choices, &Value::Null)
}

fn ending(whole: &Value, with_usage: bool) -> String {
    let reason = whole["choices"][0]["finish_reason"].as_str().unwrap_or("stop");
    let finish = chunk(whole, json!([{"index": 0, "delta": {}, "finish_reason": reason}]), &Value::Null);
    let usage = if with_usage { chunk(whole, json!([]), &whole["usage"]) } else { String::new() };
    finish + &usage + "data: [DONE]\n\n"
}
