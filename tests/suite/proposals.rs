//! What a critic is shown, and what becomes of its replies.

use std::collections::HashSet;

use agentl::reward::exact;
use agentl::{
    Apo, Llm, ModelError, ModelErrorKind, Prompt, Race, Reply, Verdict, lit_agent, optimizable_prompt, tool,
};
use proptest::prelude::*;
use serde_json::json;

use crate::support::provider::*;
use crate::support::*;

struct Seeded(String);

#[lit_agent(rewards(exact("answer")))]
impl Seeded {
    async fn run(&self, word: &str, llm: &Llm) -> agentl::Result<String> {
        llm.ask(Prompt::new("seeded", &self.0).with("question", "Q"), word).await
    }
}

/// The prompts other than the seed that reach the model when the critic always gives `reply`.
async fn prompts_tried(seed: &str, reply: impl Into<Reply>) -> Vec<String> {
    let (reply, (llm, spy)) = (reply.into(), Spy::on(|_| "wrong"));
    let trainer =
        trainer(llm).critic(Llm::scripted(move |_| reply.clone())).optimizer(Race::new().max_examples(0));
    trainer.budget(60).fit(Seeded(seed.into()), words(0..16)).await.unwrap();
    let prompts: HashSet<_> = spy.requests().iter().map(|request| request.system().to_owned()).collect();
    prompts.into_iter().filter(|prompt| *prompt != seed.replace("{question}", "Q")).collect()
}

#[tokio::test]
async fn only_the_prompt_is_taken_from_a_reply() {
    for reply in [
        "Sure! Here it is:\n<prompt>Be loud.</prompt>\nI hope that helps.",
        "I will put it between <prompt> and </prompt>.\n<prompt>\nBe loud.\n</prompt>",
        "Here is the new prompt:\n\n```text\nBe loud.\n```\nIt is better.",
        "```\r\nBe loud.\r\n```",
        "The model wrote\n```json\n{}\n```\nso:\n```\nBe loud.\n```",
        "<think>Maybe <prompt>Be quiet.</prompt>?</think><prompt>Be loud.</prompt>",
        "<prompt>\n```\nBe loud.\n```\n</prompt>",
        "Be loud.",
    ] {
        assert_eq!(prompts_tried(SEED, reply).await, ["Be loud."], "{reply}");
    }
}

#[tokio::test]
async fn a_broken_reply_never_becomes_the_prompt() {
    for reply in [
        "",
        "<think>Perhaps <prompt>Be loud.</prompt>",
        "Sure! Here is a better prompt: Be loud.",
        "An improvement:\nBe loud.",
        "<prompt>Be lou",
        "<prompt></prompt>",
        "```\nBe lou",
        "<prompt><current_prompt>Be loud.</current_prompt></prompt>",
    ] {
        assert_eq!(prompts_tried(SEED, reply).await, [""; 0], "{reply}");
    }
    let mut cut_off = Reply::from(tagged("Be loud."));
    cut_off.truncated = true;
    assert_eq!(prompts_tried(SEED, cut_off).await, [""; 0]);
}

#[tokio::test]
async fn a_rewrite_must_keep_the_placeholders() {
    assert_eq!(prompts_tried("Answer {question}.", tagged("Answer.")).await, [""; 0]);
    assert_eq!(
        prompts_tried("Answer {question}.", tagged("Answer {question} from {context}.")).await,
        [""; 0]
    );
    assert_eq!(prompts_tried("Answer {question}.", tagged("Solve {question}.")).await, ["Solve Q."]);
}

