//! Ctrl-C.
//!
//! A signal handler cannot be removed again, so ours stays, and ends the process when no run is listening.

use std::sync::LazyLock;

use tokio::sync::watch;

const KILLED_BY_SIGINT: i32 = 130;

static PRESSES: LazyLock<watch::Sender<()>> = LazyLock::new(|| {
    std::thread::spawn(|| {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return };
        let mut last_press: Option<std::time::Instant> = None;
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            // A second press must work even if an agent is blocking the run's thread.
            let insists = last_press
                .replace(std::time::Instant::now())
                .is_some_and(|last| last.elapsed().as_secs() < 5);
            if insists || PRESSES.send(()).is_err() {
                std::process::exit(KILLED_BY_SIGINT);
            }
        }
    });
    watch::Sender::new(())
});

/// Ends at the next Ctrl-C.
pub(crate) async fn ctrl_c() {
    let _ = PRESSES.subscribe().changed().await;
}
