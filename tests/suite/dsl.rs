//! Agents, prompts and rollouts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use agentl::reward::{exact, step_rewards};
use agentl::{
    Action, Llm, Prompt, Resources, Role, Scope, Score, Trace, lit_agent, optimizable_prompt, reward,
};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::*;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ticket {
    product: String,
    text: String,
}

#[derive(Serialize, Deserialize)]
struct Label {
    queue: String,
}

#[optimizable_prompt]
fn routing(product: &str) -> Prompt {
    "You route {product} tickets."
}

#[reward(weight = 0.7)]
fn correct(expected: &Label, output: &str) -> bool {
    output.trim() == expected.queue
}

#[reward(weight = 0.3)]
async fn brevity(output: &str, trace: &Trace, _llm: &Llm, input: &Ticket) -> anyhow::Result<Score> {
    let words = output.split_whitespace().count();
    Ok(Score::new(1.0 / words as f64).feedback(format!(
        "{} call about {}",
        trace.model_calls().count(),
        input.product
    )))
}

#[lit_agent(expected = Label, rewards(correct, brevity))]
async fn route(ticket: &Ticket, llm: &Llm) -> anyhow::Result<String> {
    Ok(llm.ask(routing(&ticket.product), &ticket.text).await?)
}

fn echo_system() -> Llm {
    Llm::scripted(|request| request.system().to_owned())
}

#[tokio::test]
async fn annotated_functions_stay_callable() {
    let ticket = Ticket { product: "bank".into(), text: "help".into() };
    assert_eq!(route(&ticket, &echo_system()).await.unwrap(), "You route bank tickets.");
    assert!(correct(&Label { queue: "a".into() }, "a"));
}

#[tokio::test]
async fn dev_returns_the_whole_rollout() {
    let task = json!({"product": "bank", "text": "help", "queue": "card fraud"});
    let rollout = trainer(Llm::scripted(|_| "card fraud")).dev(route::AGENT, &task).await.unwrap();
    assert_eq!((&rollout.task, &rollout.output), (&task, &Some(json!("card fraud"))));
    assert_eq!(rollout.resources.prompt("routing").unwrap().text, "You route {product} tickets.");
    assert_eq!(rollout.resources_version, Resources::new().version());
    assert_eq!((rollout.reward("correct"), rollout.reward("brevity")), (Some(1.0), Some(0.5)));
    assert_eq!(rollout.rewards[1].feedback.as_deref(), Some("1 call about bank"));
    assert_close(rollout.final_reward, 0.85);
    assert_eq!(rollout.trace.model_calls().next().unwrap().sent[0].content, "You route bank tickets.");
    assert!(!rollout.id.is_empty() && rollout.start <= rollout.end);
}

#[optimizable_prompt(name = awkward_prompt, examples = [("2 + 2", "4")])]
fn awkward(r#type: &str, count: usize) -> Prompt {
    r#"Reply {"a": {count}} about {type}, not {{type}} or { count } or {0}."#
}

#[test]
fn only_a_name_in_braces_is_a_placeholder() {
    let expected = r#"Reply {"a": 3} about {count}, not {type} or { count } or {0}."#;
    assert_eq!(awkward("{count}", 3).to_string(), expected);
    let roles: Vec<_> = awkward("x", 1).messages().iter().map(|message| message.role).collect();
    assert_eq!(roles, [Role::System, Role::User, Role::Assistant]);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn rendering_agrees_with_a_regex(template in r#"[{}{}abé1_ "]{0,16}"#, value in "[{}ab]{0,4}") {
        static SYNTAX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new(r"\{(\{[ab_][ab1_]*\})\}|\{a\}").unwrap());
        let expected = SYNTAX.replace_all(&template, |found: &regex::Captures| found.get(1).map_or(&*value, |kept| kept.as_str()).to_owned());
        prop_assert_eq!(Prompt::new("p", &template).with("a", &value).to_string(), expected);
    }
}

#[lit_agent(rewards(exact("answer")))]
async fn on_other_threads(how: &str, llm: &Llm) -> anyhow::Result<String> {
    let (llm, scope, made_here) = (llm.clone(), Scope::current(), shout_prompt());
    Ok(match how {
        "llm" => tokio::spawn(async move { llm.ask(shout_prompt(), "").await }).await??,
        "agentl::spawn" => agentl::spawn(async { shout_prompt().to_string() }).await?,
        "scope" => std::thread::spawn(|| scope.enter(|| shout_prompt().to_string())).join().unwrap(),
        "moved" => std::thread::spawn(move || made_here.to_string()).join().unwrap(),
        "blocking" => tokio::task::spawn_blocking(|| shout_prompt().to_string()).await?,
        _ => tokio::spawn(async { shout_prompt().to_string() }).await?,
    })
}

