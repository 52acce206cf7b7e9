//! Models that run in this process, on candle.

mod embedder;
mod files;
mod generator;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OnceCell, oneshot};

use self::embedder::Embedder;
use self::files::Files;
use self::generator::Generator;
use super::Request;
use super::failure::{Cause, Failure};
use crate::error::{BoxError, ModelError, ModelErrorKind, with_causes};
use crate::message::Reply;

/// One request cannot keep every core busy, and many would only compete for memory.
pub(super) fn concurrency() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// The models that have been asked for, each loaded at its first call.
#[derive(Default)]
pub(super) struct Models(Mutex<HashMap<String, Arc<Loading>>>);

type Loading = OnceCell<Result<Arc<Model>, String>>;

pub(super) enum Model {
    Chat(Box<Generator>),
    Embedding(Box<Embedder>),
}

impl Models {
    pub(super) async fn load(&self, name: &str) -> Result<Arc<Model>, Failure> {
        let cell = self.0.lock().expect("holders do not panic").entry(name.into()).or_default().clone();
        let loaded =
            cell.get_or_init(async || Model::load(name).await.map_err(|error| with_causes(&*error))).await;
        loaded.clone().map_err(|problem| Failure::new(Cause::Final(ModelErrorKind::Refused), problem))
    }

    pub(super) async fn send(&self, request: &Request, max_tokens: Option<u32>) -> Result<Reply, Failure> {
        let (model, request) = (self.load(&request.model).await?, Request { max_tokens, ..request.clone() });
        let (sender, receiver) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let reply = match (&*model, request.embedding) {
                (Model::Chat(generator), false) => generator.reply(&request, &|| sender.is_closed()),
                (Model::Embedding(embedder), true) => embedder.embed(request.user()),
                (Model::Chat(_), true) => Err(refused("it is a chat model, and gives no embeddings")),
                (Model::Embedding(_), false) => Err(refused("it is an embedding model, and cannot chat")),
            };
            let _ = sender.send(reply);
        });
        let reply = receiver.await.unwrap_or_else(|_| Err("the model crashed".into()));
        reply.map_err(|error| match error.downcast::<ModelError>() {
            Ok(error) => (*error).into(),
            Err(other) => Failure::new(Cause::Final(ModelErrorKind::Rejected), with_causes(&*other)),
        })
    }
}

impl Model {
    async fn load(name: &str) -> Result<Arc<Self>, BoxError> {
        let files = Files::find(name).await?;
        let load = move || match files.config["model_type"].as_str() {
            Some("bert") => Ok(Self::Embedding(Embedder::load(&files)?.into()).into()),
            _ => Ok(Self::Chat(Generator::load(&files)?.into()).into()),
        };
        tokio::task::spawn_blocking(load).await.map_err(|_| "the weights do not match config.json")?
    }
}

fn refused(message: &str) -> BoxError {
    ModelError::new(ModelErrorKind::Refused, message).into()
}
