//! The recording proxy, with async-openai as its client.

use agentl::reward::tools_called;
use agentl::{Llm, Reply, lit_agent};
use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::CreateChatCompletionRequest;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::support::provider::*;
use crate::support::*;

fn request(body: Value) -> CreateChatCompletionRequest {
    serde_json::from_value(body).unwrap()
}

/// Streams a tool call, runs the tool itself, and asks again.
#[lit_agent(rewards(tools_called(["double"])))]
async fn own_tool_loop(word: &str, llm: &Llm) -> anyhow::Result<String> {
    let proxy = llm.proxy().await?;
    let client = Client::with_config(OpenAIConfig::new().with_api_base(proxy.base_url()));
    let mut messages = vec![
        json!({"role": "system", "content": shout_prompt().to_string()}),
        json!({"role": "user", "content": word}),
    ];
    let streamed = request(
        json!({"model": "m", "messages": messages, "stream": true, "stream_options": {"include_usage": true}}),
    );
    let chunks: Vec<_> = client.chat().create_stream(streamed).await?.try_collect().await?;
    anyhow::ensure!(chunks.last().unwrap().usage.is_some() && chunks[1].choices[0].finish_reason.is_some());
    let calls = json!(chunks[0].choices[0].delta.tool_calls);
    messages.extend([
        json!({"role": "assistant", "tool_calls": calls}),
        json!({"role": "tool", "tool_call_id": calls[0]["id"], "content": "8"}),
    ]);
    Ok(client
        .chat()
        .create(request(json!({"model": "m", "messages": messages})))
        .await?
        .choices
        .remove(0)
        .message
        .content
        .unwrap())
}

#[tokio::test]
async fn another_clients_model_and_tool_calls_are_in_the_trace() {
    let llm = Llm::scripted(|request| {
        request.tool_result().map_or_else(|| Reply::tool("double", json!({"n": 4})), Reply::from)
    });
    let rollout = trainer(llm).dev(own_tool_loop::AGENT, json!({"word": "four"})).await.unwrap();
    assert_eq!((rollout.final_reward, rollout.usage.calls), (Some(1.0), 2), "{rollout}");
    assert_says(
        &rollout,
        &["user: four\nmodel calls: double({\"n\":4})\ntool `double` returned: 8\nmodel: 8\n"],
    );
    assert_eq!(rollout.trace.messages(rollout.trace.model_calls().last().unwrap()).len(), 4);
}

#[tokio::test]
async fn it_forwards_whole_requests_to_its_provider_only_and_hides_the_key() {
    let provider = Provider::start(|call| match call.number {
        0 => with_status(
            200,
            json!({"choices": [{"message": {"content": "a"}, "logprobs": 1}], "extra": true}),
        ),
        _ => fails(401, &format!("wrong key {KEY}")),
    })
    .await;
    let proxy = provider.llm("m").proxy().await.unwrap();
    let body = json!({"model": "other", "messages": [{"role": "user", "content": [{"type": "image_url"}]}], "top_p": 0.5});
    let base = proxy.base_url().to_owned();
    let post = async |path: &str| {
        reqwest::Client::new()
            .post(format!("{base}{path}"))
            .bearer_auth("mine")
            .json(&body)
            .send()
            .await
            .unwrap()
    };

    assert_eq!(post("/chat/completions").await.json::<Value>().await.unwrap()["extra"], true);
    assert_eq!(
        (&provider.calls()[0].body, provider.calls()[0].headers["authorization"].to_str().unwrap()),
        (&body, &*format!("Bearer {KEY}"))
    );
    assert_says(post("/chat/completions").await.text().await.unwrap(), &["wrong key [key]"]);
    assert_eq!(post("/files").await.status(), 404);
    let llm = provider.llm("m");
    let closed = llm.proxy().await.unwrap().base_url().to_owned();
    assert_eq!(
        reqwest::Client::new()
            .post(format!("{closed}/chat/completions"))
            .json(&body)
            .send()
            .await
            .unwrap()
            .status(),
        404
    );
    assert_eq!(provider.count(), 2);
}

fn streams(chunks: impl Stream<Item = Value> + Send + 'static) -> Response {
    let events = chunks.map(|chunk| std::io::Result::Ok(format!(": ping\r\n\r\ndata: {chunk}\r\n\r\n")));
    ([("content-type", "text/event-stream; charset=utf-8")], axum::body::Body::from_stream(events))
        .into_response()
}

