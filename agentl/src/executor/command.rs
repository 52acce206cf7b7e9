//! Runs any program as an agent: a task and prompts in, a reward out.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::SystemTime;

use futures::future::BoxFuture;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::Executor;
use super::foreign::{self, Foreign};
use super::protocol::{Bundle, Report, strict_json};
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::rollout::erased::Agent;
use crate::rollout::{Job, Rollout};
use crate::scope::Scope;
use crate::text::clip;

/// How much of the end of each output stream is kept.
const KEPT_OUTPUT: usize = 1 << 20;

pub(crate) struct Command {
    pub(crate) agent: Foreign,
    /// The program, then its arguments. No shell reads them.
    pub(crate) words: Vec<OsString>,
    pub(crate) llm: Llm,
}

impl Executor for Command {
    fn agent(&self) -> &dyn Agent {
        &self.agent
    }

    fn fingerprint(&self) -> u64 {
        let files = self.words.iter().filter_map(|word| std::fs::metadata(word).ok());
        digest(&files.map(|file| (file.len(), file.modified().ok())).collect::<Vec<_>>())
    }

    fn run(&self, job: Job) -> BoxFuture<'_, Result<Rollout>> {
        Box::pin(async move {
            let (start, (recording, values)) = (SystemTime::now(), self.agent.begin(&job));
            let proxy = self.llm.in_scope(Scope::of(&recording)).proxy().await?;
            let mut input = json!(Bundle::from(&values));
            input["task"] = job.task.clone();
            let report = match recording
                .within(job.timeout, self.execute(input.to_string(), proxy.base_url()))
                .await
            {
                Some(report) => report?,
                None => failure(format!("timed out after {:?}", job.timeout)),
            };
            Ok(foreign::rollout(job, start, report, recording.end()))
        })
    }
}

impl Command {
    async fn execute(&self, input: String, base_url: &str) -> Result<Report> {
        let mut command = tokio::process::Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // The program reaches the provider through the proxy only, so it is given none of the provider's keys.
        command
            .env_remove("OPENROUTER_API_KEY")
            .env_remove("AZURE_OPENAI_API_KEY")
            .env_remove("OPENAI_ADMIN_KEY")
            .env_remove("AGENTL_TOKEN");
        command.envs([
            ("OPENAI_BASE_URL", base_url),
            ("OPENAI_API_BASE", base_url),
            ("OPENAI_API_KEY", "agentl"),
            ("MODEL", self.llm.name()),
        ]);
        // In a group of its own, Ctrl-C does not reach it, to be stored as the agent's failure.
        #[cfg(unix)]
        command.process_group(0);
        let cannot_run = |error| Error::Setup(format!("cannot run `{}`: {error}", self.words[0].display()));
        let mut child = command.spawn().map_err(cannot_run)?;
        #[cfg(unix)]
        let group = Group(child.id());
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        // A program may end without reading its input.
        let feed = async move { stdin?.write_all((input + "\n").as_bytes()).await.ok() };
        let end = async {
            let status = child.wait().await;
            // Whatever it has left running would hold the pipes open.
            #[cfg(unix)]
            drop(group);
            status
        };
        let (_, stdout, stderr, status) = tokio::join!(feed, tail(stdout), tail(stderr), end);

        let (status, last_line) = (
            status.map_err(cannot_run)?,
            stdout.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(),
        );
        let report =
            last_line.trim().parse().map(|reward| Report { final_reward: Some(reward), ..Report::default() });
        Ok(match report.or_else(|_| serde_json::from_str::<Report>(&strict_json(last_line))) {
            _ if !status.success() => {
                failure(format!("the program ended with {status}: {}", clip(stderr.trim(), 2_000)))
            }
            Ok(report) if report.final_reward.is_some() || report.error.is_some() => report,
            _ => failure(format!(
                "the program's last line must be a number or {{\"reward\": ..}}, not {:?}",
                clip(last_line, 200)
            )),
        })
    }
}

/// Ends a program and all that it has started, when its rollout is over.
#[cfg(unix)]
struct Group(Option<u32>);

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        if let Some(leader) = self.0.and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

fn failure(error: String) -> Report {
    Report { error: Some(error), ..Report::default() }
}

async fn tail(stream: Option<impl AsyncRead + Unpin>) -> String {
    let (Some(mut stream), mut kept) = (stream, Vec::new()) else { return String::new() };
    while (&mut stream).take(KEPT_OUTPUT as u64).read_to_end(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_OUTPUT));
    }
    String::from_utf8_lossy(&kept).into()
}
