//! The values that a program uses outside training.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use super::slot::Slot;
use super::{Resource, Resources, file};
use crate::error::{Error, Result};

static INSTALLED: RwLock<Option<Resources>> = RwLock::new(None);
/// Counts the loads, so that a reader can tell without the lock that nothing has changed.
static GENERATION: AtomicU64 = AtomicU64::new(0);

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Makes every prompt, tool and tunable in this program use the values in a `prompts.toml`.
///
/// It replaces what was loaded before. If the file does not fit the program, nothing changes.
pub fn load(path: impl AsRef<Path>) -> Result<()> {
    Resources::open(path).map(install)
}

/// Like [`load`], for a file embedded in the binary: `agentl::load_str(include_str!("../prompts.toml"))`.
pub fn load_str(toml: &str) -> Result<()> {
    file::Text::new(toml, "embedded prompts").resources(true).map(install)
}

/// Like [`load`], and loads the file again whenever it changes, until the returned guard is dropped.
///
/// A change that cannot be loaded goes to `on_error`, and the last good values stay in use.
pub fn watch(path: impl Into<PathBuf>, on_error: impl Fn(Error) + Send + 'static) -> Result<Watch> {
    let path = path.into();
    let mut seen = std::fs::read(&path).ok();
    load(&path)?;
    let (guard, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        while dropped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let contents = std::fs::read(&path).ok();
            if contents != seen {
                seen = contents;
                load(&path).unwrap_or_else(&on_error);
            }
        }
    });
    Ok(Watch { _guard: guard })
}

/// Keeps a file [watched](watch) for as long as it lives.
#[derive(Debug)]
#[must_use = "the file is watched only until this is dropped"]
pub struct Watch {
    _guard: mpsc::Sender<()>,
}

fn install(resources: Resources) {
    *INSTALLED.write().expect("writers do not panic") = Some(resources);
    GENERATION.fetch_add(1, Ordering::Release);
}

pub(crate) fn all() -> Resources {
    INSTALLED.read().expect("writers do not panic").clone().unwrap_or_default()
}

#[inline]
pub(crate) fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

/// The loaded value, or else the seed. Loading could check only the slots that macros declare.
pub(crate) fn value_of(slot: &Slot) -> Arc<Resource> {
    let loaded =
        INSTALLED.read().expect("writers do not panic").as_ref().and_then(|all| all.get(&slot.name).cloned());
    loaded
        .filter(|value| slot.source.is_some() || slot.check(value).is_ok())
        .unwrap_or_else(|| slot.seed.clone())
}
