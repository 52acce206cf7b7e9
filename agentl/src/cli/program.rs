//! The command line of a user's training program.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::json;

use super::eval::EvalOptions;
use super::runs::{ExportOptions, ReportOptions};
use super::train::TrainOptions;
use super::{Said, conclude, eval, smoke, train};
use crate::agent::LitAgent;
use crate::apply::apply;
use crate::dataset::split::Split;
use crate::error::{Error, Result};
use crate::report::History;
use crate::resource::Resources;
use crate::store::Store;
use crate::trainer::Trainer;

/// Trains and checks this program's agent.
#[derive(Parser)]
#[command(
    after_help = "Exit codes: 0 success, 1 error, 2 wrong usage, 3 a check failed, 4 stopped and resumable."
)]
struct Program {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run one task and show the rollout
    Dev {
        /// Which row of the data, from 1
        #[arg(long, default_value_t = 1)]
        row: usize,
        /// A whole row as JSON, with its label, in place of one from the data
        #[arg(long, conflicts_with = "row")]
        task: Option<String>,
        /// Use these trained prompts
        #[arg(long, value_name = "FILE")]
        prompts: Option<PathBuf>,
    },
    /// Check the data, the agent, its rewards and the critic, for a handful of calls
    Smoke,
    /// Train, test the result and save it
    Train(TrainOptions),
    /// Score the source's prompts, and trained ones beside them, on the held-out rows
    Eval(EvalOptions),
    /// Write a run's report
    Report(ReportOptions),
    /// Write a run's trained prompts into the Rust source
    Apply {
        /// The run [default: the latest]
        run: Option<i64>,
    },
    /// Print a run's rollouts for fine-tuning or a spreadsheet
    Export(ExportOptions),
    /// Run this agent's tasks from a server
    #[cfg(feature = "server")]
    Worker {
        /// The server
        #[arg(long, value_name = "URL")]
        backend: String,
        /// How many tasks to run at a time
        #[arg(long, default_value_t = 16)]
        n_workers: usize,
    },
    /// Run one rollout for Agent Lightning 1.0's reinforcement learning
    #[cfg(feature = "server")]
    Rl(super::reinforce::RlOptions),
}

impl Trainer {
    /// Gives a training program its command line: `dev`, `smoke`, `train`, `eval`, `report`, `apply`, `export`,
    /// `worker` and `rl`. Return the exit code from `main`.
    pub async fn cli(self, agent: impl LitAgent, data: impl Into<Split>) -> ExitCode {
        let Program { command, json } = Program::parse();
        conclude(self.obey(command, agent, data.into()), json).await
    }

    async fn obey(self, command: Command, agent: impl LitAgent, data: Split) -> Result<Said> {
        let (name, store) = (agent.name(), || Store::existing(self.store.as_deref().ok_or_else(no_store)?));
        match command {
            Command::Dev { row, task, prompts } => {
                let no_row = || Error::Setup(format!("`--row` must be from 1 to {}", data.rows.len()));
                let task = match task {
                    Some(json) => {
                        json.parse().map_err(|error| Error::data("--task", format!("not JSON: {error}")))?
                    }
                    None => data
                        .rows
                        .row(row.checked_sub(1).filter(|&index| index < data.rows.len()).ok_or_else(no_row)?),
                };
                let trainer =
                    prompts.map(Resources::open).transpose()?.into_iter().fold(self, Self::starting_with);
                let rollout = trainer.dev(agent, task).await?;
                Ok(Said::new(&rollout, &rollout).passed(rollout.status() == "scored"))
            }
            Command::Smoke => smoke::run(&self, &*self.in_process(agent)?, &data).await,
            Command::Train(options) => {
                let trainer = options.configure(self)?;
                #[cfg(feature = "server")]
                let (trainer, _server) = options.connect(trainer, "default").await?;
                let (outcome, out) =
                    (trainer.fit(agent, data).await?, options.out.unwrap_or("prompts.toml".into()));
                train::finish(
                    &trainer,
                    outcome,
                    &out,
                    "Load it with `agentl::load`, or run `apply` to write it into the source.",
                )
            }
            Command::Eval(options) => eval::run(self.executor(agent)?, self, data, options).await,
            Command::Report(options) => options.run(&store()?, Some(&name)).await,
            Command::Export(options) => options.run(&store()?, Some(&name)),
            Command::Apply { run } => apply_run(&store()?, run, &name),
            #[cfg(feature = "server")]
            Command::Worker { backend, n_workers } => {
                let server = crate::Client::new(&backend)?;
                eprintln!("Running tasks of `{name}` from {server:?}, {n_workers} at a time.");
                self.work(agent, &server, n_workers).await.map(|()| Said::nothing())
            }
            #[cfg(feature = "server")]
            Command::Rl(options) => options.run(self, agent).await,
        }
    }
}

fn no_store() -> Error {
    Error::Setup("this program keeps no runs; remove `no_store()` from its trainer".into())
}

fn apply_run(store: &Store, run: Option<i64>, agent: &str) -> Result<Said> {
    let history = History::read(store, store.chosen_run(run, Some(agent))?)?;
    let id = history.run.id;
    let unfinished = || {
        Error::Setup(format!("run {id} has no verdict; finish it with `train --resume`, or name another run"))
    };
    let files = apply(&history.run.slots, &history.outcome.as_ref().ok_or_else(unfinished)?.resources)?;
    let text: String =
        files.iter().map(|file| format!("Wrote run {id}'s prompts into {}.\n", file.display())).collect();
    let text = if files.is_empty() { format!("The source already has run {id}'s prompts.") } else { text };
    Ok(Said::new(
        text,
        json!({"run": id, "files": files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>()}),
    ))
}
