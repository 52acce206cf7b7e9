//! Wakes long polls, so that nobody polls the database.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) agents: Channels,
    pub(crate) tasks: Channels,
}

#[derive(Default)]
pub(crate) struct Channels(Mutex<HashMap<String, Arc<Notify>>>);

/// Keeps a channel open.
pub(crate) struct Subscription<'a> {
    channels: &'a Channels,
    name: &'a str,
    pub(crate) notify: Arc<Notify>,
}

impl Signals {
    /// Wakes one worker only, however many are idle.
    pub(crate) fn task_queued(&self, agent: &str) {
        self.agents.with(agent, Notify::notify_one);
    }

    pub(crate) fn task_done(&self, id: &str) {
        self.tasks.with(id, Notify::notify_waiters);
    }
}

impl Channels {
    pub(crate) fn subscribe<'a>(&'a self, name: &'a str) -> Subscription<'a> {
        let notify = self.0.lock().expect("holders do not panic").entry(name.into()).or_default().clone();
        Subscription { channels: self, name, notify }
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
