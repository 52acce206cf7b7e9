//! The optimisers, the budget and the verdict.

use std::collections::HashSet;
use std::time::Duration;

use agentl::reward::{exact, forbidden};
use agentl::{
    Apo, Candidate, Candidates, FewShot, Llm, Optimizer, Prompt, Proposal, Race, Request, Resources, Role,
    Search, Split, Verdict, lit_agent, optimizable_prompt, reward, tunable,
};

use crate::support::*;

/// Ignores instructions, and is right once it has seen an example.
fn imitator(request: &Request) -> String {
    let has_examples = request.messages.iter().any(|message| message.role == Role::Assistant);
    if has_examples { right_answer(request.user()) } else { "no".into() }
}

fn kinds(outcome: &agentl::Outcome) -> HashSet<&str> {
    outcome.changes.iter().map(|change| change.kind.as_str()).collect()
}

#[tokio::test]
async fn the_default_finds_a_rewrite_and_stops_early() {
    let outcome = trainer(Llm::scripted(obedient))
        .critic(good_critic())
        .budget(5000)
        .fit(shout::AGENT, words(0..200))
        .await
        .unwrap();
    assert_eq!(
        (outcome.verdict, outcome.baseline, outcome.trained, outcome.rows),
        (Verdict::Improved, 0.0, 1.0, 60)
    );
    assert_eq!(
        outcome.resources.prompt("shout_prompt"),
        Some(&GOOD.into()),
        "examples that add nothing are left out"
    );
    assert!(outcome.interval.unwrap().0 > 0.9 && outcome.rollouts < 1500, "{outcome}");
}

#[tokio::test]
async fn the_default_finds_examples_when_the_critic_is_useless() {
    let outcome = trainer(Llm::scripted(imitator))
        .critic(Llm::scripted(|_| ""))
        .fit(shout::AGENT, three_ways())
        .await
        .unwrap();
    assert_eq!((outcome.trained, kinds(&outcome)), (1.0, ["examples"].into()));
    let examples = &outcome.resources.prompt("shout_prompt").unwrap().examples;
    assert!(examples.iter().all(|example| example.assistant == right_answer(&example.user)));
    assert!(outcome.tokens_per_call.1 > outcome.tokens_per_call.0);
}

#[tokio::test]
async fn test_rows_reach_neither_the_critic_nor_the_examples() {
    let ((llm, task), (critic, spy)) =
        (Spy::on(imitator), Spy::on(|request| tagged(&request.user().len().to_string())));
    trainer(llm).critic(critic).fit(shout::AGENT, three_ways()).await.unwrap();
    let is_test_row = regex::Regex::new(r"(?i)word[678]\d").unwrap();
    assert!(spy.count() > 0 && !is_test_row.is_match(&spy.texts().concat()));
    let requests = task.requests();
    assert!(
        !requests
            .iter()
            .flat_map(|request| request.messages.split_last().unwrap().1)
            .any(|turn| is_test_row.is_match(&turn.content))
    );
    assert_eq!(
        requests.iter().filter(|request| is_test_row.is_match(request.user())).count(),
        60,
        "two candidates, once each"
    );
}

