//! Runs the test programs in a folder of their own.

use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::provider::*;
use super::*;

pub struct Workplace {
    pub folder: TempDir,
    pub provider: Provider,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Plays the obedient model and the good critic.
pub fn teachable(call: &Call) -> axum::response::Response {
    match call.body["model"] == "critic" {
        true => says(&tagged(GOOD)),
        false if call.system().contains("CAPITALS") => says(&right_answer(call.user())),
        false => says("no"),
    }
}

impl Workplace {
    pub async fn new() -> Self {
        Self::with(Provider::start(teachable).await)
    }

    pub fn with(provider: Provider) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), provider }
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.folder).kill_on_drop(true);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.envs([("MODEL", "task"), ("OPENAI_BASE_URL", &self.provider.url), ("OPENAI_API_KEY", KEY)]);
        command
    }

    pub fn trainer(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_test-trainer"), arguments)
    }

    pub fn agentl(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_test-agentl"), arguments)
    }
}

pub trait Finish {
    async fn finish(&mut self) -> Ran;

    /// The JSON that a successful command prints.
    async fn json(&mut self) -> Value;
}

impl Finish for Command {
    async fn finish(&mut self) -> Ran {
        self.output().await.unwrap().into()
    }

    async fn json(&mut self) -> Value {
        let ran = self.finish().await;
        assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
        ran.stdout.parse().unwrap()
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

pub async fn until(condition: impl Fn() -> bool) {
    for _ in 0..60_000 {
        if condition() {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    panic!("the condition never held");
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
