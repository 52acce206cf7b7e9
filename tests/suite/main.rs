//! Tests of agentl through its public API, in one binary so that they link once.

mod cli;
mod data;
mod dsl;
mod few_shot;
mod limits;
mod optimizers;
mod prompt_files;
mod proposals;
mod providers;
mod proxy;
mod rewards;
mod runs;
mod scores;
mod server;
mod slots;
#[cfg(target_os = "linux")]
mod soak;
mod support;
mod swarms;
mod tools;
mod verdicts;
mod workers;