/// Each prompt is right on its own pseudo-random half of the rows.
fn noisy(request: &Request) -> String {
    let hash = format!("{:?}", request.messages)
        .bytes()
        .fold(0_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    if hash >> 40 & 1 == 0 { right_answer(request.user()) } else { "no".into() }
}

fn restless_critic() -> Llm {
    Llm::scripted(|request| {
        tagged(&format!("Idea {}.", request.user().bytes().map(usize::from).sum::<usize>()))
    })
}

#[tokio::test]
async fn every_optimiser_keeps_to_every_budget() {
    for budget in [40, 41, 77, 150, 400] {
        let (llm, spy) = Spy::on(noisy);
        let race = trainer(llm).critic(restless_critic()).budget(budget).max_critic_calls(7);
        let list = Candidates::prompts("shout_prompt", ["a", "b", "c"]);
        for trainer in [
            race.clone(),
            race.clone().optimizer(Apo::new()),
            race.clone().optimizer(FewShot::new(3)),
            race.optimizer(list),
        ] {
            let before = spy.count();
            let outcome = trainer.fit(shout::AGENT, three_ways()).await.unwrap();
            assert!(
                outcome.rollouts == spy.count() - before
                    && outcome.rollouts <= budget
                    && outcome.critic_calls <= 7,
                "{outcome}"
            );
            assert_eq!(outcome.to_string().contains("seeded sample"), budget < 120);
        }
    }
}

#[tokio::test]
async fn a_seed_repeats_a_search_whatever_the_timing() {
    let run = async |seed: u64, jitter: u64| {
        let llm = Llm::scripted_async(move |request| async move {
            tokio::time::sleep(Duration::from_millis(number_in(request.user()) as u64 * jitter % 5)).await;
            Ok(noisy(&request).into())
        });
        let (critic, spy) = Spy::on(|request| tagged(&format!("Idea {}.", request.user().len())));
        let outcome = trainer(llm).critic(critic).seed(seed).fit(shout::AGENT, words(0..100)).await.unwrap();
        (outcome.resources, outcome.rollouts, spy.texts().into_iter().collect::<HashSet<_>>())
    };
    assert_eq!(run(1, 0).await, run(1, 3).await);
    assert_ne!(run(1, 0).await, run(2, 0).await);
}

#[tokio::test]
async fn a_budget_too_small_to_search_is_refused_before_any_call() {
    let (llm, spy) = Spy::on(obedient);
    let error =
        trainer(llm).budget(8).fit(shout::AGENT, Split::new(words(0..6), words(6..12))).await.unwrap_err();
    assert_says(error, &["too small to search", "at least 12"]);
    assert_eq!(spy.count(), 0);
}

#[tokio::test]
async fn a_small_gain_is_inconclusive_and_kept() {
    let llm = Llm::scripted(|request| match number_in(request.user()) {
        ..62 => obedient(request),
        _ => "no".into(),
    });
    let outcome = trainer(llm).critic(good_critic()).fit(shout::AGENT, three_ways()).await.unwrap();
    assert_eq!(
        (outcome.verdict, &*outcome.resources.prompt("shout_prompt").unwrap().text),
        (Verdict::Inconclusive, GOOD)
    );
    assert!(outcome.interval.unwrap().0 < 0.0 && outcome.rows_to_settle.unwrap() > 30);
    assert_says(outcome, &["more test rows would settle it"]);
}

#[tokio::test]
async fn a_winner_that_loses_the_test_is_dropped() {
    let llm = Llm::scripted(|request| match (number_in(request.user()) < 60, request.system() == SEED) {
        (true, false) | (false, true) => right_answer(request.user()),
        _ => "no".into(),
    });
    let outcome = trainer(llm).critic(good_critic()).fit(shout::AGENT, three_ways()).await.unwrap();
    assert_eq!(
        (outcome.verdict, outcome.gain(), outcome.resources.prompt("shout_prompt")),
        (Verdict::NoGain, 0.0, Some(&SEED.into()))
    );
}

#[tokio::test]
async fn without_test_rows_no_gain_is_claimed() {
    for split in [Split::new(words(0..30), words(30..60)), words(0..12).into(), words(0..6).into()] {
        let outcome =
            trainer(Llm::scripted(obedient)).critic(good_critic()).fit(shout::AGENT, split).await.unwrap();
        assert_eq!(
            (outcome.verdict, outcome.trained, outcome.held_out, outcome.interval),
            (Verdict::Inconclusive, 1.0, false, None),
            "{outcome}"
        );
        assert_says(outcome, &["not checked on held-out rows"]);
    }
}

#[tokio::test]
async fn a_perfect_seed_costs_no_critic_call() {
    let llm = Llm::scripted(|request| right_answer(request.user()));
    let outcome = trainer(llm).fit(shout::AGENT, three_ways()).await.unwrap();
    assert_eq!((outcome.verdict, outcome.critic_calls), (Verdict::NoGain, 0));
    assert!(outcome.rollouts <= 90, "{outcome}");
}

#[tokio::test]
async fn the_shorter_of_two_equal_prompts_wins() {
    let list = Candidates::prompts("shout_prompt", ["Use CAPITALS, if you would be so kind.", "CAPITALS"]);
    let outcome =
        trainer(Llm::scripted(obedient)).optimizer(list).fit(shout::AGENT, three_ways()).await.unwrap();
    assert_eq!(outcome.resources.prompt("shout_prompt").unwrap().text, "CAPITALS");
    let misnamed = trainer(Llm::scripted(obedient)).optimizer(Candidates::prompts("shout", ["a"]));
    assert_says(
        misnamed.fit(shout::AGENT, three_ways()).await.unwrap_err(),
        &["candidate 1", "trains `shout_prompt`"],
    );
}

#[tokio::test]
async fn few_shot_gives_the_number_asked_for_even_zero() {
    for count in [0, 3] {
        let outcome = trainer(Llm::scripted(imitator))
            .optimizer(FewShot::new(count))
            .fit(shout::AGENT, three_ways())
            .await
            .unwrap();
        assert_eq!(
            (outcome.resources.prompt("shout_prompt").unwrap().examples.len(), outcome.critic_calls),
            (count, 0)
        );
    }
}

#[reward]
fn is_loud(output: &str) -> bool {
    output.ends_with('!')
}

#[lit_agent(rewards(is_loud))]
async fn unlabelled(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt(), format!("Word: {word}")).await
}

#[tokio::test]
async fn examples_come_from_successes_when_there_is_no_label() {
    let llm = Llm::scripted(|request| {
        if number_in(request.user()).is_multiple_of(3) { "YES!".into() } else { imitator(request) }
    });
    let outcome = trainer(llm).optimizer(FewShot::new(2)).fit(unlabelled::AGENT, three_ways()).await.unwrap();
    let examples = &outcome.resources.prompt("shout_prompt").unwrap().examples;
    assert!(
        examples.len() == 2
            && examples
                .iter()
                .all(|example| example.user.starts_with("Word: ") && example.assistant == "YES!")
    );
}