#[tokio::test]
async fn json_and_fences_survive_in_a_prompt() {
    for language in ["json", ""] {
        let seed = format!("Reply like:\n```{language}\n{{\"answer\": \"...\"}}\n```");
        let rewrite = format!("{seed}\nBe loud.");
        for reply in
            [tagged(&rewrite), format!("Here:\n```\n{rewrite}\n```"), format!("````\n{rewrite}\n````")]
        {
            assert_eq!(prompts_tried(&seed, &*reply).await, [&*rewrite], "{reply}");
        }
        assert_eq!(prompts_tried(&seed, &*rewrite).await, [""; 0], "an inner block is not the prompt");
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_reply_gives_a_part_of_itself_or_nothing(
        pieces in prop::collection::vec(prop::sample::select(&["<prompt>", "</prompt>", "```", "````", "\n", "\n", "é", "json", "prompt>", " "][..]), 0..12),
    ) {
        let reply = pieces.concat();
        for prompt in block_on(prompts_tried(SEED, &*reply)) {
            prop_assert!(reply.contains(&prompt) && !prompt.is_empty() && !prompt.contains("<prompt>"));
        }
    }
}

#[tokio::test]
async fn a_critic_that_repeats_itself_is_tried_once() {
    let ((llm, spy), critic) = (Spy::on(obedient), Llm::scripted(|_| tagged("Be nice.")));
    let trainer = trainer(llm).critic(critic).optimizer(Race::new().max_examples(0)).budget(2000);
    let outcome = trainer.fit(shout::AGENT, three_ways()).await.unwrap();
    let calls: HashSet<_> = spy
        .requests()
        .iter()
        .map(|request| (request.system().to_owned(), request.user().to_owned()))
        .collect();
    assert_eq!((calls.len(), outcome.verdict), (spy.count(), Verdict::NoGain));
    assert!(outcome.critic_calls < 16, "{outcome}");
    assert_says(outcome, &["repeated a candidate"]);
}

#[tokio::test]
async fn a_critic_that_is_refused_is_an_error() {
    for status in [403, 400] {
        let provider = Provider::start(move |_| fails(status, "not for you")).await;
        let race = trainer(Llm::scripted(obedient)).critic(provider.llm("critic"));
        for trainer in [race.clone(), race.optimizer(Apo::new())] {
            assert_says(
                trainer.fit(shout::AGENT, three_ways()).await.unwrap_err(),
                &["the critic", "not for you"],
            );
        }
    }
}

#[tokio::test]
async fn pasting_rows_into_the_prompt_gains_nothing() {
    let memoriser = Llm::scripted(|request| {
        let answer = right_answer(request.user());
        if request.system().contains(&answer) { answer } else { "no".into() }
    });
    let pasting = Llm::scripted(|request| {
        let answers = regex::Regex::new(r"WORD\d+!").unwrap();
        tagged(&answers.find_iter(request.user()).map(|answer| answer.as_str()).collect::<Vec<_>>().join(" "))
    });
    let race = trainer(memoriser).critic(pasting);
    for trainer in [race.clone(), race.optimizer(Apo::new())] {
        for rows in [8, 18] {
            let outcome = trainer.fit(shout::AGENT, words(0..rows)).await.unwrap();
            assert_eq!((outcome.verdict, outcome.trained), (Verdict::NoGain, 0.0), "{outcome}");
        }
    }
}

/// Looks a word up.
#[tool]
fn look_up(word: &str) -> String {
    format!("{word} means {}", "x".repeat(number_in(word) % 2 * 100_000))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Summary {
    gist: String,
}

#[optimizable_prompt]
fn summarise() -> Prompt {
    "Summarise."
}

#[lit_agent(rewards(exact("answer")))]
async fn researcher(word: &str, llm: &Llm) -> agentl::Result<String> {
    let found = llm.chat(shout_prompt()).tools([look_up::TOOL]).send(word).await?;
    Ok(llm.ask_as::<Summary>(summarise(), found).await?.gist)
}

fn research_model() -> Llm {
    Llm::scripted(|request| match request.tool_result() {
        _ if request.schema.is_some() => r#"{"gist": "vague"}"#.into(),
        Some(_) => "I found it".into(),
        None => Reply::tool("look_up", json!({"word": request.user()})),
    })
}

#[tokio::test]
async fn the_critic_sees_the_whole_trace() {
    let (critic, spy) = Spy::on(|_| tagged(GOOD));
    trainer(research_model()).critic(critic).fit(researcher::AGENT, three_ways()).await.unwrap();
    let request = &spy.texts()[0];
    assert_says(
        request,
        &["user: word", "look_up({\"word\":", "tool `look_up` returned: word", "model: I found it"],
    );
    assert_says(
        request,
        &[
            r#"{"gist": "vague"}"#,
            "output: vague",
            "The reply must be exactly",
            "expected: {\"answer\":\"WORD",
        ],
    );
    assert!(request.len() < 40_000);
}

#[tokio::test]
async fn a_long_trace_is_shortened_until_it_fits() {
    let small_critic = Llm::scripted_async(async |request| match request.user().len() {
        ..3_000 => Ok(tagged("Fits.").into()),
        _ => Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long")),
    });
    let outcome =
        trainer(research_model()).critic(small_critic).fit(researcher::AGENT, three_ways()).await.unwrap();
    assert!(!outcome.to_string().contains("too long") && outcome.critic_calls > 0, "{outcome}");
}

#[tokio::test]
async fn edits_that_lost_are_named_after_the_prompt() {
    let llm = Llm::scripted(|request| match number_in(request.user()) % 2 {
        0 if request.system() == SEED => right_answer(request.user()),
        _ => "no".into(),
    });
    let (critic, spy) = Spy::on(|request| tagged(&format!("{SEED} Try idea {}.", request.user().len())));
    trainer(llm).critic(critic).budget(500).fit(shout::AGENT, words(0..200)).await.unwrap();
    let request = spy
        .texts()
        .into_iter()
        .find(|text| text.contains("adding: Try idea"))
        .expect("a rejected edit is shown");
    assert!(request.find(SEED) < request.find("did not help"));
}
