//! An OpenAI-compatible server on loopback, which answers from a closure.

use std::sync::{Arc, Mutex};

use agentl::{Endpoint, Llm};
use axum::Json;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub const KEY: &str = "sk-test-0123456789abcdef";

#[derive(Clone)]
pub struct Call {
    /// Counts from 0.
    pub number: usize,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Call {
    pub fn system(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap()
    }

    pub fn user(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }
}

pub struct Provider {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Provider {
    pub async fn start(answer: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::start_async(move |call| std::future::ready(answer(&call))).await
    }

    pub async fn start_async<F>(answer: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let (calls, answer) = (Arc::<Mutex<Vec<Call>>>::default(), Arc::new(answer));
        let log = calls.clone();
        let handle = move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
            let mut log = log.lock().unwrap();
            let call = Call { number: log.len(), uri: uri.to_string(), headers, body };
            log.push(call.clone());
            answer(call)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, calls }
    }

    pub fn llm(&self, model: &str) -> Llm {
        Llm::at(Endpoint::new(&self.url).key(KEY), model).unwrap()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.calls.lock().unwrap().len()
    }
}

pub fn says(text: &str) -> Response {
    let usage = json!({"prompt_tokens": 20, "completion_tokens": 5});
    with_status(
        200,
        json!({"choices": [{"message": {"role": "assistant", "content": text}}], "usage": usage}),
    )
}

pub fn with_status(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

pub fn fails(status: u16, message: &str) -> Response {
    with_status(status, json!({"error": {"message": message, "code": status}}))
}

pub fn busy_for(header: &'static str, wait: &str) -> Response {
    ([(header, wait.to_owned())], fails(429, "slow down")).into_response()
}
