//! The entry point for training and evaluation.

#[cfg(feature = "server")]
mod distributed;
pub(crate) mod evaluation;
mod fit;
pub(crate) mod interrupt;
pub(crate) mod outcome;
mod plan;
mod session;
mod verdict;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::evaluation::Evaluation;
use self::outcome::Outcome;
use crate::agent::LitAgent;
use crate::dataset::Dataset;
use crate::dataset::split::Split;
use crate::error::{Error, Result};
use crate::executor::{Executor, InProcess};
use crate::llm::Llm;
use crate::optimize::{BoxedOptimizer, Optimizer, Race};
use crate::resource::{Resources, installed};
use crate::rollout::erased::Erased;
use crate::rollout::{Job, Models, Rollout};
use crate::scope::meter::Caps;
use crate::scope::stray::StrayWatch;
use crate::store::Store;

const DEFAULT_BUDGET: usize = 500;
const DEFAULT_CONCURRENCY: usize = 16;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// Runs, evaluates and trains agents.
///
/// ```no_run
/// # use agentl::{Dataset, Llm, Trainer, lit_agent, reward::exact};
/// # #[lit_agent(rewards(exact("queue")))]
/// # async fn route(text: &str, llm: &Llm) -> agentl::Result<String> { llm.ask("", text).await }
/// # async fn example(llm: Llm) -> agentl::Result<()> {
/// let outcome = Trainer::new(llm).budget(300).fit(route::AGENT, Dataset::open("tickets.csv")?).await?;
/// outcome.save("prompts.toml")?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Trainer {
    pub(crate) llm: Llm,
    /// Why `llm` cannot be used.
    no_model: Option<String>,
    critic: Option<Llm>,
    judge: Option<Llm>,
    optimizer: Arc<dyn BoxedOptimizer>,
    budget: usize,
    max_critic_calls: Option<usize>,
    caps: Caps,
    max_time: Option<Duration>,
    concurrency: usize,
    timeout: Duration,
    pub(crate) seed: u64,
    resources: Resources,
    pub(crate) store: Option<PathBuf>,
    #[cfg(feature = "server")]
    workers: Option<crate::executor::client::Client>,
    resume: bool,
    quiet: bool,
    summarises: bool,
    catches_ctrl_c: bool,
}

impl Trainer {
    /// A trainer that gives agents this model.
    pub fn new(llm: Llm) -> Self {
        Self {
            llm,
            no_model: None,
            critic: None,
            judge: None,
            optimizer: Arc::new(Race::new()),
            budget: DEFAULT_BUDGET,
            max_critic_calls: None,
            caps: Caps::default(),
            max_time: None,
            concurrency: DEFAULT_CONCURRENCY,
            timeout: DEFAULT_TIMEOUT,
            seed: 0,
            resources: Resources::new(),
            store: Some(Store::default_folder()),
            #[cfg(feature = "server")]
            workers: None,
            resume: std::env::var_os("AGENTL_RESUME").is_some_and(|value| value == "1"),
            quiet: false,
            summarises: true,
            catches_ctrl_c: true,
        }
    }

    /// A trainer for the model that `MODEL` names, as in [`Llm::from_env`].
    ///
    /// A missing model or endpoint is an error only once an agent is to run, so `--help` and `apply` need neither.
    pub fn from_env() -> Self {
        let unset = || Error::Setup("name a model in MODEL, in the environment or in .env".into());
        match Llm::from_env().and_then(|llm| llm.ok_or_else(unset)) {
            Ok(llm) => Self::new(llm),
            Err(error) => Self { no_model: Some(error.to_string()), ..Self::new(Llm::scripted(|_| "")) },
        }
    }

    /// The model that rewrites prompts. The default is the agent's, without its temperature and token limit.
    pub fn critic(self, critic: Llm) -> Self {
        Self { critic: Some(critic), ..self }
    }

    /// The model that rewards are given. The default is the agent's, without its temperature and token limit.
    pub fn judge(self, judge: Llm) -> Self {
        Self { judge: Some(judge), ..self }
    }

    /// How to search. The default is [`Race`].
    pub fn optimizer(self, optimizer: impl Optimizer) -> Self {
        Self { optimizer: Arc::new(optimizer), ..self }
    }

    /// The most rollouts for [`fit`](Self::fit), the final test included. The default is 500.
    pub fn budget(self, rollouts: usize) -> Self {
        Self { budget: rollouts, ..self }
    }

    /// The most calls to the critic. The default is a fifth of the budget, and at least 16.
    pub fn max_critic_calls(self, calls: usize) -> Self {
        Self { max_critic_calls: Some(calls), ..self }
    }