#[tokio::test]
async fn a_prompt_on_another_task_is_the_rollouts_or_an_error() {
    let trainer = trainer(echo_system()).resources(Resources::new().with_prompt("shout_prompt", "trained"));
    let run = |how| trainer.dev(on_other_threads::AGENT, json!({"how": how, "answer": "trained"}));
    for how in ["llm", "agentl::spawn", "scope", "moved"] {
        assert_eq!(run(how).await.unwrap().final_reward, Some(1.0), "{how}");
    }
    for how in ["tokio::spawn", "blocking"] {
        assert_says(run(how).await.unwrap_err(), &["`shout_prompt`", "agentl::spawn"]);
    }
    let rows =
        agentl::Dataset::new((0..12).map(|n| json!({"how": format!("lost {n}"), "answer": "x"}))).unwrap();
    assert_says(
        trainer.fit(on_other_threads::AGENT, rows).await.unwrap_err(),
        &["`shout_prompt`", "agentl::spawn"],
    );
}

#[lit_agent(rewards(exact("answer")))]
async fn promptless(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask("A plain string.", word).await
}

#[tokio::test]
async fn an_agent_with_nothing_to_train_is_stopped_early() {
    let (llm, spy) = Spy::on(obedient);
    assert_says(trainer(llm).fit(promptless::AGENT, words(0..90)).await.unwrap_err(), &["nothing to train"]);
    assert!(spy.count() <= 32, "{} calls", spy.count());
}

struct Counter<T> {
    prefix: T,
    calls: AtomicUsize,
}

#[lit_agent(rewards(exact("answer")))]
impl<T: std::fmt::Display> Counter<T> {
    async fn answer(&self, word: String) -> String {
        self.calls.fetch_add(1, SeqCst);
        self.decorate(&word)
    }

    fn decorate(&self, word: &str) -> String {
        format!("{}{word}", self.prefix)
    }
}

#[tokio::test]
async fn an_agent_can_have_state() {
    let agent = Arc::new(Counter { prefix: 1, calls: AtomicUsize::new(0) });
    let rollout =
        trainer(echo_system()).dev(agent.clone(), json!({"word": "a", "answer": "1a"})).await.unwrap();
    assert_eq!((rollout.final_reward, agent.calls.load(SeqCst)), (Some(1.0), 1));
    assert_eq!(rollout.trace.agents().collect::<Vec<_>>(), ["Counter"]);
}

#[lit_agent]
async fn scores_itself(row: serde_json::Value) -> Option<f64> {
    agentl::emit("looked", json!({"at": "row"}));
    agentl::emit_reward(0.2);
    row["reward"].as_f64()
}

#[tokio::test]
async fn a_step_reward_and_the_final_one_are_both_kept() {
    let rollout = trainer(echo_system()).dev(scores_itself::AGENT, json!({"reward": 1.0})).await.unwrap();
    let actions: Vec<_> = rollout.trace.steps.iter().map(|step| step.action.clone()).collect();
    assert_eq!(
        actions,
        [
            Action::Start,
            Action::Event { name: "looked".into(), data: json!({"at": "row"}) },
            Action::Reward(0.2)
        ]
    );
    assert_eq!(rollout.final_reward, Some(1.0));
}

#[lit_agent(rewards(step_rewards()))]
async fn earns_on_the_way(steps: u32) {
    (0..steps).for_each(|_| agentl::emit_reward(0.25));
    agentl::emit_reward(f64::NAN);
}

#[tokio::test]
async fn step_rewards_can_make_the_final_one() {
    assert_close(
        trainer(echo_system()).dev(earns_on_the_way::AGENT, json!({"steps": 3})).await.unwrap().final_reward,
        0.75,
    );
}

mod twin {
    #[agentl::optimizable_prompt]
    pub fn twin_prompt() -> agentl::Prompt {
        "one"
    }
}

#[optimizable_prompt]
fn twin_prompt() -> Prompt {
    "another"
}

#[lit_agent]
async fn reads_twins(_word: &str) -> bool {
    twin_prompt().to_string() != twin::twin_prompt().to_string()
}

#[tokio::test]
async fn two_prompts_with_one_name_are_refused() {
    let error = trainer(echo_system()).dev(reads_twins::AGENT, json!({"word": "a"})).await.unwrap_err();
    assert_says(error, &["`twin_prompt`", "dsl.rs:", "name = "]);
}

#[tokio::test]
async fn a_given_prompt_must_keep_its_placeholders() {
    let trainer =
        trainer(echo_system()).resources(Resources::new().with_prompt("routing", "Route {context}."));
    let error =
        trainer.dev(route::AGENT, json!({"product": "a", "text": "b", "queue": "c"})).await.unwrap_err();
    assert_says(error, &["`routing` has no placeholder `{context}`"]);
}
