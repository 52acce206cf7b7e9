//! Commands on stored runs.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::Said;
use crate::error::{Error, Result};
use crate::report::export::{self, Format};
use crate::report::{self, History};
use crate::store::Store;
use crate::store::record::Status;
use crate::text::counted;

const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(super) struct ReportOptions {
    /// The run [default: the latest training run]
    run: Option<i64>,
    /// Where to write it [default: beside the run]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep it up to date until the run ends; the open page reloads by itself
    #[arg(long)]
    follow: bool,
}

#[derive(Args)]
pub(super) struct ExportOptions {
    /// The run [default: the latest training run]
    run: Option<i64>,
    #[arg(long)]
    format: Format,
    /// Leave out rollouts with a lower reward [default for sft: the run's best]
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true)]
    min_reward: Option<f64>,
}

pub(super) fn report_path(store: &Store, run: i64) -> PathBuf {
    store.run_folder(run).unwrap_or_default().join("report.html")
}

impl ReportOptions {
    pub(super) async fn run(self, store: &Store, agent: Option<&str>) -> Result<Said> {
        let id = store.chosen_run(self.run, agent)?.id;
        let path = self.out.unwrap_or_else(|| report_path(store, id));
        if self.follow {
            eprintln!("Following run {id} in {}", path.display());
        }
        loop {
            let run = store.run(id)?;
            let goes_on = self.follow && run.status == Status::Running;
            report::write(store, run, &path)?;
            if !goes_on {
                return Ok(Said::new(path.display(), json!({"run": id, "report": path.to_string_lossy()})));
            }
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }
}

impl ExportOptions {
    pub(super) fn run(self, store: &Store, agent: Option<&str>) -> Result<Said> {
        let history = History::read(store, store.chosen_run(self.run, agent)?)?;
        let written = to_standard_output(|out| export::write(&history, self.format, self.min_reward, out))?;
        eprintln!("Exported {} from run {}.", counted(written, "record"), history.run.id);
        Ok(Said::nothing())
    }
}

pub(super) fn to_standard_output<T>(write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = write(&mut out)?;
    out.flush().map(|()| written).map_err(Error::file("the output".as_ref()))
}
