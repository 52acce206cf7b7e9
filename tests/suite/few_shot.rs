//! Where examples come from, and how many there are.

use agentl::reward::exact;
use agentl::{Dataset, FewShot, Llm, Race, Role, Verdict, lit_agent, reward};

use crate::support::*;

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

#[tokio::test]
async fn zero_examples_holds_for_the_default_too() {
    let trainer =
        trainer(Llm::scripted(imitator)).critic(good_critic()).optimizer(Race::new().max_examples(0));
    assert_eq!(trainer.fit(shout::AGENT, three_ways()).await.unwrap().verdict, Verdict::NoGain);
}

#[tokio::test]
async fn a_first_set_shows_each_class_several_times() {
    let row = |n: usize| serde_json::json!({"word": format!("word{n}"), "answer": format!("class{}", n % 4)});
    let (llm, spy) = Spy::on(|_| "no");
    trainer(llm)
        .max_critic_calls(0)
        .fit(shout::AGENT, Dataset::new((0..200).map(row)).unwrap())
        .await
        .unwrap();
    let first = spy.requests().into_iter().find(|request| request.messages.len() > 2).unwrap();
    let shown = |class| {
        first.messages.iter().filter(|turn| turn.role == Role::Assistant && turn.content == class).count()
    };
    assert_eq!(["class0", "class1", "class2", "class3"].map(shown), [3; 4]);
}
