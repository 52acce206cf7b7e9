//! Language models: at an endpoint, in this process, or scripted.

mod call;
mod chat;
pub(crate) mod endpoint;
pub(crate) mod environment;
#[cfg(feature = "proxy")]
mod events;
pub(crate) mod failure;
#[cfg(feature = "proxy")]
mod forward;
mod limiter;
#[cfg(feature = "local")]
mod local;
#[cfg(feature = "proxy")]
pub(crate) mod proxy;
mod relay;
pub(crate) mod request;
mod structured;
mod transport;
pub(crate) mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use self::chat::Chat;
pub use self::endpoint::Endpoint;
pub(crate) use self::environment::variable;
use self::limiter::Limiter;
pub use self::request::{Request, ToolSpec};
use crate::error::{Error, ModelError, ModelErrorKind, Result};
use crate::message::{Message, Reply, Role};
use crate::prompt::Prompt;
use crate::scope::Scope;
use crate::scope::meter::Price;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(180);

/// A language model. Clones are cheap, and share connections and rate limits.
///
/// ```no_run
/// # async fn example() -> agentl::Result<()> {
/// let llm = agentl::Llm::new("gpt-4o-mini")?.temperature(0.0);
/// let answer = llm.ask("Answer in one word.", "What is the capital of France?").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Llm {
    backend: Arc<Backend>,
    limiter: Arc<Limiter>,
    #[cfg(feature = "proxy")]
    listener: Arc<tokio::sync::OnceCell<proxy::Listener>>,
    model: Arc<str>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    timeout: Duration,
    patience: Duration,
    price: Option<Price>,
    /// The rollout that this was handed to, which survives a move to another task or thread.
    scope: Scope,
    /// How many tool calls and handoffs lie between this and the first agent.
    depth: usize,
}

type Script = dyn Fn(Request) -> BoxFuture<'static, Result<Reply, ModelError>> + Send + Sync;

enum Backend {
    Endpoint(Box<endpoint::Client>),
    #[cfg(feature = "local")]
    Local(local::Models),
    Scripted(Box<Script>),
}

impl Llm {
    /// The model of this name.
    ///
    /// `local:NAME` runs a model from the Hugging Face hub, or from a folder, in this process; it needs the
    /// `local` feature. Any other name is a model at [`Endpoint::from_env`].
    pub fn new(name: &str) -> Result<Self> {
        match name.trim().strip_prefix("local:") {
            #[cfg(feature = "local")]
            Some(name) => Ok(Self::on(Backend::Local(local::Models::default()), name, local::concurrency())),
            #[cfg(not(feature = "local"))]
            Some(_) => {
                Err(Error::Setup(format!("`{name}` runs in process, which needs agentl's `local` feature")))
            }
            None => Self::at(Endpoint::from_env()?, name.trim()),
        }
    }

    /// The model that `MODEL` names, in the environment or in `.env`; `None` if it is not set.
    pub fn from_env() -> Result<Option<Self>> {
        variable("MODEL")?.map(|name| Self::new(&name)).transpose()
    }

    /// A model at an OpenAI-compatible endpoint.
    pub fn at(endpoint: Endpoint, model: &str) -> Result<Self> {
        if model.is_empty() {
            return Err(Error::Setup("the model's name is empty".into()));
        }
        Ok(Self::on(Backend::Endpoint(endpoint::Client::new(endpoint)?.into()), model, limiter::UNLIMITED))
    }

    /// A model that answers from a function, for tests and tutorials.
    ///
    /// ```
    /// let llm = agentl::Llm::scripted(|request| request.user().to_uppercase());
    /// ```
    pub fn scripted<R: Into<Reply>>(script: impl Fn(&Request) -> R + Send + Sync + 'static) -> Self {
        Self::scripted_async(move |request| std::future::ready(Ok(script(&request).into())))
    }

    /// A scripted model that can wait and fail. Its errors are not retried.
    pub fn scripted_async<F>(script: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Reply, ModelError>> + Send + 'static,
    {
        let backend = Backend::Scripted(Box::new(move |request| Box::pin(script(request))));
        Self::on(backend, "scripted", limiter::UNLIMITED)
    }

    fn on(backend: Backend, model: &str, concurrency: usize) -> Self {
        Self {
            backend: backend.into(),
            limiter: Limiter::new(concurrency).into(),
            #[cfg(feature = "proxy")]
            listener: Arc::default(),
            model: model.into(),
            temperature: None,
            max_tokens: None,
            timeout: DEFAULT_TIMEOUT,
            patience: DEFAULT_PATIENCE,
            price: None,
            scope: Scope::default(),
            depth: 0,
        }
    }

    /// Another model of the same back end. The price is cleared, since it was the other model's.
    pub fn model(&self, name: impl AsRef<str>) -> Self {
        let price = self.price.filter(|_| *self.model == *name.as_ref());
        Self { model: name.as_ref().into(), price, ..self.clone() }
    }

    /// Sets the temperature. Without one, an endpoint uses its default and a local model uses 0.
    pub fn temperature(&self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self.clone() }
    }

