//! Sends a request, and lets only successful JSON through to async-openai, which logs other bodies whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use futures::{Stream, TryStreamExt, stream};
use http::header::CONTENT_TYPE;
use reqwest::Response;
use secrecy::{ExposeSecret, SecretString};
use serde::de::IgnoredAny;

use super::failure::{Cause, Failure};
use super::relay::Relay;
use crate::error::{ModelErrorKind, with_causes};
use crate::text::clip;

const MAX_REPLY_SIZE: usize = 32 << 20;
/// A shorter key is a stand-in such as "ollama", and may be an ordinary word in a reply.
const SHORTEST_SECRET: usize = 12;

pub(super) struct Transport {
    http: reqwest::Client,
    key: SecretString,
    reached: AtomicBool,
}

impl Transport {
    pub(super) fn new(http: reqwest::Client, key: SecretString) -> Self {
        Self { http, key, reached: false.into() }
    }

    pub(super) async fn exchange(
        self: Arc<Self>,
        request: HttpRequestFactory,
    ) -> Result<Response, OpenAIError> {
        let json =
            self.fetch(request.build().await?).await.map_err(|failure| OpenAIError::Boxed(failure.into()))?;
        Ok(http::Response::new(json).into())
    }

    async fn fetch(&self, request: reqwest::Request) -> Result<String, Failure> {
        let mut response = self.http.execute(request).await.map_err(|error| self.broken(error))?;
        self.reached.store(true, Ordering::Relaxed);
        let (status, kind) = (response.status(), response.headers().get(CONTENT_TYPE));
        let streams = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let pieces = self.pieces(&mut response);
        let body = match Relay::current().filter(|_| streams && status.is_success()) {
            Some(relay) => relay.pass_on(pieces, |data| self.without_key(data, true)).await?.to_string(),
            None => String::from_utf8_lossy(&pieces.try_concat().await?).into_owned(),
        };
        let body = self.without_key(body, status.is_success());
        if !status.is_success() {
            return Err(Failure::from_status(status.as_u16(), response.headers(), &body));
        }
        match serde_json::from_str::<IgnoredAny>(&body) {
            Ok(_) => Ok(body),
            Err(_) => Err(Failure::new(
                Cause::Down(None),
                format!("the reply is not JSON: {}", clip(body.trim(), 200)),
            )),
        }
    }

    /// The body as it arrives, up to the limit.
    fn pieces(&self, response: &mut Response) -> impl Stream<Item = Result<Vec<u8>, Failure>> {
        stream::try_unfold((response, 0), move |(response, size)| async move {
            let Some(piece) = response.chunk().await.map_err(|error| self.broken(error))? else {
                return Ok(None);
            };
            match size + piece.len() {
                size @ ..=MAX_REPLY_SIZE => Ok(Some((piece.into(), (response, size)))),
                _ => Err(Failure::new(
                    Cause::Final(ModelErrorKind::Rejected),
                    "the reply is over the limit of 32 MiB",
                )),
            }
        })
    }

    fn without_key(&self, body: String, is_answer: bool) -> String {
        let key = self.key.expose_secret();
        let shortest = if is_answer { SHORTEST_SECRET } else { 4 };
        if key.len() >= shortest && body.contains(key) { body.replace(key, "[key]") } else { body }
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
        let never_reached = error.is_connect() && !self.reached.load(Ordering::Relaxed);
        let cause = if never_reached { Cause::NeverReached } else { Cause::Down(None) };
        Failure::new(cause, with_causes(&error.without_url()))
    }
}
