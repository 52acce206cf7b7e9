//! Answers another client's chat request through an [`Llm`], so that it is recorded, retried and counted.

use std::time::{SystemTime, UNIX_EPOCH};

use futures::future::OptionFuture;
use serde_json::{Value, json};

use super::{Backend, Llm, Request, ToolSpec, wire};
use crate::digest::digest;
use crate::error::{ModelError, ModelErrorKind};
use crate::message::{Message, Reply, Role};
use crate::scope::Scope;
use crate::trace::{Action, ModelCall, ToolRun};

impl Llm {
    /// Takes the body of a chat request, and gives the body of its response.
    pub(super) async fn forward(&self, body: Value) -> Result<Value, ModelError> {
        let (scope, request) = (self.scope(), self.foreign_request(body)?);
        let _open = OptionFuture::from(scope.recording().map(|recording| recording.forwarding.read())).await;
        let mut reply = self.model(&request.model).call(&request, &scope).await;
        let response = reply
            .as_mut()
            .map(|reply| reply.raw.take().unwrap_or_else(|| response(&request, reply)))
            .map_err(|error| error.clone());
        trace(&scope, request, reply);
        response
    }

    fn foreign_request(&self, mut body: Value) -> Result<Request, ModelError> {
        let rejected = |problem: &str| ModelError::new(ModelErrorKind::Rejected, problem);
        let messages =
            body["messages"].as_array().ok_or_else(|| rejected("the request has no `messages`"))?;
        if body["n"].as_u64().is_some_and(|choices| choices > 1) {
            return Err(rejected("a trace holds one reply for each call, so `n` must be 1"));
        }
        let mut request = self.request(messages.iter().map(wire::read_message).collect());
        let tool = |tool: &Value| ToolSpec {
            name: wire::content(&tool["function"]["name"]),
            description: wire::content(&tool["function"]["description"]),
            parameters: tool["function"]["parameters"].clone(),
        };
        request.tools = body["tools"].as_array().into_iter().flatten().map(tool).collect();
        request.temperature = body["temperature"].as_f64().or(request.temperature);
        let limit = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
        request.max_tokens = limit.and_then(|limit| limit.try_into().ok()).or(request.max_tokens);
        if let (Backend::Endpoint(_), Some(model)) =
            (&*self.backend, body["model"].as_str().filter(|model| !model.is_empty()))
        {
            request.model = model.into();
        }
        // A request is the same one to the store whether it streams or not.
        body.as_object_mut().into_iter().for_each(|body| body.retain(|key, _| !key.starts_with("stream")));
        Ok(Request { raw: Some(body), ..request })
    }
}

/// Records a call as the continuation of an earlier one where it is, with the tools that the client ran between.
fn trace(scope: &Scope, request: Request, reply: Result<Reply, ModelError>) {
    let Some(recording) = scope.recording() else { return };
    // Clients send the model's turns back with changes of their own, so only the others name a conversation.
    let name = |turns: &[Message]| {
        digest(&turns.iter().filter(|turn| turn.role != Role::Assistant).collect::<Vec<_>>())
    };
    let messages = request.messages;
    let latest = messages.iter().rposition(|turn| turn.role == Role::Assistant);
    let earlier = latest.and_then(|at| Some((recording.conversation(name(&messages[..at]))?, at)));
    let sent = messages[earlier.map_or(0, |(_, at)| at + 1)..].to_vec();
    for call in earlier.iter().flat_map(|&(_, at)| &messages[at].tool_calls) {
        if let Some(result) = sent.iter().find(|turn| turn.tool_call_id.as_ref() == Some(&call.id)) {
            let (name, arguments) = (call.name.clone(), call.parsed_arguments());
            scope.record(|| {
                Action::Tool(ToolRun { name, arguments, result: Ok(result.content.clone()), seconds: 0.0 })
            });
        }
    }
    let preamble = sent
        .first()
        .is_some_and(|first| first.role == Role::System && recording.has_prompt_like(&first.content))
        .into();
    let call = ModelCall {
        model: request.model,
        continues: earlier.map(|(step, _)| step),
        sent,
        preamble,
        prompt: None,
        reply,
    };
    if let Some(step) = scope.record(|| Action::Model(call)) {
        recording.name_conversation(name(&messages), step);
    }
}

/// OpenAI's form of a reply from a model that is not at an endpoint.
fn response(request: &Request, reply: &Reply) -> Value {
    let finish_reason = match (reply.truncated, reply.tool_calls.is_empty()) {
        (true, _) => "length",
        (false, true) => "stop",
        (false, false) => "tool_calls",
    };
    json!({
        "id": format!("chatcmpl-{:016x}", digest(request)),
        "object": "chat.completion",
        "created": SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "model": request.model,
        "choices": [{"index": 0, "message": wire::message(&reply.to_message()), "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": reply.usage.input_tokens,
            "completion_tokens": reply.usage.output_tokens,
            "total_tokens": reply.usage.tokens(),
        },
    })
}

/// OpenAI's form of an error, as a response or as an event.
pub(super) fn error_body(message: &str) -> Value {
    json!({"error": {"message": message, "type": "agentl_proxy"}})
}
