//! Training several prompts and values together.

use agentl::reward::forbidden;
use agentl::{Apo, Llm, Prompt, Resources, Verdict, lit_agent, optimizable_prompt, reward, tunable};

use crate::support::*;

#[optimizable_prompt]
fn polish() -> Prompt {
    "Pass the text on."
}

#[optimizable_prompt(frozen)]
fn house_style() -> Prompt {
    "Never change."
}

#[tunable(choices = ["tiny", "medium", "large"])]
fn model_name() -> String {
    "tiny"
}

#[reward]
fn shouted(output: &str) -> f64 {
    0.5 * f64::from(output.starts_with("WORD"))
        + 0.3 * f64::from(output.contains('~'))
        + 0.2 * f64::from(output.ends_with("large"))
}

#[lit_agent(rewards(shouted))]
async fn pipeline(word: &str, llm: &Llm) -> agentl::Result<String> {
    let llm = llm.model(model_name());
    let draft = llm.ask(shout_prompt(), word).await?;
    llm.ask(polish(), format!("{draft} {}", house_style())).await
}

fn pipeline_trainer() -> agentl::Trainer {
    let llm = Llm::scripted(|request| match request.system() {
        system if system.starts_with("Repeat") => obedient(request),
        system => {
            format!("{}{}{}", request.user(), if system.contains("tilde") { "~" } else { "" }, request.model)
        }
    });
    let critic = Llm::scripted(|request| {
        assert!(!request.user().contains("prompt `house_style`"));
        tagged(if request.user().contains("prompt `polish`") { "Add a tilde." } else { GOOD })
    });
    trainer(llm).critic(critic).budget(600)
}

#[tokio::test]
async fn two_prompts_and_a_model_name_train_together() {
    for seed in 0..6 {
        let outcome = pipeline_trainer().seed(seed).fit(pipeline::AGENT, words(0..120)).await.unwrap();
        assert_eq!(
            (outcome.trained, outcome.resources.value("model_name")),
            (1.0, Some(&"large".into())),
            "seed {seed}: {outcome}"
        );
        assert_eq!(outcome.resources.prompt("house_style"), None);
    }
}

#[tokio::test]
async fn apo_trains_every_prompt_and_passes_other_resources_on() {
    let trainer = pipeline_trainer().resources(Resources::new().with_value("model_name", "large"));
    let outcome = trainer
        .optimizer(Apo::new().beam_width(2).branch_factor(2))
        .fit(pipeline::AGENT, words(0..120))
        .await
        .unwrap();
    assert_close(outcome.baseline, 0.2);
    assert_close(outcome.trained, 1.0);
}

#[tunable(range = 0.0..=1.0)]
fn threshold() -> f32 {
    0.1
}

#[tunable(range = 1..=9)]
fn depth() -> u8 {
    1
}

#[tunable(subset = ["web", "noise", "files"])]
fn sources() -> Vec<String> {
    vec!["noise".into()]
}

#[lit_agent]
async fn knobs(_word: &str) -> f64 {
    let useful = sources().iter().map(|source| if source == "noise" { -1.0 } else { 1.0 }).sum::<f64>();
    useful - 4.0 * f64::from((threshold() - 0.7).abs()) - 0.5 * f64::from(depth().abs_diff(6))
}

#[tokio::test]
async fn numbers_and_lists_are_searched() {
    let outcome =
        trainer(Llm::scripted(obedient)).budget(1500).fit(knobs::AGENT, words(0..40)).await.unwrap();
    assert!(
        outcome.baseline < -5.0 && outcome.trained > 1.0 && outcome.critic_calls == 0,
        "{outcome}\n{:?}",
        outcome.resources
    );
}

#[tunable(subset = ["no", "never"])]
fn banned() -> Vec<String> {
    vec!["no".into(), "never".into()]
}

#[optimizable_prompt]
fn rubric() -> Prompt {
    "Be strict."
}

#[reward]
fn by_rubric() -> bool {
    rubric().to_string() != "Be strict."
}

#[lit_agent(rewards(by_rubric, forbidden(banned)))]
async fn sees_its_rubric(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt(), format!("{word} {} {:?}", rubric(), banned())).await
}

#[lit_agent(rewards(forbidden(banned)), prompts(banned))]
async fn may_lower_its_bar(_word: &str) -> &'static str {
    "no"
}

#[tokio::test]
async fn what_rewards_read_is_trained_only_on_request() {
    let trainer = trainer(Llm::scripted(|_| "no")).critic(restless_critic());
    let outcome = trainer.fit(sees_its_rubric::AGENT, three_ways()).await.unwrap();
    assert_eq!((outcome.verdict, outcome.resources.iter().count()), (Verdict::NoGain, 1));
    let outcome = trainer.fit(may_lower_its_bar::AGENT, three_ways()).await.unwrap();
    assert_eq!((outcome.baseline, outcome.trained), (-1.0, 0.0));
}
