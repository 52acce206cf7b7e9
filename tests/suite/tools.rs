//! Tools, typed replies and conversations.

use std::sync::Arc;

use agentl::reward::exact;
use agentl::{Llm, Reply, Role, Tool, lit_agent, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Cabin {
    Economy,
    Business,
}

/// Finds flights.
/// Prices are in euros.
#[tool]
async fn find_flights(
    /// The city to fly to.
    city: &str,
    cabin: Option<Cabin>,
    seats: u8,
) -> anyhow::Result<Vec<String>> {
    anyhow::ensure!(city != "Atlantis", "there is no airport in {city}");
    assert!(seats > 0, "no seats");
    Ok(vec![format!("{seats} to {city} in {cabin:?}")])
}

/// Makes one tool call, and answers with its result.
fn caller(call: Reply) -> (Llm, Spy) {
    Spy::on(move |request| request.tool_result().map_or(call.clone(), Reply::from))
}

#[lit_agent(rewards(exact("answer")))]
async fn booker(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.chat(shout_prompt()).tools([find_flights::TOOL]).max_steps(3).send(word).await
}

#[tokio::test]
async fn the_schema_comes_from_the_signature_and_the_docs() {
    let (llm, spy) = caller(Reply::tool("find_flights", json!({"city": "Oslo", "seats": 2})));
    assert_eq!(booker("go", &llm).await.unwrap(), r#"["2 to Oslo in None"]"#);
    let spec = &spy.requests()[0].tools[0];
    assert_eq!((&*spec.name, &*spec.description), ("find_flights", "Finds flights.\nPrices are in euros."));
    assert_eq!(spec.parameters["required"], json!(["city", "seats"]));
    assert_eq!(
        spec.parameters["properties"]["city"],
        json!({"type": "string", "description": "The city to fly to."})
    );
    assert_says(&spec.parameters["properties"]["cabin"], &["economy", "business"]);
    assert_eq!(
        find_flights("Rome", Some(Cabin::Business), 1).await.unwrap(),
        ["1 to Rome in Some(Business)"]
    );
}

#[tokio::test]
async fn every_fault_goes_back_to_the_model_and_into_the_trace() {
    let mut not_json = Reply::tool("find_flights", json!({}));
    not_json.tool_calls[0].arguments = "{city:".into();
    let call = |arguments| Reply::tool("find_flights", arguments);
    for (reply, expected) in [
        (call(json!({"seats": 1})), "`city` is missing"),
        (call(json!({"city": "Oslo", "seats": "two"})), "`seats`: invalid type"),
        (call(json!({"city": "Oslo", "seats": 1, "class": "business"})), "no parameter `class`"),
        (call(json!({"city": "Atlantis", "seats": 1})), "no airport in Atlantis"),
        (call(json!({"city": "Oslo", "seats": 0})), "panicked: no seats"),
        (Reply::tool("find_trains", json!({})), "the tools are `find_flights`"),
        (not_json, "not a JSON object"),
    ] {
        let rollout = trainer(caller(reply).0).dev(booker::AGENT, json!({"word": "go"})).await.unwrap();
        assert_says(rollout.output.unwrap(), &["Error: ", expected]);
        assert_says(rollout.trace.tool_runs().next().unwrap().result.clone().unwrap_err(), &[expected]);
    }
}

#[tokio::test]
async fn the_loop_has_a_step_limit_and_the_trace_keeps_each_request() {
    let (llm, spy) = Spy::on(|_| Reply::tool("find_flights", json!({"city": "Oslo", "seats": 1})));
    let rollout = trainer(llm).dev(booker::AGENT, json!({"word": "go"})).await.unwrap();
    assert_says(rollout.error.unwrap(), &["after 3 steps"]);
    let rebuilt: Vec<_> = rollout.trace.model_calls().map(|call| rollout.trace.messages(call)).collect();
    assert_eq!(rebuilt, spy.requests().into_iter().map(|request| request.messages).collect::<Vec<_>>());
}

#[derive(Deserialize, JsonSchema)]
struct Guest {
    name: String,
}

#[tokio::test]
async fn the_calls_of_one_reply_run_together() {
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let meet = Tool::new("meet", "Waits for the other guest.", move |guest: Guest| {
        let both = both.clone();
        async move {
            both.wait().await;
            anyhow::Ok(guest.name)
        }
    });
    let (llm, _) = caller(Reply::tool("meet", json!({"name": "a"})).and_tool("meet", json!({"name": "b"})));
    let mut chat = llm.chat("").tools([meet]);
    chat.send("go").await.unwrap();
    let results = chat.messages().iter().filter(|message| message.role == Role::Tool);
    assert_eq!(results.map(|message| &*message.content).collect::<Vec<_>>(), ["a", "b"]);
}

#[tokio::test]
async fn a_tools_description_is_trained() {
    let llm = Llm::scripted(|request| {
        if request.tools[0].description.contains("{always}") {
            right_answer(request.user())
        } else {
            "no".into()
        }
    });
    let critic = Llm::scripted(|request| match request.user().contains("description of the tool") {
        true => tagged("Use it {always}."),
        false => tagged(&format!("Idea {}.", request.user().len())),
    });
    let outcome = trainer(llm).critic(critic).budget(500).fit(booker::AGENT, three_ways()).await.unwrap();
    assert_eq!(
        (outcome.trained, &*outcome.resources.prompt("find_flights").unwrap().text),
        (1.0, "Use it {always}.")
    );
}

#[agentl::reward]
fn both_halves(output: &str) -> f64 {
    output.len() as f64 / 2.0
}

#[lit_agent(rewards(both_halves))]
async fn needs_both(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.chat(shout_prompt()).tools([find_flights::TOOL]).send(word).await
}

#[tokio::test]
async fn a_tool_gets_its_turn_though_the_prompt_leaps_ahead() {
    let llm = Llm::scripted(|request| {
        let mended = [request.system(), &request.tools[0].description].map(|text| text.contains("Mended"));
        "+".repeat(mended.into_iter().filter(|&is_mended| is_mended).count())
    });
    let never_the_same = |request: &agentl::Request| tagged(&format!("Mended {}.", request.user().len()));
    for (seed, critic) in (0..).zip([Llm::scripted(never_the_same), Llm::scripted(|_| tagged("Mended."))]) {
        let outcome =
            trainer(llm.clone()).critic(critic).seed(seed).fit(needs_both::AGENT, three_ways()).await;
        assert_close(outcome.unwrap().trained, 1.0);
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Choice {
    reason: String,
    cabin: Cabin,
}

#[tokio::test]
async fn a_typed_reply_is_read_and_corrected_once() {
    let replies = [
        "{\"cabin\": \"first\"}",
        "Sorry {sic}:\n```json\n{\"reason\": \"cheap\", \"cabin\": \"economy\"}\n```",
    ];
    let (llm, spy) = Spy::on(move |request| replies[request.messages.len() / 2 - 1]);
    assert_eq!(
        llm.ask_as::<Choice>("Pick.", "go").await.unwrap(),
        Choice { reason: "cheap".into(), cabin: Cabin::Economy }
    );
    assert_says(&spy.texts()[1], &["cabin: unknown variant `first`"]);
    let schema = spy.requests()[0].schema.clone().unwrap();
    assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), ["reason", "cabin"]);

    assert_eq!(Llm::scripted(|_| r#"{"value": [1, 2]}"#).ask_as::<Vec<u8>>("", "go").await.unwrap(), [1, 2]);
    assert_says(Llm::scripted(|_| "no").ask_as::<Choice>("", "go").await.unwrap_err(), &["does not fit"]);
    let cut_off = Llm::scripted(|_| r#"{"others": [{"reason": "a", "cabin": "economy"}, {"rea"#);
    assert_says(cut_off.ask_as::<Choice>("", "go").await.unwrap_err(), &["no whole JSON object"]);
}

#[tokio::test]
async fn a_conversation_remembers_its_turns_but_not_a_failed_one() {
    let llm = Llm::scripted_async(async |request| match request.user() {
        "fail" => Err(agentl::ModelError::new(agentl::ModelErrorKind::Rejected, "no")),
        _ => Ok(request.messages.len().to_string().into()),
    });
    let mut chat = llm.chat("Count.");
    assert_eq!(chat.send("one").await.unwrap(), "2");
    chat.send("fail").await.unwrap_err();
    assert_eq!(chat.send("two").await.unwrap(), "4");
}
