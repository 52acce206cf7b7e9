//! OpenAI's chat format, read leniently: compatible servers omit, add and rename much.

use serde_json::{Value, json};

use super::Request;
use super::failure::{Cause, Failure};
use super::relay::Relay;
use crate::message::{Message, Reply, Role, ToolCall, Usage};
use crate::text::{clip, plain};

/// The parameters that a model has refused.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Refusals {
    pub(super) max_tokens: bool,
    pub(super) temperature: bool,
    pub(super) stream_options: bool,
}

pub(super) fn chat_body(request: &Request, max_tokens: Option<u32>, refusals: Refusals) -> Value {
    let mut body = request.raw.clone().unwrap_or_else(|| own_body(request));
    body["model"] = request.model.as_str().into();
    // The older name comes first, since some servers ignore the newer one without a word.
    let is_newer = refusals.max_tokens || body.get("max_completion_tokens").is_some();
    body.as_object_mut()
        .into_iter()
        .for_each(|body| body.retain(|key, _| key != "temperature" && key != "max_tokens"));
    if let Some(temperature) = request.temperature.filter(|_| !refusals.temperature) {
        body["temperature"] = temperature.into();
    }
    if let Some(limit) = max_tokens {
        body[if is_newer { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
    }
    // Without its usage a stream could not be counted, so such a provider is asked for whole replies.
    if Relay::current().is_some() && !refusals.stream_options {
        (body["stream"], body["stream_options"]) = (true.into(), json!({"include_usage": true}));
    }
    body
}

fn own_body(request: &Request) -> Value {
    let mut body = json!({});
    body["messages"] = request.messages.iter().map(message).collect();
    if !request.tools.is_empty() {
        body["tools"] =
            request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    if let Some(schema) = &request.schema {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    }
    body
}

pub(crate) fn read_message(turn: &Value) -> Message {
    let role = serde::Deserialize::deserialize(&turn["role"]).unwrap_or(Role::User);
    let tool_call_id = turn["tool_call_id"].as_str().map(String::from);
    Message { role, content: content(&turn["content"]), tool_calls: tool_calls(turn), tool_call_id }
}

pub(crate) fn message(message: &Message) -> Value {
    let mut turn = json!({"role": message.role.name(), "content": message.content});
    if !message.tool_calls.is_empty() {
        let call = |call: &ToolCall| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}});
        turn["tool_calls"] = message.tool_calls.iter().map(call).collect();
        if message.content.is_empty() {
            turn["content"] = Value::Null;
        }
    }
    if let Some(id) = &message.tool_call_id {
        turn["tool_call_id"] = id.as_str().into();
    }
    turn
}

pub(super) fn read_chat(body: &Value) -> Result<Reply, Failure> {
    let choice = &body["choices"][0];
    refuse_embedded_error([body, choice])?;
    let turn = &choice["message"];
    if !turn.is_object() || choice["finish_reason"] == "error" {
        return Err(unusable(body));
    }
    let text = [&turn["content"], &turn["refusal"]].into_iter().map(content).find(|text| !text.is_empty());
    let truncated = choice["finish_reason"] == "length";
    Ok(Reply {
        tool_calls: tool_calls(turn),
        truncated,
        usage: usage(body),
        ..text.unwrap_or_default().into()
    })
}

pub(super) fn read_embedding(body: &Value) -> Result<Reply, Failure> {
    refuse_embedded_error([body])?;
    match &body["data"][0]["embedding"] {
        vector @ Value::Array(_) => Ok(Reply { usage: usage(body), ..vector.to_string().into() }),
        _ => Err(unusable(body)),
    }
}

pub(super) fn refuse_embedded_error<const N: usize>(places: [&Value; N]) -> Result<(), Failure> {
    let error = places.into_iter().map(|place| &place["error"]).find(|error| !error.is_null());
    error.map_or(Ok(()), |error| Err(Failure::from_embedded(error)))
}

fn unusable(body: &Value) -> Failure {
    Failure::new(Cause::Down(None), format!("the reply holds no answer: {}", clip(&body.to_string(), 200)))
}

/// A message's text, which may be a string, a list of parts or null.
pub(crate) fn content(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().into(),
    }
}

fn tool_calls(turn: &Value) -> Vec<ToolCall> {
    let call = |(index, call): (usize, &Value)| ToolCall {
        id: call["id"]
            .as_str()
            .filter(|id| !id.is_empty())
            .map_or_else(|| format!("call_{index}"), String::from),
        name: call["function"]["name"].as_str().unwrap_or_default().into(),
        arguments: plain(&call["function"]["arguments"]).into_owned(),
    };
    turn["tool_calls"].as_array().into_iter().flatten().enumerate().map(call).collect()
}

fn usage(body: &Value) -> Usage {
    let count = |name: &str| body["usage"][name].as_u64().unwrap_or(0).min(u32::MAX.into());
    let cost = body["usage"]["cost"].as_f64().unwrap_or(0.0);
    Usage { calls: 1, input_tokens: count("prompt_tokens"), output_tokens: count("completion_tokens"), cost }
}
