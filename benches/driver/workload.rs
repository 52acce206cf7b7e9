//! An agent that can be made large in each way that a user's can.

use agentl::reward::exact;
use agentl::{Apo, Client, Dataset, Endpoint, Llm, Prompt, Server, Split, Trainer, lit_agent, tool};
use anyhow::{Result, ensure};

use crate::timed;

const PROMPT: &str =
    "You route bank tickets to the right queue. Keep your tone calm, and reply with the queue's name only. ";

#[derive(clap::Args)]
pub struct Workload {
    url: String,
    #[arg(long, default_value_t = 1000)]
    rows: usize,
    #[arg(long, default_value_t = 16)]
    concurrency: usize,
    #[arg(long, default_value_t = 100)]
    prompt_bytes: usize,
    /// Prompts that a rollout sends in turn
    #[arg(long, default_value_t = 1)]
    prompts: usize,
    /// Model calls for each prompt, with a tool call between each two
    #[arg(long, default_value_t = 1)]
    steps: usize,
    /// Train with this many rollouts, in place of evaluating
    #[arg(long)]
    budget: Option<usize>,
    /// Train with `Apo` at 2 × 2 × 2
    #[arg(long)]
    apo: bool,
    /// Send rollouts over HTTP, through a queue in this store
    #[arg(long)]
    queue: Option<String>,
}

/// Gives an account's latest payments.
#[tool(frozen)]
fn look_up(account: u32) -> String {
    format!("Account {account} paid 12.00 to a shop on Monday. ").repeat(10)
}

#[derive(Clone)]
struct Router {
    prompts: Vec<(String, String)>,
    steps: usize,
}

#[lit_agent(rewards(exact("answer")))]
impl Router {
    async fn route(&self, input: &str, llm: &Llm) -> agentl::Result<String> {
        let mut answer = String::new();
        for (name, seed) in &self.prompts {
            let tools = (self.steps > 1).then_some(look_up::TOOL);
            answer = llm.chat(Prompt::new(name, seed)).tools(tools).max_steps(self.steps).send(input).await?;
        }
        Ok(answer)
    }
}

fn tickets(numbers: std::ops::Range<usize>) -> Result<Dataset> {
    let table: String = numbers.map(|n| format!("Ticket {n}: I was charged twice.,billing\n")).collect();
    std::fs::write("rows.csv", format!("input,answer\n{table}"))?;
    Ok(Dataset::open("rows.csv")?)
}

impl Workload {
    pub async fn seconds(self) -> Result<f64> {
        let model = if self.budget.is_some() { "fallible".into() } else { format!("steps-{}", self.steps) };
        let llm = Llm::at(Endpoint::new(&self.url), &model)?;
        let mut trainer =
            Trainer::new(llm.clone()).critic(llm.model("critic")).concurrency(self.concurrency).quiet();
        let seed: String = PROMPT.chars().cycle().take(self.prompt_bytes).collect();
        let prompts = (0..self.prompts).map(|number| (format!("prompt_{number}"), seed.clone())).collect();
        let agent = Router { prompts, steps: self.steps };

        let mut _server = None;
        if let Some(store) = &self.queue {
            let server = _server.insert(Server::options().port(0).store(store).start().await?);
            let (worker, agent, client) = (trainer.clone(), agent.clone(), Client::new(&server.url())?);
            trainer = trainer.workers(&client);
            tokio::spawn(async move { worker.work(agent, &client, self.concurrency).await });
        }
        let data = tickets(0..self.rows)?;
        let Some(budget) = self.budget else {
            let (seconds, evaluation) = timed(trainer.evaluate(agent, data)).await;
            ensure!(evaluation?.score == 1.0, "rollouts failed");
            return Ok(seconds);
        };
        let mut split = Split::from(data.clone());
        if self.apo {
            trainer = trainer.optimizer(Apo::new().beam_width(2).branch_factor(2).beam_rounds(2));
            split = Split::new(data, tickets(self.rows..2 * self.rows)?);
        }
        let (seconds, outcome) = timed(trainer.budget(budget).fit(agent, split)).await;
        ensure!(
            !self.apo || outcome.as_ref().is_ok_and(|it| it.critic_calls == 16),
            "the beam was cut short"
        );
        Ok(outcome.map(|_| seconds)?)
    }
}
