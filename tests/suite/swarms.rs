//! Agents that call each other and hand off.

use agentl::reward::{agent_order, exact, keywords, step_efficiency, tools_called};
use agentl::{Dataset, Llm, Message, Prompt, Reply, Resources, lit_agent, optimizable_prompt, tool};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::*;

#[optimizable_prompt]
fn desk_prompt() -> Prompt {
    "desk"
}

#[optimizable_prompt]
fn even_prompt() -> Prompt {
    "even"
}

#[optimizable_prompt]
fn odd_prompt() -> Prompt {
    "odd"
}

/// Takes even words.
#[tool(handoff)]
async fn even(history: &[Message], llm: &Llm) -> agentl::Result<String> {
    llm.chat(even_prompt()).history(history).reply().await
}

/// Takes odd words.
#[tool(handoff)]
async fn odd(history: &[Message], llm: &Llm) -> agentl::Result<String> {
    llm.chat(odd_prompt()).history(history).reply().await
}

#[lit_agent(rewards(exact("answer") = 0.7, agent_order("agents") = 0.3))]
async fn desk(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.chat(desk_prompt()).tools([even::TOOL, odd::TOOL]).send(word).await
}

/// Each agent works only if its prompt says "fixed". A faulty desk sends everything to `even`.
fn swarm_model() -> Llm {
    Llm::scripted(|request| {
        let (owner, is_fixed) =
            (["even", "odd"][number_in(request.user()) % 2], request.system().contains("fixed"));
        match request.system().split(' ').next().unwrap() {
            "desk" => Reply::tool(if is_fixed { owner } else { "even" }, json!({})),
            agent if agent == owner && is_fixed => right_answer(request.user()).into(),
            _ => "no".into(),
        }
    })
}

/// Trains the swarm with these prompts faulty, and returns the score and the slot of each proposal.
async fn repair(faulty: &[&str]) -> (f64, Vec<String>) {
    let sound = ["desk", "even", "odd"].into_iter().filter(|agent| !faulty.contains(agent));
    let resources = sound.fold(Resources::new(), |all, agent| {
        all.with_prompt(&format!("{agent}_prompt"), format!("{agent} fixed"))
    });
    let slot = |request: &str| request.split('`').nth(1).unwrap().to_owned();
    let (critic, spy) = Spy::on(move |request| {
        tagged(&format!("{} fixed", slot(request.user()).trim_end_matches("_prompt")))
    });
    let row = |n: usize| json!({"word": format!("word{n}"), "answer": format!("WORD{n}!"), "agents": ["desk", (["even", "odd"][n % 2])]});
    let trainer = trainer(swarm_model()).critic(critic).resources(resources).budget(500);
    let outcome = trainer.fit(desk::AGENT, Dataset::new((0..120).map(row)).unwrap()).await.unwrap();
    (outcome.trained, spy.texts().iter().map(|request| slot(request)).collect())
}

#[tokio::test]
async fn one_fit_repairs_two_faulty_prompts() {
    for faulty in [["even", "odd"], ["desk", "odd"], ["desk", "even"]] {
        let (score, slots) = repair(&faulty).await;
        assert!(score > 0.99, "{faulty:?}: {score}, {slots:?}");
    }
}

#[tokio::test]
async fn most_proposals_go_to_the_faulty_prompt() {
    for agent in ["desk", "even", "odd"] {
        let (score, slots) = repair(&[agent]).await;
        let aimed = slots.iter().filter(|slot| **slot == format!("{agent}_prompt")).count();
        assert!(score > 0.99 && 2 * aimed > slots.len(), "{agent}: {score}, {slots:?}");
    }
}

#[lit_agent(member)]
async fn helper(word: String, llm: Llm) -> agentl::Result<String> {
    llm.ask(even_prompt(), word).await
}

#[lit_agent(rewards(exact("answer")))]
async fn manager(word: &str, llm: &Llm) -> anyhow::Result<String> {
    let draft = tokio::spawn(helper(word.into(), llm.clone())).await??;
    Ok(llm.ask(desk_prompt(), draft).await?)
}

#[tokio::test]
async fn the_trace_says_who_did_what_in_order() {
    let rollout = trainer(Llm::scripted(|_| "ok")).dev(manager::AGENT, json!({"word": "a"})).await.unwrap();
    assert_eq!(
        rollout.trace.steps.iter().map(|step| &*step.agent).collect::<Vec<_>>(),
        ["manager", "helper", "helper", "manager"]
    );
    assert_says(rollout, &["[helper] user: a", "[manager] model: ok"]);
}

/// What an agent is to do, step by step.
#[derive(Debug, Serialize, Deserialize)]
struct Trajectory {
    visits: Vec<String>,
    calls: Vec<String>,
    says: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct NoArguments {}

#[lit_agent(rewards(
    keywords("terms") = 0.30,
    tools_called("tools") = 0.25,
    agent_order("agents") = 0.30,
    step_efficiency("min_steps", "max_steps") = 0.15,
))]
async fn acts_out(trajectory: Trajectory, llm: &Llm) -> agentl::Result<String> {
    for agent in &trajectory.visits {
        agentl::as_agent(agent, async {}).await;
    }
    for name in &trajectory.calls {
        let tool = agentl::Tool::new(name, "", async |_: NoArguments| anyhow::Ok("done"));
        llm.chat("").tools([tool]).send(name).await?;
    }
    Ok(trajectory.says)
}

fn letters(most: usize) -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("[a-d]", 0..=most)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_composite_is_the_tutorials_formula(
        (visits, calls, says) in (letters(5), letters(8), "[A-Da-d ]{0,4}"),
        (terms, tools, agents) in (letters(3), letters(3), letters(3)),
        (min_steps, max_steps) in (prop::option::of(0..4_usize), prop::option::of(4..8_usize)),
    ) {
        let share = |wanted: &[String], found: usize| (!wanted.is_empty()).then(|| found as f64 / wanted.len() as f64);
        let reached = visits.iter().fold(0, |next, agent| next + usize::from(agents.get(next) == Some(agent)));
        let (steps, min, max) = (2.0 * calls.len() as f64, min_steps.unwrap_or(1) as f64, max_steps.unwrap_or(10) as f64);
        let efficiency = if steps < min { steps / min } else { (1.0 - (steps - max).max(0.0) / max).max(0.0) };
        let parts = [
            (0.30, share(&terms, terms.iter().filter(|term| says.to_lowercase().contains(*term)).count())),
            (0.25, share(&tools, tools.iter().filter(|tool| calls.contains(tool)).count())),
            (0.30, share(&agents, reached)),
            (0.15, Some(efficiency)),
        ];
        let applied = || parts.iter().filter_map(|(weight, score)| Some((weight, (*score)?)));
        let expected = applied().map(|(weight, score)| weight * score).sum::<f64>() / applied().map(|(weight, _)| weight).sum::<f64>();

        let llm = Llm::scripted(|request| request.tool_result().map_or_else(|| Reply::tool(request.user(), json!({})), Reply::from));
        let row = json!({
            "visits": visits, "calls": calls, "says": says, "terms": terms, "tools": tools, "agents": agents,
            "min_steps": min_steps, "max_steps": max_steps,
        });
        assert_close(block_on(trainer(llm).dev(acts_out::AGENT, row)).unwrap().final_reward, expected);
    }
}
