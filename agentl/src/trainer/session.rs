//! What training and evaluation share: starting a stored run, and recording how it ended.

use std::sync::Arc;

use serde_json::json;

use super::{Trainer, interrupt};
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::evaluate::budget::Budget;
use crate::evaluate::engine::{Engine, Settings};
use crate::evaluate::progress::Progress;
use crate::evaluate::search::PROMPT_FILE;
use crate::evaluate::tasks::Tasks;
use crate::executor::Executor;
use crate::llm::Llm;
use crate::resource::slot::{Slot, declared};
use crate::scope::meter::Meter;
use crate::store::Store;
use crate::store::log::NewRun;
use crate::store::record::{RunKind, Status};

const MAX_CONCURRENCY: usize = 100_000;

impl Trainer {
    pub(super) fn begin(
        &self,
        kind: RunKind,
        executor: Arc<dyn Executor>,
        tasks: Tasks,
        rollouts: usize,
    ) -> Result<Engine> {
        if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            return Err(Error::Setup(format!("`concurrency` must be from 1 to {MAX_CONCURRENCY}")));
        }
        if self.caps.cost.is_some_and(|cost| cost.is_nan() || cost <= 0.0) {
            return Err(Error::Setup("`max_cost` must be above 0".into()));
        }
        let resources = self.starting_resources();
        for (name, value) in resources.iter() {
            if let [slot] = declared().filter(|slot| slot.name() == name).collect::<Vec<_>>()[..] {
                slot.check(value).map_err(Error::Setup)?;
            }
        }
        let store = self.store.as_deref().map_or_else(Store::temporary, Store::open)?;
        let models = (self.llm.settings(), self.judge.as_ref().map(Llm::settings), self.timeout);
        let program = (this_program(), executor.fingerprint());
        let log = store.begin(NewRun {
            kind,
            agent: executor.agent().name(),
            identity: digest(&(program, tasks.identity(), self.seed, rollouts, &resources, models)),
            settings: json!({
                "model": self.llm.name(),
                "critic": (kind == RunKind::Train).then(|| self.critic_model().name().to_owned()),
                "budget": rollouts,
                "seed": self.seed,
                "rows": {"train": tasks.train.len(), "val": tasks.val.len(), "test": tasks.test.len()},
            }),
            resume: self.resume,
        })?;
        let (meter, progress) =
            (Meter::new(self.caps, store.usage(log.id)?), Progress::new(self.quiet, rollouts));
        if log.resumed {
            progress.say(format!("Resuming run {}: calls that it has paid for are not made again.", log.id));
        } else if !log.sources.is_empty() {
            progress.say(format!("The program, its data or its settings have changed, so run {} is new. It replays earlier calls where it can.", log.id));
        }
        let settings = Settings {
            concurrency: self.concurrency,
            timeout: self.timeout,
            cautious: kind == RunKind::Train,
        };
        let budget = Budget::new(rollouts, self.caps, self.max_time);
        let mut engine = Engine::new(executor, tasks, log, budget, meter, progress, settings);
        if engine.log.resumed && !engine.executor.replays_calls() {
            // Learning the slots from rollouts again would cost calls, so those of the same program are taken on trust.
            let is_current = |slot: &Arc<Slot>| engine.executor.agent().may_have(slot);
            engine.slots = store
                .run(engine.log.id)?
                .slots
                .into_iter()
                .filter(is_current)
                .map(|slot| (slot.name.clone(), slot))
                .collect();
        }
        engine.add(resources, None, "seed", "")?;
        Ok(engine)
    }

    pub(super) async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            result = work => result,
            () = interrupt::ctrl_c(), if self.catches_ctrl_c => Err(Error::Stopped("interrupted".into())),
        }
    }
}

/// Stores how a run ended. An error that can be recovered from says how.
pub(super) fn end<T: serde::Serialize>(engine: &Engine, result: Result<T>) -> Result<T> {
    engine.progress.finish();
    let log = &engine.log;
    let error = match result {
        Ok(value) => return log.end(Status::Finished, &value).map(|()| value),
        Err(error) => error,
    };
    // The first error is the one to report, also when the store is what failed.
    let _ = log.end(Status::Stopped, &json!({"error": error.to_string()}));
    // A key that stops working, or credit that runs out, can be put right.
    let error = match error {
        Error::Model(cause) if engine.budget.finished > 0 => Error::Stopped(cause.message),
        other => other,
    };
    match (error, log.file(PROMPT_FILE)) {
        (Error::Stopped(cause), Some(file)) => {
            let best = if file.exists() {
                format!("The best result so far is in {}. ", file.display())
            } else {
                String::new()
            };
            let resume = "To go on without paying again, run the same command with `--resume` added, or with AGENTL_RESUME=1";
            Err(Error::Stopped(format!("run {} stopped: {cause}\n{best}{resume}", log.id)))
        }
        (error, _) => Err(error),
    }
}

/// Differs whenever the code or its arguments may have changed. Scores are then made again from recorded calls.
fn this_program() -> impl serde::Serialize {
    let binary = std::env::current_exe()
        .and_then(|path| path.metadata())
        .ok()
        .map(|file| (file.len(), file.modified().ok()));
    let arguments =
        std::env::args_os().skip(1).filter(|argument| argument != "--resume" && argument != "--json");
    (binary, arguments.collect::<Vec<_>>())
}
