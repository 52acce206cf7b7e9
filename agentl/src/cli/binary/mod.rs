//! The `agentl` binary.

mod browse;
mod train;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use serde_json::json;

use super::runs::{ExportOptions, ReportOptions, to_standard_output};
use super::{Said, conclude};
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::langsmith::LangSmith;
use crate::server::Server;
use crate::store::{Store, is_url};

/// Looks at stored runs, serves workers, and trains programs in any language.
#[derive(Parser)]
#[command(name = "agentl", version)]
struct Binary {
    #[command(subcommand)]
    command: Command,
    /// The folder of stored runs, or for `server` a postgres:// URL [default: AGENTL_STORE, or .agentl]
    #[arg(long, global = true)]
    store: Option<String>,
    /// Print the result as one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the stored runs
    List,
    /// Show a run's result and prompts
    Show {
        /// The run [default: the latest training run]
        run: Option<i64>,
    },
    /// Compare what two runs kept
    Compare { first: i64, second: i64 },
    /// Write a run's report
    Report(ReportOptions),
    /// Print a run's rollouts for fine-tuning or a spreadsheet
    Export(ExportOptions),
    /// Delete runs
    Delete {
        #[arg(required = true)]
        runs: Vec<i64>,
    },
    /// Print a data set's rows as JSON Lines, as training would see them
    Data {
        /// A file, or langsmith:NAME
        source: PathBuf,
    },
    /// Train the prompts of a program in any language
    Train(Box<train::Options>),
    /// Hand tasks to workers
    #[command(subcommand)]
    Server(ServerCommand),
}

#[derive(Subcommand)]
enum ServerCommand {
    /// Run a server until Ctrl-C or SIGTERM
    Start(StartOptions),
}

#[derive(Args)]
struct StartOptions {
    /// Any address but loopback needs a token: AGENTL_TOKEN, or one that is made and printed
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    #[arg(long, default_value_t = 4747)]
    port: u16,
    /// The agent whose tasks go to workers that name none
    #[arg(long, default_value = "default")]
    agent: String,
}

/// The binary's `main`.
#[tokio::main]
pub async fn main() -> ExitCode {
    let Binary { command, store, json } = Binary::parse();
    conclude(obey(command, store), json).await
}

async fn obey(command: Command, place: Option<String>) -> Result<Said> {
    let folder = || match &place {
        Some(url) if is_url(url) => {
            Err(Error::Setup("PostgreSQL holds a server's queue; runs are in a folder".into()))
        }
        place => Ok(place.as_ref().map_or_else(Store::default_folder, PathBuf::from)),
    };
    let store = || Store::existing(&folder()?);
    match command {
        Command::List => browse::list(&store()?),
        Command::Show { run } => browse::show(&store()?, run),
        Command::Compare { first, second } => browse::compare(&store()?, [first, second]),
        Command::Report(options) => options.run(&store()?, None).await,
        Command::Export(options) => options.run(&store()?, None),
        Command::Delete { runs } => {
            let store = store()?;
            runs.iter().try_for_each(|&run| store.run(run).map(drop))?;
            runs.iter().try_for_each(|&run| store.delete(run))?;
            Ok(Said::new(
                runs.iter().map(|run| format!("Deleted run {run}.\n")).collect::<String>(),
                json!({"deleted": runs}),
            ))
        }
        Command::Data { source } => {
            let data = dataset(&source).await?;
            to_standard_output(|out| data.write_json_lines(out).map_err(Error::file("the output".as_ref())))
                .map(|()| Said::nothing())
        }
        Command::Train(options) => options.run(folder()?).await,
        Command::Server(ServerCommand::Start(StartOptions { host, port, agent })) => {
            let options = Server::options().host(&host).port(port).default_agent(&agent);
            let (stop, server) = (
                stop_signal(),
                place.iter().fold(options, |options, place| options.store(place)).start().await?,
            );
            eprintln!("Listening on {}", server.url());
            stop.await;
            server.shutdown().await;
            Ok(Said::nothing())
        }
    }
}

async fn dataset(source: &std::path::Path) -> Result<Dataset> {
    match source.to_str().and_then(|source| source.strip_prefix("langsmith:")) {
        Some(name) => LangSmith::from_env()?.dataset(name).await,
        None => Dataset::open(source),
    }
}

/// Ends at Ctrl-C, or at the signal by which a service manager stops a program.
fn stop_signal() -> impl Future<Output = ()> {
    #[cfg(unix)]
    let terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate());
    async {
        #[cfg(unix)]
        if let Ok(mut terminate) = terminate {
            return tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} };
        }
        let _ = tokio::signal::ctrl_c().await;
    }
}
