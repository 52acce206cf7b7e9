//! How OpenAI-compatible servers really behave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use agentl::{Endpoint, Error, Llm, ModelErrorKind};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::provider::*;
use crate::support::*;

fn kind(error: Error) -> ModelErrorKind {
    match error {
        Error::Model(error) => error.kind,
        other => panic!("not a model error: {other}"),
    }
}

async fn answer_to(body: Value) -> agentl::Result<String> {
    let provider = Provider::start(move |_| with_status(200, body.clone())).await;
    provider.llm("m").retry_for(Duration::ZERO).ask("s", "u").await
}

#[tokio::test]
async fn a_request_has_the_model_the_messages_and_the_key() {
    let provider = Provider::start(|_| says("hello")).await;
    let endpoint = Endpoint::new(&format!("{}/", provider.url)).key(&format!("{KEY}\n"));
    let llm = Llm::at(endpoint, "small").unwrap().temperature(0.5).max_tokens(9);
    assert_eq!(llm.ask("Be kind.", "Hi").await.unwrap(), "hello");

    let call = &provider.calls()[0];
    assert_eq!(call.uri, "/v1/chat/completions");
    assert_eq!(call.headers["authorization"], format!("Bearer {KEY}"));
    let messages = json!([{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]);
    assert_eq!(
        call.body,
        json!({"model": "small", "messages": messages, "temperature": 0.5, "max_tokens": 9})
    );
}

#[tokio::test]
async fn azure_has_its_own_path_and_header() {
    let provider = Provider::start(|_| says("hello")).await;
    let endpoint = Endpoint::azure(provider.url.trim_end_matches("/v1"), "2024-10-21").key(KEY);
    Llm::at(endpoint, "my-gpt").unwrap().ask("s", "u").await.unwrap();
    let call = &provider.calls()[0];
    assert_eq!(call.uri, "/openai/deployments/my-gpt/chat/completions?api-version=2024-10-21");
    assert_eq!(call.headers["api-key"], KEY);
    assert!(!call.headers.contains_key("authorization"));
}

#[test]
fn a_bad_key_or_url_is_an_error_that_shows_neither() {
    let error =
        Llm::at(Endpoint::new("http://localhost/v1").key("sk-first\nsecond"), "m").unwrap_err().to_string();
    assert!(error.contains("line break") && !error.contains("sk-first"));
    assert_says(Llm::at(Endpoint::new("localhost:8080"), "m").unwrap_err(), &["http://"]);
    let llm = Llm::at(Endpoint::new("http://me:secret@localhost/v1?key=secret").key(KEY), "m").unwrap();
    assert!(!format!("{llm:?}").contains("secret"));
}

#[tokio::test]
async fn sparse_and_unusual_replies_are_read() {
    let message = |message: Value| json!({"choices": [{"message": message}]});
    let groq = json!({"service_tier": "on_demand", "choices": [{"finish_reason": "eos", "message": {"content": "a"}}]});
    for (body, expected) in [
        (message(json!({"content": "a"})), "a"),
        (groq, "a"),
        (message(json!({"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]})), "ab"),
        (message(json!({"content": null, "reasoning_content": "hmm"})), ""),
        (message(json!({"content": "a", "reasoning_content": "hmm"})), "a"),
        (message(json!({"content": "<think>hmm</think>\n\na"})), "a"),
        (message(json!({"content": "hmm</think>a"})), "a"),
        (message(json!({"content": "<think>hmm, and so"})), ""),
        (message(json!({"content": "Write <think>..</think> first"})), "Write <think>..</think> first"),
    ] {
        assert_eq!(answer_to(body).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn an_error_inside_a_200_is_an_error() {
    let in_choice =
        json!({"choices": [{"error": {"code": 502, "message": "upstream"}, "message": {"content": "par"}}]});
    for (body, expected) in [
        (json!({"error": {"code": 402, "message": "no credit"}}), ModelErrorKind::Refused),
        (json!({"error": {"code": 429, "message": "busy"}}), ModelErrorKind::Unavailable),
        (in_choice, ModelErrorKind::Unavailable),
        (
            json!({"choices": [{"finish_reason": "error", "message": {"content": "par"}}]}),
            ModelErrorKind::Unavailable,
        ),
        (json!({"choices": []}), ModelErrorKind::Unavailable),
    ] {
        assert_eq!(kind(answer_to(body).await.unwrap_err()), expected);
    }
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let faults: [fn() -> Response; 5] = [
        || fails(429, "an integer code"),
        || fails(408, "too slow"),
        || (StatusCode::BAD_GATEWAY, "<html>Bad gateway</html>").into_response(),
        || (StatusCode::TOO_MANY_REQUESTS, "<html>Slow down</html>").into_response(),
        || "<html>A captive portal</html>".into_response(),
    ];
    let tries = faults.map(async |fault| {
        let provider = Provider::start(move |call| if call.number == 0 { fault() } else { says("ok") }).await;
        (provider.llm("m").ask("s", "u").await.unwrap(), provider.count())
    });
    assert_eq!(futures::future::join_all(tries).await, vec![("ok".to_owned(), 2); 5]);
}

#[tokio::test]
async fn lasting_faults_are_sent_once() {
    let quota = json!({"error": {"message": "You exceeded your quota", "type": "insufficient_quota", "code": "insufficient_quota"}});
    let overflow = json!({"error": {"code": 400, "type": "exceed_context_size_error", "message": "request (931 tokens) is too large"}});
    for (status, body, expected) in [
        (429, quota, ModelErrorKind::Refused),
        (401, json!({}), ModelErrorKind::Refused),
        (404, json!({"error": "model not found"}), ModelErrorKind::Refused),
        (400, overflow, ModelErrorKind::ContextOverflow),
        (400, json!({"error": {"code": "context_length_exceeded"}}), ModelErrorKind::ContextOverflow),
        (400, json!({"error": {"code": "content_filter"}}), ModelErrorKind::Rejected),
    ] {
        let provider = Provider::start(move |_| with_status(status, body.clone())).await;
        assert_eq!(kind(provider.llm("m").ask("s", "u").await.unwrap_err()), expected);
        assert_eq!(provider.count(), 1);
    }
}

#[tokio::test]
async fn retry_after_is_honoured_but_not_for_ever() {
    for (header, value) in [("retry-after", "0.7"), ("retry-after-ms", "700")] {
        let provider =
            Provider::start(move |call| if call.number == 0 { busy_for(header, value) } else { says("ok") })
                .await;
        let start = Instant::now();
        provider.llm("m").ask("s", "u").await.unwrap();
        assert!(start.elapsed() >= Duration::from_millis(700));
    }
    for far_off in ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let provider = Provider::start(move |_| busy_for("retry-after", far_off)).await;
        assert_eq!(kind(provider.llm("m").ask("s", "u").await.unwrap_err()), ModelErrorKind::Unavailable);
        assert_eq!(provider.count(), 1);
    }
}

#[tokio::test]
async fn concurrency_backs_off_under_429s() {
    let in_flight = Arc::new(AtomicUsize::new(0));
    let provider = Provider::start_async(move |_| {
        let in_flight = in_flight.clone();
        async move {
            let is_over = in_flight.fetch_add(1, SeqCst) >= 4;
            tokio::time::sleep(Duration::from_millis(if is_over { 0 } else { 10 })).await;
            in_flight.fetch_sub(1, SeqCst);
            if is_over { busy_for("retry-after", "0") } else { says("ok") }
        }
    })
    .await;
    let llm = provider.llm("m");
    futures::future::try_join_all((0..200).map(|_| llm.ask("s", "u"))).await.unwrap();
    // The first burst is refused nearly whole. With no back-off, every later one would be too.
    assert!(provider.count() < 560, "{} requests", provider.count());
}

#[tokio::test]
async fn a_hung_request_times_out_and_is_tried_once_more() {
    let provider = Provider::start_async(|_| std::future::pending()).await;
    let error = provider.llm("m").timeout(Duration::from_millis(200)).ask("s", "u").await.unwrap_err();
    assert_eq!((kind(error), provider.count()), (ModelErrorKind::TimedOut, 2));
}

#[tokio::test]
async fn a_wrong_address_is_reported_quickly() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let llm = Llm::at(Endpoint::new(&format!("http://127.0.0.1:{port}/v1")), "m").unwrap();
    assert_says(llm.ask("s", "u").await.unwrap_err(), &[&port.to_string(), "tried 3 times"]);
}

#[tokio::test]
async fn a_reasoning_model_is_asked_again_without_what_it_refuses() {
    let provider =
        Provider::start(|call| match (call.body.get("max_tokens"), call.body.get("temperature")) {
            (Some(_), _) => {
                fails(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
            }
            (_, Some(_)) => {
                fails(400, "Unsupported value: 'temperature' does not support 0 with this model.")
            }
            _ => says("ok"),
        })
        .await;
    let llm = provider.llm("o-next").temperature(0.0).max_tokens(50);
    assert_eq!([llm.ask("s", "u").await.unwrap(), llm.ask("s", "u").await.unwrap()], ["ok", "ok"]);
    assert_eq!(provider.count(), 4, "the second call knows better");
    assert_eq!(provider.calls()[3].body["max_completion_tokens"], 50);
}

#[tokio::test]
async fn a_key_that_the_server_echoes_is_removed() {
    let provider = Provider::start(|call| match call.number {
        0 => fails(401, &format!("Incorrect API key provided: {KEY}")),
        _ => says(&format!("Your key is {KEY}")),
    })
    .await;
    assert_says(provider.llm("m").ask("s", "u").await.unwrap_err(), &["HTTP 401", "provided: [key]"]);
    assert_eq!(provider.llm("m").ask("s", "u").await.unwrap(), "Your key is [key]");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Provider::start(|_| says("ok")).await;
    let target = format!("{}/chat/completions", elsewhere.url);
    let provider =
        Provider::start(move |_| axum::response::Redirect::temporary(&target).into_response()).await;
    assert_eq!(kind(provider.llm("m").ask("s", "u").await.unwrap_err()), ModelErrorKind::Refused);
    assert_eq!(elsewhere.count(), 0);
}

#[tokio::test]
async fn tokens_and_money_are_counted() {
    let provider = Provider::start(|call| match call.number {
        0 => says("a"),
        _ => with_status(
            200,
            json!({"choices": [{"message": {"content": "a"}}], "usage": {"prompt_tokens": 1, "cost": 0.25}}),
        ),
    })
    .await;
    let trainer = trainer(provider.llm("m").price(2.0, 10.0));
    let usage = trainer.dev(shout::AGENT, json!({"word": "a", "answer": "a"})).await.unwrap().usage;
    assert_eq!((usage.input_tokens, usage.output_tokens), (20, 5));
    assert_close(usage.cost, 90e-6);
    assert_close(
        trainer.dev(shout::AGENT, json!({"word": "a", "answer": "a"})).await.unwrap().usage.cost,
        0.25,
    );
}

#[agentl::tool]
/// Adds one.
fn increment(number: i64) -> i64 {
    number + 1
}

#[tokio::test]
async fn a_tool_call_with_no_id_and_object_arguments_works() {
    let provider = Provider::start(|call| match call.number {
        0 => {
            let tool_calls = json!([{"function": {"name": "increment", "arguments": {"number": 4}}}]);
            with_status(200, json!({"choices": [{"message": {"content": null, "tool_calls": tool_calls}}]}))
        }
        _ => says(call.user()),
    })
    .await;
    assert_eq!(provider.llm("m").chat("s").tools([increment::TOOL]).send("u").await.unwrap(), "5");
    let body = &provider.calls()[1].body;
    assert_eq!(body["tools"][0]["function"]["description"], "Adds one.");
    assert_eq!(body["messages"][2]["tool_calls"][0]["id"], body["messages"][3]["tool_call_id"]);
}

#[tokio::test]
async fn embeddings_come_from_their_own_route() {
    let provider = Provider::start(|_| with_status(200, json!({"data": [{"embedding": [0.5, -1]}]}))).await;
    assert_eq!(provider.llm("e").embed("text").await.unwrap(), [0.5, -1.0]);
    assert_eq!(
        (&*provider.calls()[0].uri, &provider.calls()[0].body),
        ("/v1/embeddings", &json!({"model": "e", "input": "text"}))
    );
}
