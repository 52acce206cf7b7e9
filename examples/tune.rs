//! Trains one system prompt on files of `{"input", "answer"}` rows, with the library's defaults.
//!
//! ```sh
//! cargo run --release --example tune -- --train train.jsonl --val val.jsonl --test test.jsonl \
//!     --prompt "Name the topic." --budget 500 --seed 0
//! ```

use std::path::PathBuf;

use agentl::reward::exact;
use agentl::{Apo, Dataset, Llm, Prompt, Split, Trainer, lit_agent};
use clap::Parser;
use serde_json::json;

const DEFAULT_MODEL: &str = "local:HuggingFaceTB/SmolLM2-360M-Instruct";

/// Trains one system prompt on rows with an `input` and an `answer`, by exact match.
#[derive(Parser)]
struct Options {
    /// Rows to learn from
    #[arg(long)]
    train: PathBuf,
    /// Rows to choose on
    #[arg(long)]
    val: PathBuf,
    /// Rows that only the final verdict sees
    #[arg(long)]
    test: Option<PathBuf>,
    /// The prompt to start from
    #[arg(long, allow_hyphen_values = true)]
    prompt: String,
    /// The most rollouts, the final test included
    #[arg(long, default_value_t = 500)]
    budget: usize,
    /// Seeds the search
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// `local:NAME` runs in process, any other name at the endpoint [default: MODEL, or SmolLM2-360M in process]
    #[arg(long)]
    model: Option<String>,
    /// The model that rewrites the prompt [default: the same]
    #[arg(long)]
    critic: Option<String>,
    /// Search with `Apo` in place of the default optimiser
    #[arg(long)]
    apo: bool,
    /// Continue the latest run
    #[arg(long)]
    resume: bool,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
}

struct Tune {
    seed: String,
}

#[lit_agent(rewards(exact("answer")))]
impl Tune {
    async fn answer(&self, input: &str, llm: &Llm) -> agentl::Result<String> {
        llm.ask(Prompt::new("system", &self.seed), input).await
    }
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    let options = Options::parse();
    let (train, val) = (Dataset::open(&options.train)?, Dataset::open(&options.val)?);
    let mut llm = match &options.model {
        Some(name) => Llm::new(name)?,
        None => Llm::from_env()?.map_or_else(|| Llm::new(DEFAULT_MODEL), Ok)?,
    };
    if llm.is_local() {
        // A reply that is far longer than any answer is wrong already, and slow to finish.
        let longest = train.rows().chain(val.rows()).map(|row| row["answer"].to_string().len()).max();
        llm = llm.max_tokens(longest.unwrap_or(0) as u32 / 2 + 8);
    }
    let mut data = Split::new(train, val);
    if let Some(test) = &options.test {
        data = data.test(Dataset::open(test)?);
    }

    let mut trainer = Trainer::new(llm.temperature(0.0)).budget(options.budget).seed(options.seed);
    if let Some(critic) = &options.critic {
        trainer = trainer.critic(Llm::new(critic)?);
    }
    if options.apo {
        trainer = trainer.optimizer(Apo::new());
    }
    let outcome = trainer.resume(options.resume).fit(Tune { seed: options.prompt }, data).await?;

    let prompt = outcome.resources.prompt("system").expect("the agent's one prompt");
    if options.json {
        let result = json!({
            "baseline": outcome.baseline,
            "trained": outcome.trained,
            "verdict": outcome.verdict,
            "interval": outcome.interval,
            "tokens_per_call": {"baseline": outcome.tokens_per_call.0, "trained": outcome.tokens_per_call.1},
            "rollouts": outcome.rollouts,
            "critic_calls": outcome.critic_calls,
            "prompt": prompt.text,
            "examples": prompt.examples,
        });
        println!("{result}");
    } else {
        println!("{}", prompt.text);
        prompt.examples.iter().for_each(|example| println!("  {} → {}", example.user, example.assistant));
    }
    Ok(())
}
