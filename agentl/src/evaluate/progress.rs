//! Shows a run on standard error: a bar on a terminal, plain lines elsewhere.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) enum Progress {
    Silent,
    Lines { total: usize, last: Instant },
    Bar(ProgressBar),
}

impl Progress {
    pub(crate) fn new(quiet: bool, total: usize) -> Self {
        if quiet {
            return Self::Silent;
        }
        if !std::io::stderr().is_terminal() {
            return Self::Lines { total, last: Instant::now() };
        }
        let style = ProgressStyle::with_template("{spinner} {bar:30} {pos}/{len} rollouts  {elapsed}")
            .expect("a valid template");
        let bar =
            ProgressBar::new(total as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self::Bar(bar)
    }

    pub(crate) fn say(&self, line: impl Display) {
        // A closed pipe must not end a paid run.
        let write = || _ = writeln!(std::io::stderr(), "{line}");
        match self {
            Self::Silent => {}
            Self::Lines { .. } => write(),
            Self::Bar(bar) => bar.suspend(write),
        }
    }

    pub(crate) fn advance(&mut self, finished: usize) {
        match self {
            Self::Lines { total, last } if last.elapsed() >= LINE_INTERVAL => {
                let line = format!("{finished} of at most {total} rollouts");
                *last = Instant::now();
                self.say(line);
            }
            Self::Bar(bar) => bar.set_position(finished as u64),
            _ => {}
        }
    }

    /// Removes the bar before the closing lines.
    pub(crate) fn finish(&self) {
        if let Self::Bar(bar) = self {
            bar.finish_and_clear();
        }
    }
}
