//! OpenAI-compatible endpoints, through async-openai.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_openai::config::Config;
use async_openai::error::OpenAIError;
use async_openai::traits::RequestOptionsBuilder;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::Request;
use super::failure::{Cause, Failure};
use super::transport::Transport;
use super::wire::{self, Refusals};
use crate::error::{Error, ModelErrorKind, Result, with_causes};
use crate::message::Reply;
use crate::text::clip;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The address and key of an OpenAI-compatible service.
///
/// ```
/// use agentl::{Endpoint, Llm};
/// let llm = Llm::at(Endpoint::new("http://localhost:11434/v1"), "llama3.2")?;
/// # Ok::<(), agentl::Error>(())
/// ```
#[derive(Clone)]
pub struct Endpoint {
    url: String,
    key: SecretString,
    azure_api_version: Option<String>,
}

impl Endpoint {
    /// The service at this base URL, which usually ends in `/v1`. It is sent no key unless you give one.
    pub fn new(base_url: &str) -> Self {
        Self { url: base_url.trim().trim_end_matches('/').into(), key: "".into(), azure_api_version: None }
    }

    /// An Azure OpenAI resource, where a model's name is the name of its deployment.
    pub fn azure(resource_url: &str, api_version: &str) -> Self {
        Self { azure_api_version: Some(api_version.into()), ..Self::new(resource_url) }
    }

    /// Sets the API key.
    pub fn key(self, key: &str) -> Self {
        Self { key: key.trim().into(), ..self }
    }

    fn parse(&self) -> Result<Url> {
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::Setup("the endpoint's URL must start with http:// or https://".into()))?;
        Ok(url)
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Endpoint").field(&self.parse().map(|url| shown(&url))).finish()
    }
}

/// Our own configuration, because async-openai's reads other keys from the environment and panics on bad ones.
struct Connection {
    endpoint: Endpoint,
    url: Url,
    headers: HeaderMap,
}

impl Config for Connection {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        url.into()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        self.endpoint.azure_api_version.iter().map(|version| ("api-version", version.as_str())).collect()
    }

    fn api_base(&self) -> &str {
        &self.endpoint.url
    }

    fn api_key(&self) -> &SecretString {
        &self.endpoint.key
    }
}

pub(crate) struct Client {
    openai: async_openai::Client<Connection>,
    address: String,
    refusals: Mutex<HashMap<String, Refusals>>,
}

impl Client {
    pub(crate) fn new(endpoint: Endpoint) -> Result<Self> {
        let url = endpoint.parse()?;
        let address = shown(&url);
        let key = endpoint.key.expose_secret();
        let mut headers = HeaderMap::new();
        if !key.is_empty() {
            let (name, value) = match endpoint.azure_api_version {
                Some(_) => (HeaderName::from_static("api-key"), key.to_owned()),
                None => (AUTHORIZATION, format!("Bearer {key}")),
            };
            let mut value = HeaderValue::from_str(&value).map_err(|_| {
                Error::Setup("the API key holds a line break or another control character".into())
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let http = http_client(&url)?;
        let transport = Arc::new(Transport::new(http.clone(), endpoint.key.clone()));
        // This takes the place of async-openai's retries, which lose the status and ignore our budget.
        let service = tower::service_fn(move |request| transport.clone().exchange(request));
        let openai = async_openai::Client::build(http, Connection { endpoint, url, headers })
            .with_http_service(service);
        Ok(Self { openai, address, refusals: Mutex::default() })
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(super) async fn send(&self, request: &Request, max_tokens: Option<u32>) -> Result<Reply, Failure> {
        if request.embedding {
            let body = json!({"model": request.model, "input": request.user()});
            let embeddings =
                self.openai.embeddings().path(self.path(&request.model, "embeddings")).map_err(unwrap)?;
            return wire::read_embedding(&embeddings.create_byot(body).await.map_err(unwrap)?);
        }
        let refusals = self.refusals.lock().expect("holders do not panic").get(&request.model).copied();
        let body = wire::chat_body(request, max_tokens, refusals.unwrap_or_default());
        let chat = self.openai.chat().path(self.path(&request.model, "chat/completions")).map_err(unwrap)?;
        match chat.create_byot::<_, Value>(&body).await.map_err(unwrap) {
            Ok(body) => wire::read_chat(&body)
                .map(|reply| Reply { raw: request.raw.is_some().then_some(body), ..reply }),
            Err(failure) => Err(self.learn_refusal(&request.model, &body, failure)),
        }
    }

    fn path(&self, model: &str, operation: &str) -> String {
        match self.openai.config().endpoint.azure_api_version {
            Some(_) => format!("/openai/deployments/{}/{operation}", model.replace('/', "%2F")),
            None => format!("/{operation}"),
        }
    }

    /// Reasoning models refuse `max_tokens` and `temperature`, and no list of their names stays complete.
    fn learn_refusal(&self, model: &str, body: &Value, failure: Failure) -> Failure {
        let message = failure.message.to_lowercase();
        let named = |parameter: &str| {
            failure.cause == Cause::Final(ModelErrorKind::Rejected)
                && body.get(parameter).is_some()
                && message.contains(parameter)
        };
        let refused = |parameter: &str| named(parameter) && message.contains("support");
        let (max_tokens, temperature, stream_options) =
            (refused("max_tokens"), refused("temperature"), named("stream_options"));
        if !(max_tokens || temperature || stream_options) {
            return failure;
        }
        let mut refusals = self.refusals.lock().expect("holders do not panic");
        let known = refusals.entry(model.into()).or_default();
        known.max_tokens |= max_tokens;
        known.temperature |= temperature;
        known.stream_options |= stream_options;
        Failure { cause: Cause::Adjusted, ..failure }
    }
}

/// A URL without its credentials and query, which is safe to show.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// A client that follows no redirects, since they could carry a key elsewhere.
pub(crate) fn http_client(url: &Url) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than many short runs do.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| Error::Setup(format!("no HTTP client: {}", with_causes(&error))))
}

fn unwrap(error: OpenAIError) -> Failure {
    let other =
        |error: &dyn std::fmt::Display| Failure::new(Cause::Down(None), clip(&error.to_string(), 400));
    match error {
        OpenAIError::Boxed(boxed) => boxed.downcast().map_or_else(|boxed| other(&boxed), |failure| *failure),
        error => other(&error),
    }
}
