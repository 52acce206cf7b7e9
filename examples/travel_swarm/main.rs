//! A swarm: a triage agent hands travellers to a booking agent or a claims agent, each with tools.
//!
//! Two of the three prompts are faulty, and one `fit` repairs both.

#[path = "../common/mod.rs"]
mod common;
mod stand_ins;

use agentl::reward::{agent_order, keywords, step_efficiency, tools_called};
use agentl::{Llm, Message, Outcome, Prompt, Trainer, lit_agent, optimizable_prompt, tool};

#[optimizable_prompt]
fn triage_prompt() -> Prompt {
    "Hand requests for flights to booking, and problems with a trip to claims."
}

#[optimizable_prompt]
fn booking_prompt() -> Prompt {
    "Chat with the traveller about flights."
}

#[optimizable_prompt]
fn claims_prompt() -> Prompt {
    "Apologise to the traveller."
}

/// Lists today's flights to a city.
#[tool]
fn search_flights(
    /// Where the traveller wants to go.
    city: &str,
) -> String {
    format!("Flight AL{} to {city} costs 120 euros.", 100 + city.len())
}

/// Opens a claim for a lost bag or a late flight.
#[tool]
fn file_claim(city: &str) -> String {
    format!("Claim C-{} is open for the trip to {city}.", 7000 + city.len())
}

/// Finds and books flights.
#[tool(handoff)]
async fn booking(history: &[Message], llm: &Llm) -> agentl::Result<String> {
    llm.chat(booking_prompt()).history(history).tools([search_flights::TOOL]).reply().await
}

/// Deals with lost bags and delays.
#[tool(handoff)]
async fn claims(history: &[Message], llm: &Llm) -> agentl::Result<String> {
    llm.chat(claims_prompt()).history(history).tools([file_claim::TOOL]).reply().await
}

#[lit_agent(rewards(
    keywords("expected_terms") = 0.30,
    tools_called("expected_tools") = 0.25,
    agent_order("expected_agents") = 0.30,
    step_efficiency("min_steps", "max_steps") = 0.15,
))]
async fn triage(request: &str, llm: &Llm) -> agentl::Result<String> {
    llm.chat(triage_prompt()).tools([booking::TOOL, claims::TOOL]).send(request).await
}

async fn train(trainer: Trainer) -> agentl::Result<Outcome> {
    trainer.budget(400).fit(triage::AGENT, stand_ins::requests()?).await
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    let trainer = Trainer::new(common::model_or(stand_ins::model())?);
    let outcome = train(trainer.clone()).await?;
    let task = stand_ins::requests()?.rows().next();
    println!("\n{}", trainer.resources(outcome.resources).dev(triage::AGENT, task).await?);
    Ok(())
}

#[tokio::test]
async fn one_fit_repairs_both_specialists() {
    let outcome = train(Trainer::new(stand_ins::model()).no_store().quiet()).await.unwrap();
    assert!(outcome.baseline < 0.6 && outcome.trained > 0.999, "{outcome}");
}
