//! Command lines: one for every training program, and the `agentl` binary.

#[cfg(feature = "server")]
pub(crate) mod binary;
mod eval;
mod program;
#[cfg(feature = "server")]
mod reinforce;
mod runs;
mod smoke;
mod train;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};

/// 2 is clap's, for a wrong command line.
const ERROR: u8 = 1;
const CHECK_FAILED: u8 = 3;
const RESUMABLE: u8 = 4;

/// What a command has to say, for people and for programs.
struct Said {
    text: String,
    json: Value,
    passed: bool,
}

impl Said {
    fn new(text: impl Display, json: impl Serialize) -> Self {
        Self { text: text.to_string(), json: json!(json), passed: true }
    }

    /// For a command that has written its own output.
    fn nothing() -> Self {
        Self::new("", ())
    }

    fn passed(self, passed: bool) -> Self {
        Self { passed, ..self }
    }
}

/// Runs a command with tracing exported if that is asked for, prints its result and gives its exit code.
async fn conclude(command: impl Future<Output = Result<Said>>, as_json: bool) -> ExitCode {
    #[cfg(feature = "otlp")]
    let command = async {
        let _telemetry = match tracing::dispatcher::has_been_set() {
            true => None,
            false => Some(crate::Telemetry::from_env()?),
        };
        command.await
    };
    let print = |text: &str| _ = writeln!(std::io::stdout(), "{text}");
    match command.await {
        Ok(Said { text, json, passed }) => {
            match as_json {
                true if !json.is_null() => print(&json.to_string()),
                false if !text.is_empty() => print(text.trim_end()),
                _ => {}
            }
            if passed { ExitCode::SUCCESS } else { CHECK_FAILED.into() }
        }
        // The reader, such as `head`, has all that it wants.
        Err(Error::File { cause, .. }) if cause.kind() == std::io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            if as_json {
                print(&json!({"error": error.to_string()}).to_string());
            }
            if matches!(error, Error::Stopped(_)) { RESUMABLE } else { ERROR }.into()
        }
    }
}