fn delta(delta: Value) -> Value {
    json!({"id": "c", "choices": [{"index": 0, "delta": delta}]})
}

static FIRST_CHUNK_READ: tokio::sync::Notify = tokio::sync::Notify::const_new();

/// Returns the raw events. It tells the provider when the first has come.
#[lit_agent(rewards(agentl::reward::regex("DONE")))]
async fn listener(word: &str, llm: &Llm) -> anyhow::Result<String> {
    let proxy = llm.proxy().await?;
    let body = json!({"messages": [{"role": "user", "content": word}], "stream": true});
    let request = reqwest::Client::new().post(format!("{}/chat/completions", proxy.base_url())).json(&body);
    let mut response = request.send().await?;
    let first = String::from_utf8(response.chunk().await?.unwrap().into())?;
    FIRST_CHUNK_READ.notify_waiters();
    if word == "endless" {
        return Ok(first);
    }
    Ok(first + &response.text().await?)
}

#[tokio::test]
async fn a_stream_is_passed_on_as_it_arrives_and_recorded_whole() {
    let provider = Provider::start(|call| {
        let tool = |call: Value| delta(json!({"role": "assistant", "tool_calls": [call]}));
        let rest = [
            delta(json!({"content": format!("lo {KEY}")})),
            tool(json!({"index": 0, "id": "a", "function": {"name": "double", "arguments": "{\"n\""}})),
            tool(json!({"index": 0, "id": "", "function": {"name": "double", "arguments": ":4}"}})),
            tool(json!({"index": 0, "id": "b", "function": {"name": "halve", "arguments": "{}"}})),
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
            json!({"choices": null, "usage": {"prompt_tokens": 70, "completion_tokens": 7}}),
        ];
        let first = delta(json!({"content": "Hel"}));
        let rest = stream::once(FIRST_CHUNK_READ.notified()).flat_map(move |()| stream::iter(rest.clone()));
        let (role, not_yet) =
            (delta(json!({"role": "assistant", "content": ""})), json!({"error": {"code": 503}}));
        match call.user() {
            _ if call.number == 0 => streams(stream::iter([role, not_yet])),
            "endless" => streams(stream::repeat(first).then(async |chunk| {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                chunk
            })),
            "broken" => streams(stream::iter([role, first]).chain(rest.take(1))),
            _ => streams(stream::iter([role, first]).chain(rest)),
        }
    })
    .await;
    let trainer = trainer(provider.llm("m"));

    let rollout = trainer.dev(listener::AGENT, json!({"word": "whole"})).await.unwrap();
    assert_eq!(
        (rollout.final_reward, rollout.usage.tokens(), provider.count()),
        (Some(1.0), 77, 2),
        "{rollout}"
    );
    assert_says(&rollout, &["Hello [key]", "double({\"n\":4})", "halve({})"]);
    let events = rollout.output.unwrap().as_str().unwrap().to_owned();
    assert!(!events.contains(KEY) && events.matches("data: ").count() == 7, "{events}");
    assert_says(events, &[r#"{"role":"assistant","content":"Hel"}"#, r#"{"index":1,"id":"b""#]);

    let broken = trainer.dev(listener::AGENT, json!({"word": "broken"})).await.unwrap();
    assert_eq!((broken.final_reward, provider.count()), (None, 3), "a stream that has begun is not repeated");
    assert_says(broken, &["the stream ended early"]);

    let left = trainer.dev(listener::AGENT, json!({"word": "endless"})).await.unwrap();
    assert!(left.usage.output_tokens > 0 && left.trace.model_calls().count() == 1, "{left}");
}

#[tokio::test]
async fn a_provider_that_cannot_count_a_stream_is_asked_for_the_whole_reply() {
    let provider = Provider::start(|call| match call.body["stream"].as_bool() {
        Some(true) => fails(422, "extra field: stream_options"),
        _ => says("whole"),
    })
    .await;
    let rollout = trainer(provider.llm("m")).dev(listener::AGENT, json!({"word": "a"})).await.unwrap();
    assert_eq!((rollout.final_reward, rollout.usage.tokens()), (Some(1.0), 25), "{rollout}");
}
