//! `agentl train`: trains a program that is not written with agentl.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{ArgGroup, Args};

use crate::cli::Said;
use crate::cli::train::{TrainOptions, finish};
use crate::dataset::split::Split;
use crate::error::{Error, Result};
use crate::executor::command::Command;
use crate::executor::foreign::Foreign;
use crate::files::read_file;
use crate::llm::Llm;
use crate::resource::file::Text;
use crate::trainer::Trainer;

#[derive(Args)]
#[command(group(ArgGroup::new("place").required(true).args(["command", "serve", "backend"])))]
#[command(mut_arg("out", |out| out.help("Where to save the trained prompts [default: trained.toml]")))]
pub(super) struct Options {
    /// The prompts to start from, in the format of prompts.toml
    #[arg(long, value_name = "FILE")]
    prompts: PathBuf,
    /// The rows: a file, or langsmith:NAME
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The model behind the proxy [default: MODEL]
    #[arg(long)]
    model: Option<String>,
    /// The prices of a million input and output tokens, for --max-cost
    #[arg(long, num_args = 2, value_names = ["INPUT", "OUTPUT"], conflicts_with = "critic")]
    price: Vec<f64>,
    /// The agent's name, for stored runs and a server's queue
    #[arg(long, default_value = "default")]
    agent: String,
    #[command(flatten)]
    train: TrainOptions,
    /// The program: it reads {"task", "prompts"} on standard input, and prints its reward last
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Options {
    pub(super) async fn run(self, store: PathBuf) -> Result<Said> {
        let seeds =
            Text::new(&read_file(&self.prompts)?, &self.prompts.display().to_string()).resources(false)?;
        let data = Split::from(super::dataset(&self.data).await?);
        let llm = self.model.as_deref().map_or_else(Llm::from_env, |name| Llm::new(name).map(Some))?;
        let mut llm = llm.ok_or_else(|| Error::Setup("name a model with `--model`, or in MODEL".into()))?;
        if let [input, output] = self.price[..] {
            llm = llm.price(input, output);
        }
        let trainer = self.train.configure(Trainer::new(llm.clone()).store(store))?;
        let (trainer, _server) = self.train.connect(trainer, &self.agent).await?;
        let outcome = match self.command.is_empty() {
            true => trainer.fit_external(&self.agent, &seeds, data).await?,
            false => {
                trainer
                    .fit_on(
                        Arc::new(Command {
                            agent: Foreign::new(&self.agent, &seeds),
                            words: self.command,
                            llm,
                        }),
                        data,
                    )
                    .await?
            }
        };
        let out = self.train.out.as_deref().unwrap_or(Path::new("trained.toml"));
        finish(&trainer, outcome, out, "Your program reads each prompt from it as `prompts.NAME.text`.")
    }
}
