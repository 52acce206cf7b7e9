//! The options of `train`, which a training program and the `agentl` binary share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::Said;
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::report;
use crate::store::Store;
use crate::trainer::Trainer;
use crate::trainer::outcome::{Outcome, Verdict};

#[derive(Args)]
pub(super) struct TrainOptions {
    /// A size of run
    #[arg(long, conflicts_with = "budget")]
    preset: Option<Preset>,
    /// The most rollouts, the final test included
    #[arg(long, value_name = "ROLLOUTS")]
    budget: Option<usize>,
    /// The most tokens, over all calls
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<u64>,
    /// The most money, over all calls
    #[arg(long, value_name = "AMOUNT")]
    max_cost: Option<f64>,
    /// The most time, such as 90s or 20m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// The most rollouts at a time
    #[arg(long, value_name = "ROLLOUTS")]
    concurrency: Option<usize>,
    /// The model that reads failures and rewrites prompts [default: the agent's]
    #[arg(long, value_name = "MODEL")]
    critic: Option<String>,
    /// Seeds the split and the search
    #[arg(long)]
    seed: Option<u64>,
    /// Continue the latest run, without paying again for its calls
    #[arg(long)]
    resume: bool,
    /// Where to save the trained prompts [default: prompts.toml]
    #[arg(long, value_name = "FILE")]
    pub(super) out: Option<PathBuf>,
    /// Start a server at this address, and send the rollouts to its workers
    #[cfg(feature = "server")]
    #[arg(long, value_name = "HOST:PORT")]
    serve: Option<std::net::SocketAddr>,
    /// Send the rollouts to the workers of the server at this URL
    #[cfg(feature = "server")]
    #[arg(long, value_name = "URL", conflicts_with = "serve")]
    backend: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// 100 rollouts, to see that training works
    Small,
    /// 1,000 rollouts
    Full,
}

impl TrainOptions {
    pub(super) fn configure(&self, trainer: Trainer) -> Result<Trainer> {
        let critic = self.critic.as_deref().map(Llm::new).transpose()?;
        let trainer = critic.into_iter().fold(trainer.without_summary(), Trainer::critic);
        let preset = self.preset.map(|preset| match preset {
            Preset::Small => 100,
            Preset::Full => 1_000,
        });
        let trainer = self.budget.or(preset).into_iter().fold(trainer.resume(self.resume), Trainer::budget);
        let trainer = self.max_tokens.into_iter().fold(trainer, Trainer::max_tokens);
        let trainer = self.max_cost.into_iter().fold(trainer, Trainer::max_cost);
        let trainer = self.max_time.into_iter().fold(trainer, Trainer::max_time);
        let trainer = self.concurrency.into_iter().fold(trainer, Trainer::concurrency);
        Ok(self.seed.into_iter().fold(trainer, Trainer::seed))
    }

    /// Points the trainer at workers if that is asked for. A server that this starts lasts until it is dropped.
    #[cfg(feature = "server")]
    pub(super) async fn connect(
        &self,
        trainer: Trainer,
        default_agent: &str,
    ) -> Result<(Trainer, Option<crate::Server>)> {
        let Some(address) = self.serve else {
            let client = self.backend.as_deref().map(crate::Client::new).transpose()?;
            client.iter().for_each(|client| eprintln!("Waiting for the workers of {client:?}"));
            return Ok((client.iter().fold(trainer, Trainer::workers), None));
        };
        // The run store makes the run durable, and a queue of its own keeps it apart from other runs.
        let options =
            crate::Server::options().host(&address.ip().to_string()).port(address.port()).no_store();
        let server = options.default_agent(default_agent).start().await?;
        eprintln!("Waiting for workers at {}", server.url());
        Ok((trainer.workers(&server), Some(server)))
    }
}

/// Saves the prompts and the report.
pub(super) fn finish(trainer: &Trainer, outcome: Outcome, out: &Path, next_step: &str) -> Result<Said> {
    let kept_elsewhere =
        outcome.file.as_ref().map(|file| format!("; the trained prompts are in {}", file.display()));
    outcome
        .save(out)
        .map_err(|error| Error::Setup(format!("{error}{}", kept_elsewhere.unwrap_or_default())))?;
    let mut text = String::new();
    if let Some(store) = trainer.store.as_deref().map(Store::open).transpose()? {
        let path = super::runs::report_path(&store, outcome.run);
        report::write(&store, store.run(outcome.run)?, &path)?;
        text = format!("The report is {}.\n", path.display());
    }
    text += &match outcome.verdict {
        Verdict::NoGain => {
            format!("Nothing was gained, so any trained prompts that {} had are still there.", out.display())
        }
        _ => format!("Saved {}. {next_step}", out.display()),
    };
    Ok(Said::new(text, outcome))
}
