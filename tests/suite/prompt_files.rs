//! Reading and writing `prompts.toml`. Loading one changes the whole process, so that is in `tests/production.rs`.

use agentl::{Candidates, Example, Llm, PromptTemplate, Resources, tunable};
use proptest::prelude::*;

use crate::support::*;

fn open(text: &str) -> agentl::Result<Resources> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("prompts.toml"), text).unwrap();
    Resources::open(folder.path().join("prompts.toml"))
}

#[tunable]
fn retries() -> Option<u8> {
    Some(1)
}

#[test]
fn format_1_opens_whole_however_it_was_saved() {
    let file = include_str!("../formats/prompts-1.toml");
    let example = Example { user: "a".into(), assistant: "A!".into() };
    let prompt = PromptTemplate { text: "Shout.\nAdd \"!\".".into(), examples: vec![example] };
    let expected = Resources::new()
        .with_prompt("shout_prompt", prompt)
        .with_prompt("made", "At run time")
        .with_value("retries", 3);
    for text in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        assert_eq!(open(&text).unwrap(), expected);
    }
}

#[test]
fn a_file_that_does_not_fit_names_its_line_and_the_cause() {
    for (entry, expected) in [
        ("[prompts.shout]\ntext = 'a'", ["prompts.toml:3", "no prompt, tool or tunable named `shout`"]),
        ("[prompts.twin_prompt]\ntext = 'a'", ["prompts.toml:3", "two different"]),
        ("[prompts.routing]\ntext = 'a'", ["prompts.toml:3", "keep its placeholder `{product}`"]),
        ("[prompts.routing]\nruntime = true\ntext = 'a'", ["prompts.toml:3", "keep its placeholder"]),
        ("[prompts.shout_prompt]\nseed = '00'\ntext = 'a'", ["prompts.toml:3", "has been edited at"]),
        ("[prompts.shout_prompt]\ntxet = 'a'", ["prompts.toml:4", "unknown field `txet`"]),
        ("[prompts.shout_prompt]\ntext = 'a", ["prompts.toml:4", "string"]),
        ("[prompts.retries]\ntext = 'a'", ["prompts.toml:3", "is a tunable value"]),
        ("[values.retries]\nvalue = 300", ["prompts.toml:3", "expected u8"]),
    ] {
        assert_says(open(&format!("format = 1\n\n{entry}")).unwrap_err(), &expected);
    }
    assert_says(open("format = 2\n[future]").unwrap_err(), &["format 2", "upgrade"]);
    assert_says(open("").unwrap_err(), &["`format = 1`"]);
}

async fn outcome_with(template: PromptTemplate) -> agentl::Outcome {
    let llm =
        Llm::scripted(
            |request| if request.system() == SEED { "no".into() } else { right_answer(request.user()) },
        );
    trainer(llm)
        .optimizer(Candidates::prompts("shout_prompt", [template]))
        .fit(shout::AGENT, words(0..2))
        .await
        .unwrap()
}

#[tokio::test]
async fn saving_keeps_other_entries_and_never_replaces_another_file() {
    let (outcome, folder) = (outcome_with(GOOD.into()).await, tempfile::tempdir().unwrap());
    let path = folder.path().join("prompts.toml");
    std::fs::write(&path, include_str!("../formats/prompts-1.toml")).unwrap();
    outcome.save(&path).unwrap();
    let saved = Resources::open(&path).unwrap();
    assert_eq!((saved.prompt("shout_prompt"), saved.value("retries")), (Some(&GOOD.into()), Some(&3.into())));
    assert_says(std::fs::read_to_string(&path).unwrap(), &["verdict = \"inconclusive\""]);

    std::fs::write(&path, "[package]").unwrap();
    outcome.save(&path).unwrap_err();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "[package]");
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_text_comes_back_the_same(text in "[\"'\\\\\r\n\t\0 #=é\u{feff}\\[\\]{}]{0,12}", user in any::<String>()) {
        let template = PromptTemplate { text: text.clone(), examples: vec![Example { user, assistant: text }] };
        let folder = tempfile::tempdir().unwrap();
        block_on(outcome_with(template.clone())).save(folder.path().join("new/prompts.toml")).unwrap();
        let saved = Resources::open(folder.path().join("new/prompts.toml")).unwrap();
        prop_assert_eq!(saved.prompt("shout_prompt"), Some(&template));
    }
}