#[lit_agent(rewards(exact("answer")))]
async fn as_plain_text(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt().to_string(), word).await
}

#[tokio::test]
async fn examples_are_not_proposed_where_they_cannot_be_sent() {
    let outcome = trainer(Llm::scripted(imitator))
        .optimizer(FewShot::new(3))
        .fit(as_plain_text::AGENT, three_ways())
        .await
        .unwrap();
    assert_says(outcome, &["No gain", "No prompt can take examples"]);
}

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
    let outcome = pipeline_trainer().fit(pipeline::AGENT, words(0..120)).await.unwrap();
    assert_eq!(
        (outcome.trained, outcome.resources.value("model_name")),
        (1.0, Some(&"large".into())),
        "{outcome}"
    );
    assert_eq!(outcome.resources.prompt("house_style"), None);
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

#[tokio::test]
async fn apo_takes_its_own_models_and_meta_prompts() {
    let ((critic, critiques), (editor, edits)) = (Spy::on(|_| "Too quiet."), Spy::on(|_| tagged(GOOD)));
    let apo = Apo::new().beam_width(2).branch_factor(3).beam_rounds(1).critic(critic).editor(editor);
    let apo = apo.critique_prompt("Judge {prompt} by {cases}").edit_prompt("Fix {prompt} for {critique}");
    let outcome = trainer(Llm::scripted(obedient))
        .optimizer(apo.clone())
        .fit(shout::AGENT, three_ways())
        .await
        .unwrap();
    assert_eq!((outcome.trained, critiques.count(), outcome.critic_calls), (1.0, 6, 12));
    assert!(critiques.texts()[0].starts_with("Judge Repeat the word. by <case>"));
    assert_eq!(edits.texts()[0], "Fix Repeat the word. for Too quiet.");

    let error = trainer(Llm::scripted(obedient))
        .optimizer(apo.edit_prompt("Fix {prompt}"))
        .fit(shout::AGENT, three_ways())
        .await;
    assert_says(error.unwrap_err(), &["{critique}"]);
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

struct AskOnce;

impl Optimizer for AskOnce {
    async fn optimize(&self, search: &mut Search) -> agentl::Result<()> {
        let rows = search.val_rows();
        search.run(&[Candidate::SEED], &rows).await?;
        let text = search.ask_critic("What now?").await?;
        let child = search
            .propose(
                Candidate::SEED,
                Proposal::new("asked", Resources::new().with_prompt("shout_prompt", text)),
            )?
            .unwrap();
        search.run(&[child, child], &rows).await?;
        assert_eq!(search.compare(Candidate::SEED, child, &rows).unwrap().gain(), 1.0);
        search.lead(child)?;
        loop {
            search.ask_critic("And now?").await?;
        }
    }
}

#[tokio::test]
async fn a_users_optimiser_ends_with_its_leader_when_the_budget_does() {
    let trainer = trainer(Llm::scripted(obedient)).critic(Llm::scripted(|_| GOOD)).max_critic_calls(3);
    let outcome = trainer.optimizer(AskOnce).fit(shout::AGENT, three_ways()).await.unwrap();
    assert_eq!(
        (outcome.trained, outcome.rollouts, outcome.critic_calls, kinds(&outcome)),
        (1.0, 120, 3, ["asked"].into())
    );
}

#[tokio::test]
async fn zero_examples_holds_for_the_default_too() {
    let trainer =
        trainer(Llm::scripted(imitator)).critic(good_critic()).optimizer(Race::new().max_examples(0));
    assert_eq!(trainer.fit(shout::AGENT, three_ways()).await.unwrap().verdict, Verdict::NoGain);
}

#[tokio::test]
async fn without_test_rows_the_summary_still_rests_on_many_rows() {
    let llm = Llm::scripted(|request| {
        match request.system() != SEED && number_in(request.user()).is_multiple_of(2) {
            true => right_answer(request.user()),
            false => noisy(request),
        }
    });
    for seed in 0..4 {
        let trainer = trainer(llm.clone()).critic(restless_critic()).seed(seed).budget(500);
        let outcome = trainer.fit(shout::AGENT, Split::new(words(0..100), words(100..200))).await.unwrap();
        assert!(outcome.rows >= 40 && outcome.gain() > 0.0 && outcome.rollouts <= 500, "{outcome}");
    }
}

#[tokio::test]
async fn rows_that_cannot_be_scored_are_not_run_again_and_again() {
    let (llm, spy) = Spy::on(noisy);
    let row = |n: usize| serde_json::json!({"word": format!("word{n}"), "answer": (n >= 40).then(|| format!("WORD{n}!"))});
    let rows = agentl::Dataset::new((0..200).map(row)).unwrap();
    trainer(llm).critic(restless_critic()).fit(shout::AGENT, rows).await.unwrap();
    let wasted = spy.texts().iter().filter(|word| number_in(word) < 40).count();
    assert!(4 * wasted < spy.count(), "{wasted} of {}", spy.count());
}
