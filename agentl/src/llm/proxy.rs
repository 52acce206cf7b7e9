//! OpenAI-compatible URLs that lead to an [`Llm`], each within one rollout.

use std::collections::BTreeMap;
use std::sync::Mutex;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::TcpListener;
use tracing::Instrument;

use super::forward::error_body;
use super::{Llm, events};
use crate::error::{Error, ModelErrorKind, Result};
use crate::spawned::Spawned;

const MAX_BODY_SIZE: usize = 16 << 20;

/// The open tickets. A ticket is the only credential for its URL, so it cannot be guessed.
static TICKETS: Mutex<BTreeMap<String, (Llm, tracing::Span)>> = Mutex::new(BTreeMap::new());

/// A base URL through which any OpenAI client reaches an [`Llm`], until this is dropped.
#[derive(Debug)]
pub struct Proxy {
    base_url: String,
    _ticket: Ticket,
}

#[derive(Debug)]
pub(crate) struct Ticket(pub(crate) String);

pub(super) struct Listener {
    origin: String,
    _serving: Spawned<std::io::Result<()>>,
}

impl Llm {
    /// Opens this model to another client library, or another program, on loopback.
    ///
    /// Chat calls to the URL, and the tool calls between them, go into the rollout's trace and count against
    /// its budget. The client needs no real key. Few-shot examples are not trained for such calls.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> agentl::Result<()> {
    /// # let llm = agentl::Llm::scripted(|_| "");
    /// let proxy = llm.proxy().await?;
    /// let config = async_openai::config::OpenAIConfig::new().with_api_base(proxy.base_url());
    /// # Ok(()) }
    /// ```
    pub async fn proxy(&self) -> Result<Proxy> {
        let listener = self.listener.get_or_try_init(Listener::start).await;
        let listener = listener
            .map_err(|error| Error::Service(format!("the proxy cannot listen on loopback: {error}")))?;
        let ticket = Ticket::new(self);
        Ok(Proxy { base_url: base_url(&listener.origin, &ticket.0), _ticket: ticket })
    }
}

impl Proxy {
    /// The URL, which ends in `/v1`.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }
}

impl Listener {
    async fn start() -> std::io::Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let origin = format!("http://{}", socket.local_addr()?);
        let serving = axum::serve(socket.tap_io(|stream| _ = stream.set_nodelay(true)), routes());
        Ok(Self { origin, _serving: Spawned::new(serving.into_future()) })
    }
}

impl Ticket {
    pub(crate) fn new(llm: &Llm) -> Self {
        let ticket = format!("{:032x}", rand::random::<u128>());
        let target = (llm.in_scope(llm.scope()), tracing::Span::current());
        TICKETS.lock().expect("holders do not panic").insert(ticket.clone(), target);
        Self(ticket)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _closed = TICKETS.lock().expect("holders do not panic").remove(&self.0);
    }
}

pub(crate) fn base_url(origin: &str, ticket: &str) -> String {
    format!("{origin}/proxy/{ticket}/v1")
}

pub(crate) fn routes() -> Router {
    let elsewhere = async || refusal(StatusCode::NOT_FOUND, "the proxy serves only /chat/completions");
    let routes = Router::new()
        .route("/proxy/{ticket}/v1/chat/completions", post(complete))
        .route("/proxy/{ticket}/v1/{*other}", axum::routing::any(elsewhere));
    with_body_limit(routes, refusal)
}

/// Limits the size of requests. `refuse` puts the complaint in the form that these routes' clients read.
pub(crate) fn with_body_limit(routes: Router, refuse: fn(StatusCode, &str) -> Response) -> Router {
    let name_the_limit = move |response: Response| async move {
        match response.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                refuse(status, "the request is over the limit of 16 MiB")
            }
            _ => response,
        }
    };
    routes.layer(DefaultBodyLimit::max(MAX_BODY_SIZE)).layer(map_response(name_the_limit))
}

async fn complete(Path(ticket): Path<String>, body: Bytes) -> Response {
    let Some((llm, span)) = TICKETS.lock().expect("holders do not panic").get(&ticket).cloned() else {
        return refusal(StatusCode::NOT_FOUND, "this URL's rollout has ended");
    };
    let request: Value = match serde_json::from_slice(&body) {
        Ok(request) => request,
        Err(error) => return refusal(StatusCode::BAD_REQUEST, &format!("the body is not JSON: {error}")),
    };
    let (streams, with_usage) =
        (request["stream"] == true, request["stream_options"]["include_usage"] == true);
    let call = async move { llm.forward(request).await }.instrument(span);
    let response = match streams {
        true => events::respond(call, with_usage).await,
        false => call.await.map(|whole| Json(whole).into_response()),
    };
    match response {
        Ok(response) => response,
        Err(error) if matches!(error.kind, ModelErrorKind::Rejected | ModelErrorKind::ContextOverflow) => {
            refusal(StatusCode::BAD_REQUEST, &error.message)
        }
        // The call has been retried already, and clients do not retry this status.
        Err(error) => refusal(StatusCode::FAILED_DEPENDENCY, &error.message),
    }
}

fn refusal(status: StatusCode, message: &str) -> Response {
    (status, Json(error_body(message))).into_response()
}
