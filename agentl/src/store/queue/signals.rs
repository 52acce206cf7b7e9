//! Wakes long polls, so that nobody polls the database.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{Notify, mpsc};

#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) agents: Channels,
    pub(crate) tasks: Channels,
    outbox: OnceLock<mpsc::UnboundedSender<News>>,
}

/// A channel of PostgreSQL's, and an agent's name or a task's id.
pub(super) type News = (&'static str, String);

#[derive(Default)]
pub(crate) struct Channels(Mutex<HashMap<String, Arc<Notify>>>);

/// Keeps a channel open.
pub(crate) struct Subscription<'a> {
    channels: &'a Channels,
    name: &'a str,
    pub(crate) notify: Arc<Notify>,
}

impl Signals {
    pub(super) fn task_queued(&self, agent: &str) {
        self.agents.wake_one(agent);
        self.tell("agentl_queued", agent);
    }

    pub(super) fn task_done(&self, id: &str) {
        self.tasks.wake_all(id);
        self.tell("agentl_done", id);
    }

    /// What happens here from now on, for a store that other servers share.
    #[cfg(feature = "postgres")]
    pub(super) fn news(&self) -> mpsc::UnboundedReceiver<News> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let _ = self.outbox.set(sender);
        receiver
    }

    fn tell(&self, channel: &'static str, name: &str) {
        if let Some(outbox) = self.outbox.get() {
            let _ = outbox.send((channel, name.into()));
        }
    }
}

impl Channels {
    pub(crate) fn subscribe<'a>(&'a self, name: &'a str) -> Subscription<'a> {
        let notify = self.0.lock().expect("holders do not panic").entry(name.into()).or_default().clone();
        Subscription { channels: self, name, notify }
    }

    /// One worker is enough for one task, however many are idle.
    pub(crate) fn wake_one(&self, name: &str) {
        self.with(name, Notify::notify_one);
    }

    pub(super) fn wake_all(&self, name: &str) {
        self.with(name, Notify::notify_waiters);
    }

    fn with(&self, name: &str, wake: fn(&Notify)) {
        self.0.lock().expect("holders do not panic").get(name).into_iter().for_each(|notify| wake(notify));
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut channels = self.channels.0.lock().expect("holders do not panic");
        // Released under the lock, or two last subscribers could each leave the channel to the other.
        drop(std::mem::take(&mut self.notify));
        if channels.get(self.name).is_some_and(|notify| Arc::strong_count(notify) == 1) {
            channels.remove(self.name);
        }
    }
}
