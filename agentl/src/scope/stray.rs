//! Notices a prompt that is read during training but outside any rollout, where it would keep its seed.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::runtime::{Handle, Id};

use crate::resource::slot::Slot;

static WATCHERS: Mutex<Vec<(Id, Arc<OnceLock<String>>)>> = Mutex::new(Vec::new());
/// Spares production from taking the lock.
static WATCHER_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub(crate) fn note(slot: &Slot) {
    if WATCHER_COUNT.load(Ordering::Relaxed) > 0 {
        tell_watchers(slot);
    }
}

fn tell_watchers(slot: &Slot) {
    let Ok(runtime) = Handle::try_current() else { return };
    for (_, first) in
        WATCHERS.lock().expect("holders do not panic").iter().filter(|(id, _)| *id == runtime.id())
    {
        first.get_or_init(|| slot.name.clone());
    }
}

/// Watches the current runtime for as long as it lives.
pub(crate) struct StrayWatch(Arc<OnceLock<String>>);

impl StrayWatch {
    pub(crate) fn start() -> Self {
        let first = Arc::<OnceLock<String>>::default();
        WATCHERS.lock().expect("holders do not panic").push((Handle::current().id(), first.clone()));
        WATCHER_COUNT.fetch_add(1, Ordering::Relaxed);
        Self(first)
    }

    pub(crate) fn complaint(&self) -> Option<String> {
        self.0.get().map(|name| {
            format!(
                "`{name}` was read outside the rollout, so it would never change. Start the task with \
                 `agentl::spawn` in place of `tokio::spawn`, or carry `agentl::Scope::current()` into it"
            )
        })
    }
}

impl Drop for StrayWatch {
    fn drop(&mut self) {
        WATCHERS.lock().expect("holders do not panic").retain(|(_, first)| !Arc::ptr_eq(first, &self.0));
        WATCHER_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}
