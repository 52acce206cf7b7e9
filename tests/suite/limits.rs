//! The limits in docs/limits.md. `.ci/run` runs these again under a cap on memory and time.

use std::time::Duration;

use agentl::reward::{exact, fuzzy, rouge_l};
use agentl::{Client, Dataset, Llm, Message, Reply, Server, lit_agent, tool};
use axum::response::IntoResponse;
use serde_json::json;

use crate::support::program::*;
use crate::support::provider::*;
use crate::support::*;

#[test]
fn a_file_that_is_too_large_or_too_deep_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let [large, deep] = ["large.csv", "deep.json"].map(|name| folder.path().join(name));
    std::fs::File::create(&large).unwrap().set_len((2 << 30) + 1).unwrap();
    assert_says(Dataset::open(large).unwrap_err(), &["limit of 2 GiB"]);

    let nested = |depth: usize| {
        std::fs::write(&deep, format!("{{\"a\": {}{}}}", "[".repeat(depth), "]".repeat(depth))).unwrap();
        Dataset::open(&deep)
    };
    assert_eq!(nested(120).unwrap().len(), 1);
    assert_says(nested(1_000_000).unwrap_err(), &["recursion limit"]);
}

#[tokio::test]
async fn a_reply_with_no_end_is_refused() {
    let endless = || futures::stream::repeat(Ok::<_, std::convert::Infallible>(vec![b' '; 1 << 16]));
    let provider = Provider::start(move |_| axum::body::Body::from_stream(endless()).into_response()).await;
    assert_says(provider.llm("m").ask("", "hi").await.unwrap_err(), &["limit of 32 MiB"]);
}

/// Hands the conversation to itself.
#[tool(handoff)]
async fn boomerang(history: &[Message], llm: &Llm) -> agentl::Result<String> {
    llm.chat("").history(history).tools([boomerang::TOOL]).reply().await
}

#[lit_agent(rewards(exact("answer")))]
async fn chatterbox(word: &str, llm: &Llm) -> agentl::Result<String> {
    loop {
        llm.ask("", word).await?;
    }
}

#[tokio::test]
async fn endless_handoffs_and_endless_calls_end() {
    let llm = Llm::scripted(|_| Reply::tool("boomerang", json!({})));
    assert_says(boomerang(&[], &llm).await.unwrap_err(), &["nested over 16 deep"]);
    let rollout = trainer(Llm::scripted(|_| "")).dev(chatterbox::AGENT, json!({"word": "a"})).await.unwrap();
    assert_says(rollout.error.unwrap(), &["limit of 10000 steps"]);
}

#[lit_agent(rewards(rouge_l("answer"), fuzzy("answer")))]
async fn repeats_itself(times: usize) -> String {
    "a ".repeat(times)
}

#[tokio::test]
async fn rewards_that_align_texts_have_a_longest_text() {
    let errors = async |times: usize| {
        let row = json!({"times": times, "answer": "b ".repeat(times)});
        let rollout = trainer(Llm::scripted(|_| "")).dev(repeats_itself::AGENT, row).await.unwrap();
        rollout.rewards.into_iter().filter_map(|reward| reward.error).collect::<Vec<_>>()
    };
    assert_eq!((errors(25_000).await.len(), errors(25_001).await.len()), (0, 1));
    assert!(errors(50_001).await.iter().map(|error| error.contains("limit of 50000")).eq([true; 2]));
}

#[tokio::test]
async fn a_prompt_does_not_grow_without_end() {
    let critic = Llm::scripted(|_| tagged(&GOOD.repeat(500)));
    let outcome =
        trainer(Llm::scripted(obedient)).critic(critic).fit(shout::AGENT, three_ways()).await.unwrap();
    assert_says(outcome, &["No gain", "far too long"]);

    let long = |n: usize| json!({"word": format!("word{n}{}", "o".repeat(10_000)), "answer": "?"});
    let (llm, spy) = Spy::on(|_| "no");
    trainer(llm)
        .max_critic_calls(0)
        .fit(shout::AGENT, Dataset::new((0..60).map(long)).unwrap())
        .await
        .unwrap();
    assert_eq!(
        spy.requests().iter().map(|request| request.messages.len()).max(),
        Some(6),
        "two examples fit"
    );
}

#[tokio::test]
async fn too_many_slots_are_refused() {
    let trainer = trainer(Llm::scripted(obedient));
    let error = trainer.clone().concurrency(100_001).evaluate(shout::AGENT, words(0..1)).await.unwrap_err();
    assert_says(error, &["from 1 to 100000"]);
    let server = Server::options().port(0).no_store().start().await.unwrap();
    assert_says(trainer.work(shout::AGENT, &server, 10_001).await.unwrap_err(), &["from 1 to 10000"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_refuses_large_bodies_and_long_names() {
    let server = Server::options().port(0).no_store().start().await.unwrap();
    assert_says(server.queue_task("a", "x".repeat(17 << 20)).await.unwrap_err(), &["413", "limit of 16 MiB"]);
    assert_says(server.queue_task(&"a".repeat(201), 1).await.unwrap_err(), &["1 to 200 bytes"]);

    let worker = trainer(Llm::scripted(|request| request.user().repeat(9 << 20)));
    let id = server.queue_task("shout", json!({"word": "a"})).await.unwrap();
    tokio::select! {
        rollout = server.poll_completed_rollout(&id, Duration::from_secs(60)) => {
            assert_says(rollout.unwrap().unwrap().error.unwrap(), &["larger than the server accepts"])
        }
        stopped = worker.work(shout::AGENT, &server, 1) => panic!("{stopped:?}"),
    }
}

#[tokio::test]
#[ignore = "writes a million tasks"]
async fn a_full_queue_refuses_more() {
    let folder = tempfile::tempdir().unwrap();
    let options = Server::options().port(0).store(folder.path().to_str().unwrap());
    options.clone().start().await.unwrap().shutdown().await;
    let fill = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 999999)
                INSERT INTO agentl_tasks (id, agent, body, resources_id, created) SELECT n, 'a', '', '', 0 FROM numbers";
    rusqlite::Connection::open(folder.path().join("queue.db")).unwrap().execute(fill, []).unwrap();

    let server = options.start().await.unwrap();
    let client = Client::new(&server.url()).unwrap();
    client.queue_task("a", 1).await.unwrap();
    assert_says(client.queue_task("a", 1).await.unwrap_err(), &["limit of 1000000 tasks"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_program_may_flood_its_output_and_leave_a_child_behind() {
    let place = Workplace::new().await;
    place.write("seed.toml", "format = 1\n[prompts.system]\ntext = 'a'");
    place.write("rows.csv", "word,answer\na,b\nc,d");
    place.write("agent.sh", "sleep 600 &\nyes | head -c 100000000\necho 1");
    let outcome =
        place.agentl("train --prompts seed.toml --data rows.csv --json -- sh agent.sh").json().await;
    assert_eq!(outcome["baseline"], 1.0);
}
