//! Gathers small requests into one. Nothing waits for company: a batch is whatever came while the last was out.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::spawned::Spawned;

/// The bytes at which a batch is full. A larger item goes alone.
const LARGEST_BATCH: usize = 256 << 10;

pub(crate) struct Batches<T> {
    inbox: mpsc::UnboundedSender<Item<T>>,
    _sending: Spawned<()>,
}

struct Item<T> {
    id: String,
    json: String,
    answer: oneshot::Sender<Arc<T>>,
}

impl<T: Send + Sync + 'static> Batches<T> {
    /// `send` is given each batch as a JSON array, in which no two items have the same id.
    pub(crate) fn new<F: Future<Output = T> + Send>(send: impl Fn(String) -> F + Send + 'static) -> Self {
        let (inbox, mut arrivals) = mpsc::unbounded_channel::<Item<T>>();
        let sending = async move {
            let mut waiting = VecDeque::new();
            while let Some(first) = arrivals.recv().await {
                waiting.push_back(first);
                while !waiting.is_empty() {
                    // Tasks that woke with the first are about to add theirs.
                    tokio::task::yield_now().await;
                    waiting.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
                    let batch: Vec<_> = waiting.drain(..batch_size(&waiting)).collect();
                    let items: Vec<_> = batch.iter().map(|item| item.json.as_str()).collect();
                    let answer = Arc::new(send(format!("[{}]", items.join(","))).await);
                    batch.into_iter().for_each(|item| _ = item.answer.send(answer.clone()));
                }
            }
        };
        Self { inbox, _sending: Spawned::new(sending) }
    }

    /// The answer to the whole batch that this item goes in.
    pub(crate) async fn add(&self, id: &str, json: String) -> Arc<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.inbox.send(Item { id: id.into(), json, answer });
        match answered.await {
            Ok(answer) => answer,
            // Only the runtime's shutdown ends the sender, and that ends this task too.
            Err(_) => std::future::pending().await,
        }
    }
}

fn batch_size<T>(waiting: &VecDeque<Item<T>>) -> usize {
    let (mut ids, mut bytes) = (HashSet::new(), 0);
    let fitting = waiting.iter().take_while(|item| {
        bytes += item.json.len();
        bytes <= LARGEST_BATCH && ids.insert(&item.id)
    });
    fitting.count().max(1)
}
