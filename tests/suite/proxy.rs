//! The recording proxy, with async-openai as its client.

use agentl::reward::tools_called;
use agentl::{Llm, Reply, lit_agent};
use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::CreateChatCompletionRequest;
use futures::TryStreamExt;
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
