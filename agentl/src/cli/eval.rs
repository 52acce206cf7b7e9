//! `eval`: the source's prompts beside trained ones.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::Said;
use crate::dataset::Dataset;
use crate::dataset::split::Split;
use crate::error::Result;
use crate::evaluate::statistics::Comparison;
use crate::evaluate::tasks::Tasks;
use crate::executor::Executor;
use crate::langsmith::LangSmith;
use crate::resource::Resources;
use crate::resource::slot::declared;
use crate::store::Store;
use crate::text::counted;
use crate::trainer::Trainer;

#[derive(Args)]
pub(super) struct EvalOptions {
    /// The trained prompts [default: prompts.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    prompts: Option<PathBuf>,
    /// Score every row of this file, in place of the held-out rows
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Exit with code 3 if the score is lower, or if over a tenth of the rows have none
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    min_score: Option<f64>,
    /// The seed of the split [default: the latest training run's]
    #[arg(long, conflicts_with = "data")]
    seed: Option<u64>,
    /// Continue the latest evaluation
    #[arg(long)]
    resume: bool,
    /// Also log the results to this LangSmith data set
    #[arg(long, value_name = "DATASET")]
    langsmith: Option<String>,
}

pub(super) async fn run(
    executor: Arc<dyn Executor>,
    trainer: Trainer,
    split: Split,
    options: EvalOptions,
) -> Result<Said> {
    let file = options.prompts.or(Some("prompts.toml".into()).filter(|path: &PathBuf| path.exists()));
    // After `apply` the file only repeats the source, and one evaluation is enough.
    let is_new = |trained: &Resources| {
        trained.iter().any(|(name, value)| !declared().any(|slot| slot.name == name && *slot.seed == *value))
    };
    let trained = file.map(Resources::open).transpose()?.filter(is_new);
    let langsmith =
        options.langsmith.map(|name| LangSmith::from_env().map(|service| (service, name))).transpose()?;
    let (data, kind) = match &options.data {
        Some(path) => (Dataset::open(path)?, "row"),
        None => unseen_rows(&trainer, &*executor, &split, options.seed)?,
    };
    let trainer = trainer.resume(options.resume).without_summary();
    let mut seed = trainer.evaluate_on(executor.clone(), data.clone()).await?;
    let mut trained = match trained {
        Some(resources) => Some(trainer.starting_with(resources).evaluate_on(executor, data).await?),
        None => None,
    };
    if let Some(trained) = &mut trained {
        trained.share_floor_with(&seed);
        seed.share_floor_with(trained);
    }

    let mut text = format!("On {}:\nSource: {seed}\n", counted(seed.rows, kind));
    let pairs = trained
        .iter()
        .flat_map(|trained| seed.scores.iter().zip(&trained.scores))
        .filter_map(|(a, b)| a.zip(*b));
    let pair = Comparison::of(&pairs.collect::<Vec<_>>());
    if let Some((trained, pair)) = trained.as_ref().zip(pair) {
        let (low, high) = pair.interval();
        text += &format!(
            "Trained: {trained}\nGain: {:+.3} (95% interval {low:+.3} to {high:+.3}).\n",
            pair.gain()
        );
    }
    if let Some((service, dataset)) = langsmith {
        for (label, evaluation) in
            std::iter::once(("seed", &seed)).chain(trained.iter().map(|trained| ("trained", trained)))
        {
            text +=
                &format!("Logged to LangSmith as `{}`.\n", service.log(evaluation, &dataset, label).await?);
        }
    }
    let last = trained.as_ref().unwrap_or(&seed);
    let shortfall = options.min_score.and_then(|least| match last.score >= least {
        // A failure can score 0, which passes a minimum that is no higher.
        true if 10 * (last.unscored + if least > 0.0 { 0 } else { last.failed }) > last.rows => {
            Some("Too many rows are unscored or failed for the minimum to mean anything.".to_owned())
        }
        true => None,
        false => Some(format!("The score is below the minimum of {least}.")),
    });
    let (gain, interval) = pair.map(|pair| (pair.gain(), pair.interval())).unzip();
    let json = json!({"score": last.score, "seed": seed, "trained": trained, "gain": gain, "interval": interval, "passed": shortfall.is_none()});
    Ok(Said::new(text + shortfall.as_deref().unwrap_or_default(), json).passed(shortfall.is_none()))
}

/// The test rows, or else the validation rows, of the split that the latest training run made.
fn unseen_rows(
    trainer: &Trainer,
    executor: &dyn Executor,
    split: &Split,
    seed: Option<u64>,
) -> Result<(Dataset, &'static str)> {
    let store = trainer.store.as_deref().and_then(|folder| Store::existing(folder).ok());
    let latest = store.as_ref().and_then(|store| store.chosen_run(None, Some(executor.agent().name())).ok());
    let settings = latest.as_ref().map(|run| run.settings.clone()).unwrap_or_default();
    let chosen = seed.or(settings["seed"].as_u64()).unwrap_or_else(|| {
        eprintln!("No training run is stored, so the split has seed {}. If training had another, give it with `--seed`.", trainer.seed);
        trainer.seed
    });
    let mut tasks = Tasks::split(executor.agent(), split, chosen)?;
    let mut test = std::mem::take(&mut tasks.test);
    if let Some((store, run)) = store.zip(latest).filter(|_| seed.is_none()) {
        // The data may have changed since, and a row that the search saw is not held out.
        let listing = store.listing(run.id)?;
        let searched: HashSet<_> =
            listing.values().flatten().filter(|listed| !listed.held_out).map(|listed| listed.task).collect();
        test.retain(|&row| !searched.contains(&tasks.key(row)));
        test.truncate(
            settings["rows"]["test"]
                .as_u64()
                .filter(|&rows| rows > 0)
                .map_or(usize::MAX, |rows| rows as usize),
        );
    }
    let (rows, kind) = if test.is_empty() { (&tasks.val, "validation row") } else { (&test, "held-out row") };
    Ok((Dataset::new(rows.iter().map(|&row| tasks.value(row)))?, kind))
}
