//! Which scores count, and what a failure or an outage does to them.

use std::time::Duration;

use agentl::reward::{exact, judge};
use agentl::{
    Candidates, Dataset, Llm, ModelError, ModelErrorKind, Score, Split, Verdict, lit_agent, reward,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::provider::*;
use crate::support::*;

/// The model's reply is what the reward returns, so each test can script any score.
#[reward]
fn as_told(output: &str) -> Result<Option<f64>, String> {
    match output {
        "n/a" => Ok(None),
        "error" => Err("the checker broke".into()),
        number => Ok(Some(number.parse().unwrap())),
    }
}

#[lit_agent(rewards(as_told))]
async fn told(word: &str, llm: &Llm) -> anyhow::Result<String> {
    match llm.ask(shout_prompt(), word).await? {
        reply if reply == "crash" => anyhow::bail!("the agent tripped on {word}"),
        reply if reply == "panic" => panic!("the agent fell over {word}"),
        reply if reply == "hang" => std::future::pending().await,
        reply => Ok(reply),
    }
}

/// Trains `told` with the default optimiser and with a list, where the seed and the challenger reply as given.
async fn duel(
    seed: fn(usize) -> &'static str,
    challenger: fn(usize) -> &'static str,
) -> [agentl::Outcome; 2] {
    let llm = Llm::scripted(
        move |request| if request.system() == SEED { seed } else { challenger }(number_in(request.user())),
    );
    let race = trainer(llm).critic(good_critic()).timeout(Duration::from_millis(300)).concurrency(64);
    let list = race.clone().optimizer(Candidates::prompts("shout_prompt", [GOOD]));
    let (race, list) = tokio::join!(race.fit(told::AGENT, three_ways()), list.fit(told::AGENT, three_ways()));
    [race.unwrap(), list.unwrap()]
}

async fn assert_seed_survives(seed: fn(usize) -> &'static str, challenger: fn(usize) -> &'static str) {
    for outcome in duel(seed, challenger).await {
        assert_eq!(
            (outcome.verdict, &*outcome.resources.prompt("shout_prompt").unwrap().text),
            (Verdict::NoGain, SEED),
            "{outcome}"
        );
    }
}

#[tokio::test]
async fn nan_and_infinity_are_unscored_and_counted() {
    let llm = Llm::scripted(|request| ["NaN", "inf", "0.5", "1"][number_in(request.user())]);
    let evaluation = trainer(llm).evaluate(told::AGENT, words(0..4)).await.unwrap();
    assert_eq!(
        (evaluation.scores.clone(), evaluation.unscored, evaluation.score),
        (vec![None, None, Some(0.5), Some(1.0)], 2, 0.75)
    );
    assert_says(evaluation, &["2 rollouts went unscored", "`as_told` failed"]);
}

#[tokio::test]
async fn infinity_never_decides_a_winner() {
    assert_seed_survives(|_| "0.5", |n| if n % 10 == 0 { "inf" } else { "0.4" }).await;
}

#[tokio::test]
async fn a_crashing_candidate_loses_to_negative_scores() {
    assert_seed_survives(|n| ["-0.4", "-0.5", "-0.6"][n % 3], |_| "crash").await;
    assert_seed_survives(|_| "-0.5", |_| "panic").await;
}

#[tokio::test]
async fn timing_out_on_hard_rows_counts_against_a_candidate() {
    assert_seed_survives(|n| ["0.9", "0.5"][n % 2], |n| ["1", "hang"][n % 2]).await;
}

#[tokio::test]
async fn a_candidate_never_gains_by_losing_rows() {
    assert_seed_survives(|n| ["0.9", "0.5"][n % 2], |n| ["1", "error"][n % 2]).await;
    assert_seed_survives(|n| ["0.9", "0.5"][n % 2], |n| ["1", "n/a"][n % 2]).await;
}

#[tokio::test]
async fn negative_and_large_scores_train() {
    let outcomes = [
        duel(|n| ["-7", "-9"][n % 2], |n| ["-3", "-4"][n % 2]).await,
        duel(|n| ["1", "40"][n % 2], |_| "90").await,
    ];
    assert!(outcomes.iter().flatten().all(|outcome| outcome.verdict == Verdict::Improved));
}

#[tokio::test]
async fn an_error_or_a_panic_on_one_row_reaches_the_critic() {
    let llm = Llm::scripted(|request| ["1", "crash", "panic"][number_in(request.user()) % 3]);
    let evaluation = trainer(llm.clone()).evaluate(told::AGENT, words(0..3)).await.unwrap();
    assert_eq!((&evaluation.scores[..], evaluation.failed), (&[Some(1.0), Some(0.0), Some(0.0)][..], 2));
    assert_eq!(
        evaluation.rollouts().nth(2).unwrap().unwrap().error.unwrap(),
        "panicked: the agent fell over word2"
    );

    let (critic, spy) = Spy::on(|_| tagged(GOOD));
    trainer(llm).critic(critic).fit(told::AGENT, three_ways()).await.unwrap();
    assert_says(spy.texts().concat(), &["the agent tripped on word", "the agent fell over word"]);
}

#[tokio::test]
async fn an_agent_that_always_fails_stops_within_a_few_calls() {
    let (llm, spy) = Spy::on(|_| "crash");
    assert_says(trainer(llm).fit(told::AGENT, three_ways()).await.unwrap_err(), &["the agent tripped"]);
    assert!(spy.count() <= 16, "{} calls", spy.count());
}

#[lit_agent(rewards(judge("Is it loud?")))]
async fn judged(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt(), word).await
}

