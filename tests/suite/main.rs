//! Tests of agentl through its public API, in one binary so that they link once.

mod cli;
mod data;
mod dsl;
mod optimizers;
mod prompt_files;
mod proposals;
mod providers;
mod proxy;
mod rewards;
mod runs;
mod scores;
mod server;
mod support;
mod swarms;
mod tools;
mod workers;
