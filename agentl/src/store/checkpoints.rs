//! Flushes the write-ahead log on a thread of its own, since a flush on the writer's would hold up every rollout.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use rusqlite::Connection;

/// The uses of a database between two flushes.
const INTERVAL: usize = 500;

pub(super) struct Checkpoints {
    uses: AtomicUsize,
    due: mpsc::SyncSender<()>,
}

impl Checkpoints {
    pub(super) fn of(path: Arc<Path>) -> Self {
        let (due, calls) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            for () in calls {
                // If this fails, the writer's own checkpoint has more to do, and reports what is wrong.
                let _ = Connection::open_with_flags(&path, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)
                    .and_then(|db| db.execute_batch("PRAGMA schema_version; PRAGMA wal_checkpoint(PASSIVE)"));
            }
        });
        Self { uses: 1.into(), due }
    }

    pub(super) fn count_use(&self) {
        if self.uses.fetch_add(1, Ordering::Relaxed).is_multiple_of(INTERVAL) {
            let _ = self.due.try_send(());
        }
    }
}