#[tokio::test]
async fn a_wrong_key_or_a_missing_judge_stops_within_a_few_calls() {
    let provider = Provider::start(|_| fails(401, "Incorrect API key")).await;
    let error = trainer(provider.llm("m")).fit(shout::AGENT, three_ways()).await.unwrap_err();
    assert_says(error, &["HTTP 401", "Incorrect API key"]);
    assert!(provider.count() <= 8, "{} calls", provider.count());

    let provider = Provider::start(|_| fails(404, "no such model")).await;
    let error =
        trainer(Llm::scripted(obedient)).judge(provider.llm("umpire")).fit(judged::AGENT, three_ways()).await;
    assert_says(error.unwrap_err(), &["`umpire`", "HTTP 404"]);
    assert!(provider.count() <= 8, "{} calls", provider.count());
}

#[tokio::test]
async fn a_spell_of_429s_loses_nothing_and_is_no_timeout() {
    let provider = Provider::start(|call| match call.body["model"] == "critic" {
        _ if (20..40).contains(&call.number) => busy_for("retry-after", "1.2"),
        true => says(&tagged(GOOD)),
        false if call.system().contains("CAPITALS") => says(&right_answer(call.user())),
        false => says("no"),
    })
    .await;
    let trainer = trainer(provider.llm("m")).critic(provider.llm("critic")).timeout(Duration::from_secs(1));
    let outcome = trainer.fit(shout::AGENT, three_ways()).await.unwrap();
    assert_eq!((outcome.trained, outcome.rows), (1.0, 30));
    assert!(
        !outcome.to_string().contains("failed") && !outcome.to_string().contains("unscored"),
        "{outcome}"
    );
    assert_eq!(outcome.usage.calls as usize, provider.count(), "retries are counted");
}

#[lit_agent(rewards(exact("answer")))]
async fn swallows_errors(word: &str, llm: &Llm) -> String {
    llm.ask(shout_prompt(), word).await.unwrap_or_default()
}

#[tokio::test]
async fn an_outage_is_unscored_even_if_the_agent_hides_it() {
    let llm = Llm::scripted_async(async |request| match request.user() {
        "word1" => Err(ModelError::new(ModelErrorKind::Unavailable, "down")),
        "word2" => Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long")),
        word => Ok(right_answer(word).into()),
    });
    let evaluation = trainer(llm).evaluate(swallows_errors::AGENT, words(0..3)).await.unwrap();
    assert_eq!(evaluation.scores, [Some(1.0), None, Some(0.0)]);
}

#[tokio::test]
async fn rows_with_one_id_and_other_contents_are_run_apart() {
    let rows = |prefix: &str| {
        Dataset::new((0..10).map(|id| json!({"id": id, "word": format!("{prefix}{id}"), "answer": "x"})))
            .unwrap()
    };
    let (llm, spy) = Spy::on(obedient);
    trainer(llm)
        .optimizer(Candidates::new([]))
        .fit(shout::AGENT, Split::new(rows("t"), rows("v")))
        .await
        .unwrap();
    assert_eq!(spy.texts().into_iter().collect::<std::collections::HashSet<_>>().len(), 20);
}

#[tokio::test]
async fn a_training_row_in_the_test_is_not_held_out() {
    let split = Split::new(words(0..30), words(30..60)).test(words(55..90));
    let outcome =
        trainer(Llm::scripted(obedient)).critic(good_critic()).fit(shout::AGENT, split).await.unwrap();
    assert_eq!(outcome.rows, 30);
    assert_says(outcome, &["5 test rows are also in the training"]);
}

#[reward(weight = 0.6)]
fn first(input: &Value) -> Option<f64> {
    input["first"].as_f64()
}

#[reward(weight = 9)]
fn second(input: &Value) -> Option<i64> {
    input["second"].as_i64()
}

#[reward(weight = -0.5)]
fn penalty(input: &Value) -> Option<Score> {
    input["penalty"].as_f64().map(Score::new)
}

#[lit_agent(rewards(first, second = 0.2, penalty))]
async fn composite(_row: &Value) {}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_total_is_weighted_over_what_applies(
        first in prop::option::of(-2.0..2.0),
        second in prop::option::of(-2..3_i32),
        penalty in prop::option::of(0.0..2.0),
    ) {
        let row = json!({"first": first, "second": second, "penalty": penalty});
        let rollout = block_on(trainer(Llm::scripted(|_| "")).dev(composite::AGENT, row)).unwrap();

        let sum = 0.6 * first.unwrap_or(0.0) + 0.2 * f64::from(second.unwrap_or(0)) - 0.5 * penalty.unwrap_or(0.0);
        let weights = first.map_or(0.0, |_| 0.6) + second.map_or(0.0, |_| 0.2);
        prop_assert_eq!(rollout.reward("second"), second.map(f64::from));
        match (weights > 0.0, penalty) {
            (true, _) => assert_close(rollout.final_reward, sum / weights),
            (false, Some(_)) => assert_close(rollout.final_reward, sum),
            (false, None) => prop_assert_eq!(rollout.final_reward, None),
        }
    }
}
