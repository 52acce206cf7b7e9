//! What the held-out rows are taken to say.

use agentl::{Llm, Split, Verdict};

use crate::support::*;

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
