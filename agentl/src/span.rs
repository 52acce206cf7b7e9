//! `tracing` spans, with the names of OpenTelemetry's conventions for generative AI.

use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Level, Span, info_span};

use crate::error::ModelError;
use crate::llm::Request;
use crate::message::{Message, Reply, Role};

const TARGET: &str = "agentl";
/// Prompts and replies are recorded only where a subscriber enables this target at `TRACE`.
pub(crate) const CONTENT: &str = "agentl::content";

fn wants_content(span: &Span) -> bool {
    !span.is_disabled() && tracing::enabled!(target: CONTENT, Level::TRACE)
}

pub(crate) fn rollout(agent: &str, id: &str) -> Span {
    info_span!(
        target: TARGET, parent: None, "rollout",
        otel.name = %format_args!("rollout {agent}"),
        otel.status_code = Empty,
        agentl.rollout.id = id,
        agentl.resources.version = Empty,
        agentl.reward = Empty,
        "error.type" = Empty,
    )
}

pub(crate) fn agent(name: &str) -> Span {
    info_span!(
        target: TARGET, "invoke_agent",
        otel.name = %format_args!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = name,
    )
}

pub(crate) fn tool(name: &str, call_id: &str, arguments: &str) -> Span {
    let span = info_span!(
        target: TARGET, "execute_tool",
        otel.name = %format_args!("execute_tool {name}"),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = call_id,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        "error.type" = Empty,
    );
    if wants_content(&span) {
        span.record("gen_ai.tool.call.arguments", arguments);
    }
    span
}

pub(crate) fn end_tool(span: &Span, result: &Result<String, String>) {
    match result {
        Ok(text) if wants_content(span) => _ = span.record("gen_ai.tool.call.result", text.as_str()),
        Ok(_) => {}
        Err(_) => fail(span, "tool_error"),
    }
}

pub(crate) fn model_call(request: &Request) -> Span {
    let operation = if request.embedding { "embeddings" } else { "chat" };
    let span = info_span!(
        target: TARGET, "chat",
        otel.name = %format_args!("{operation} {}", request.model),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = operation,
        gen_ai.provider.name = "openai",
        gen_ai.request.model = request.model,
        gen_ai.request.temperature = request.temperature,
        gen_ai.request.max_tokens = request.max_tokens.map(i64::from),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        "error.type" = Empty,
    );
    if wants_content(&span) {
        let messages: Value = request.messages.iter().map(in_parts).collect();
        span.record("gen_ai.input.messages", messages.to_string());
    }
    span
}

pub(crate) fn end_model_call(span: &Span, result: &Result<Reply, ModelError>) {
    let reply = match result {
        Ok(reply) => reply,
        Err(error) => return fail(span, json!(error.kind).as_str().unwrap_or_default()),
    };
    span.record("gen_ai.usage.input_tokens", reply.usage.input_tokens as i64);
    span.record("gen_ai.usage.output_tokens", reply.usage.output_tokens as i64);
    if wants_content(span) {
        let mut message = in_parts(&reply.to_message());
        message["finish_reason"] = match (reply.truncated, reply.tool_calls.is_empty()) {
            (true, _) => "length".into(),
            (false, true) => "stop".into(),
            (false, false) => "tool_call".into(),
        };
        span.record("gen_ai.output.messages", json!([message]).to_string());
    }
}

pub(crate) fn fail(span: &Span, kind: &str) {
    span.record("otel.status_code", "error").record("error.type", kind);
}

fn in_parts(message: &Message) -> Value {
    let text = match message.role {
        Role::Tool => {
            json!({"type": "tool_call_response", "id": message.tool_call_id, "response": message.content})
        }
        _ => json!({"type": "text", "content": message.content}),
    };
    let calls = message.tool_calls.iter().map(
        |call| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}),
    );
    let parts: Value = (!message.content.is_empty()).then_some(text).into_iter().chain(calls).collect();
    json!({"role": message.role, "parts": parts})
}