    /// Limits each reply's tokens. Without a limit, an endpoint uses its default and a local model uses 256.
    pub fn max_tokens(&self, max_tokens: u32) -> Self {
        Self { max_tokens: Some(max_tokens), ..self.clone() }
    }

    /// Limits the time for one request. The default is 5 minutes.
    pub fn timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Limits how long a call keeps retrying while the provider is busy or down. The default is 3 minutes.
    pub fn retry_for(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// Gives the price of a million input tokens and of a million output tokens, for costs and money caps.
    pub fn price(&self, input: f64, output: f64) -> Self {
        Self { price: Some(Price { input, output }), ..self.clone() }
    }

    /// Whether the model runs in this process.
    pub fn is_local(&self) -> bool {
        !matches!(*self.backend, Backend::Endpoint(_) | Backend::Scripted(_))
    }

    /// Sends a system prompt, its examples and a user's message, and returns the reply's text.
    pub async fn ask(&self, system: impl Into<Prompt>, user: impl Into<Prompt>) -> Result<String> {
        self.chat(system).send(user).await
    }

    /// Like [`ask`](Self::ask), for a reply of a type that derives `Deserialize` and `schemars::JsonSchema`.
    pub async fn ask_as<T>(&self, system: impl Into<Prompt>, user: impl Into<Prompt>) -> Result<T>
    where
        T: DeserializeOwned + JsonSchema,
    {
        self.chat(system).send_as(user).await
    }

    /// Starts a conversation, which can have tools and several turns. An empty system prompt is left out.
    pub fn chat(&self, system: impl Into<Prompt>) -> Chat {
        Chat::new(self.clone(), system.into())
    }

    /// The embedding of a text, from an embedding model.
    pub async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let request = Request { embedding: true, ..self.request(vec![Message::new(Role::User, text)]) };
        let reply = self.call(&request, &self.scope()).await?;
        let not_a_vector =
            |_| ModelError::new(ModelErrorKind::Rejected, format!("`{}` gave no embedding", self.model));
        Ok(serde_json::from_str(&reply.text).map_err(not_a_vector)?)
    }

    pub(crate) fn request(&self, messages: Vec<Message>) -> Request {
        let Self { temperature, max_tokens, .. } = *self;
        let model = self.model.to_string();
        Request {
            model,
            messages,
            tools: Vec::new(),
            schema: None,
            temperature,
            max_tokens,
            embedding: false,
            raw: None,
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        self.scope.unless_current()
    }

    pub(crate) fn in_scope(&self, scope: Scope) -> Self {
        Self { scope, ..self.clone() }
    }

    /// The same model, free of limits that were meant for the agent's short answers.
    pub(crate) fn with_default_sampling(&self) -> Self {
        Self { temperature: None, max_tokens: None, ..self.clone() }
    }

    /// The model's name.
    pub fn name(&self) -> &str {
        &self.model
    }

    /// These settings, for another back end.
    pub(crate) fn moved_to(&self, other: Self) -> Self {
        Self { temperature: self.temperature, max_tokens: self.max_tokens, ..other }
    }

    pub(crate) fn known_price(&self) -> Option<Price> {
        self.price
    }

    /// Everything about the model that can change a score.
    pub(crate) fn settings(&self) -> impl serde::Serialize {
        (self.address(), &*self.model, self.temperature, self.max_tokens, self.timeout, self.price)
    }

    fn address(&self) -> &str {
        match &*self.backend {
            Backend::Endpoint(client) => client.address(),
            #[cfg(feature = "local")]
            Backend::Local(_) => "local",
            Backend::Scripted(_) => "scripted",
        }
    }
}

impl TryFrom<&str> for Llm {
    type Error = Error;

    fn try_from(name: &str) -> Result<Self> {
        Self::new(name)
    }
}

impl std::fmt::Debug for Llm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Llm").field("model", &self.model).field("at", &self.address()).finish_non_exhaustive()
    }
}