    /// The most tokens for a run, over every call: agents', critics', judges' and retries.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { caps: Caps { tokens: Some(tokens), ..self.caps }, ..self }
    }

    /// The most money for a run. It needs [`Llm::price`], or a provider that reports costs.
    pub fn max_cost(self, cost: f64) -> Self {
        Self { caps: Caps { cost: Some(cost), ..self.caps }, ..self }
    }

    /// The most time for a run, from each start or resumption.
    pub fn max_time(self, time: Duration) -> Self {
        Self { max_time: Some(time), ..self }
    }

    /// The most rollouts at a time. The default is 16.
    pub fn concurrency(self, rollouts: usize) -> Self {
        Self { concurrency: rollouts, ..self }
    }

    /// The time after which a rollout fails, not counting waits for a busy provider. The default is 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Seeds the split and the search. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The values to start from, in place of the seeds in the source and of any that were [loaded](crate::load).
    pub fn resources(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }

    /// The folder for stored runs. The default is `AGENTL_STORE`, or else `.agentl`.
    pub fn store(self, folder: impl Into<PathBuf>) -> Self {
        Self { store: Some(folder.into()), ..self }
    }

    /// Keeps nothing on disk, so that a run cannot be resumed or reported on later.
    pub fn no_store(self) -> Self {
        Self { store: None, ..self }
    }

    /// With `true`, continues this agent's latest stored run, if there is one. `AGENTL_RESUME=1` does so either way.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume: resume || self.resume, ..self }
    }

    /// Prints nothing. Otherwise the plan, progress and summary go to standard error.
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// Leaves Ctrl-C to your own handler. Otherwise it ends a run with [`Error::Stopped`], and ends the process at other times.
    pub fn ignore_ctrl_c(self) -> Self {
        Self { catches_ctrl_c: false, ..self }
    }

    /// Runs the agent on one task, and stores nothing.
    pub async fn dev(&self, agent: impl LitAgent, task: impl Serialize) -> Result<Rollout> {
        let task = Dataset::new([task])?.row(0);
        self.dev_on(&*self.in_process(agent)?, task).await
    }

    /// Scores the agent on every row.
    pub async fn evaluate(&self, agent: impl LitAgent, data: Dataset) -> Result<Evaluation> {
        self.evaluate_on(self.executor(agent)?, data).await
    }

    /// Trains the agent, and tests the result on held-out rows. `data` is a [`Dataset`] or a [`Split`].
    pub async fn fit(&self, agent: impl LitAgent, data: impl Into<Split>) -> Result<Outcome> {
        self.fit_on(self.executor(agent)?, data.into()).await
    }

    pub(crate) fn executor(&self, agent: impl LitAgent) -> Result<Arc<dyn Executor>> {
        let here = self.in_process(agent)?;
        #[cfg(feature = "server")]
        if let Some(client) = self.workers.clone() {
            use crate::executor::remote::{Remote, Workers};
            return Ok(Arc::new(Remote {
                client,
                workers: Workers::Ours(here.agent.clone()),
                price: self.llm.known_price(),
            }));
        }
        Ok(here)
    }

    pub(crate) fn in_process(&self, agent: impl LitAgent) -> Result<Arc<InProcess>> {
        self.require_model()?;
        let judge = self.judge_model();
        Ok(InProcess {
            agent: Arc::new(Erased::new(agent)?),
            models: Models { task: self.llm.clone(), judge },
        }
        .into())
    }

    fn require_model(&self) -> Result<()> {
        self.no_model.clone().map_or(Ok(()), |problem| Err(Error::Setup(problem)))
    }

    pub(crate) fn critic_model(&self) -> Llm {
        self.critic.clone().unwrap_or_else(|| self.llm.with_default_sampling())
    }

    pub(crate) fn judge_model(&self) -> Llm {
        self.judge.clone().unwrap_or_else(|| self.llm.with_default_sampling())
    }

    /// Lays these values over those that the trainer already starts from.
    pub(crate) fn starting_with(self, resources: Resources) -> Self {
        Self { resources: self.resources.overlaid(&resources), ..self }
    }

    /// For a caller that says by itself what to do with the result.
    pub(crate) fn without_summary(self) -> Self {
        Self { summarises: false, ..self }
    }

    pub(crate) fn starting_resources(&self) -> Resources {
        installed::all().overlaid(&self.resources)
    }

    pub(crate) async fn dev_on(&self, executor: &dyn Executor, task: serde_json::Value) -> Result<Rollout> {
        executor.agent().task(&task).map_err(|problem| Error::data("the task", problem))?;
        let (resources, strays) = (self.starting_resources(), StrayWatch::start());
        let (id, version) = (format!("dev-{:016x}", rand::random::<u64>()), resources.version());
        let job = Job {
            id,
            task,
            reward_resources: resources.clone(),
            resources,
            version,
            timeout: self.timeout,
            account: None,
        };
        let rollout = executor.run(job).await?;
        let error = strays.complaint().map(Error::Setup).or_else(|| rollout.trouble.as_ref()?.ends_run());
        error.map_or(Ok(rollout), Err)
    }
}

impl std::fmt::Debug for Trainer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trainer")
            .field("llm", &self.llm)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
