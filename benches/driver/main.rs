//! agentl's side of the benchmarks. The suites start it, and read the one number or URL that it prints.

mod model;
mod pieces;
mod queue;
mod workload;

use std::time::{Duration, Instant};

use agentl::{Dataset, Llm, Trainer};
use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Measure {
    /// Serves stand-in models, and prints their URL
    Model { milliseconds: u64 },
    /// Seconds to evaluate or train, with the default store
    Run(workload::Workload),
    /// Seconds to open a data set
    Load { file: String },
    /// No-op rollouts a second through a server on this port, for workers in another process
    Queue { store: String, port: u16, tasks: usize },
    /// Runs no-op rollouts
    Worker { url: String, workers: usize, slots: usize },
    /// Median milliseconds from queueing a task to its start on an idle worker
    Wake { store: String },
    /// Median milliseconds that the proxy adds to a call
    Proxy { url: String },
    /// The time to render a prompt over that of `format!`
    Render {
        value_bytes: usize,
        /// Use a trained text, as production does
        #[arg(long)]
        loaded: bool,
    },
    /// The growth in the rewards' time when their text grows tenfold
    Rewards,
}

fn offline() -> Trainer {
    Trainer::new(Llm::scripted(|_| "")).ignore_ctrl_c()
}

async fn timed<T>(work: impl Future<Output = T>) -> (f64, T) {
    let start = Instant::now();
    let output = work.await;
    (start.elapsed().as_secs_f64(), output)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[tokio::main]
async fn main() -> Result<()> {
    let figure = match Measure::parse() {
        Measure::Model { milliseconds } => model::serve(Duration::from_millis(milliseconds)).await?,
        Measure::Run(workload) => workload.seconds().await?,
        Measure::Load { file } => {
            let (seconds, data) = timed(async { Dataset::open(file) }).await;
            data.map(|_| seconds)?
        }
        Measure::Queue { store, port, tasks } => queue::rate(&store, port, tasks).await?,
        Measure::Worker { url, workers, slots } => queue::work(&url, workers, slots).await?,
        Measure::Wake { store } => queue::wake_time(&store).await?,
        Measure::Proxy { url } => queue::proxy_delay(&url).await?,
        Measure::Render { value_bytes, loaded } => pieces::render_ratio(value_bytes, loaded)?,
        Measure::Rewards => pieces::reward_growth().await?,
    };
    println!("{figure}");
    Ok(())
}
