//! The optimisers and the budget.

use std::collections::HashSet;
use std::time::Duration;

use agentl::{
    Apo, Candidate, Candidates, FewShot, Llm, Optimizer, Proposal, Resources, Search, Split, Verdict,
};

use crate::support::*;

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
async fn rows_that_cannot_be_scored_are_not_run_again_and_again() {
    let (llm, spy) = Spy::on(noisy);
    let row = |n: usize| serde_json::json!({"word": format!("word{n}"), "answer": (n >= 40).then(|| format!("WORD{n}!"))});
    let rows = agentl::Dataset::new((0..200).map(row)).unwrap();
    trainer(llm).critic(restless_critic()).fit(shout::AGENT, rows).await.unwrap();
    let wasted = spy.texts().iter().filter(|word| number_in(word) < 40).count();
    assert!(4 * wasted < spy.count(), "{wasted} of {}", spy.count());
}
