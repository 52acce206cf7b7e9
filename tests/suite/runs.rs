//! The store, resuming, and the caps on tokens, money and time.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use agentl::reward::{exact, judge};
use agentl::{Dataset, Llm, Prompt, Reply, Verdict, lit_agent};
use axum::response::Response;
use serde_json::json;

use crate::support::program::*;
use crate::support::provider::*;
use crate::support::*;

/// Keeps the search busy: each prompt is right on its own share of the rows, and the critic always has a new idea.
fn endless(call: &Call) -> Response {
    let hash = call.body["messages"]
        .to_string()
        .bytes()
        .fold(0_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    match call.body["model"] == "critic" {
        true => says(&tagged(&format!("Idea {hash}."))),
        false if hash >> 40 & 1 == 0 => says(&right_answer(call.user())),
        false => says("no"),
    }
}

fn repeats(calls: &[Call]) -> usize {
    calls.len() - calls.iter().map(|call| call.body.to_string()).collect::<HashSet<_>>().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_is_killed_anywhere_resumes_and_pays_only_for_calls_in_flight() {
    let reference = Workplace::with(Provider::start(endless).await);
    let expected = reference.trainer("train --json --concurrency 4").json().await;
    let total = reference.provider.count();
    for point in (0..20).map(|index| 1 + (index * 7919 + 13) % (total - 1)) {
        // From this call on the provider hangs, so the calls in flight at the kill are known exactly.
        let is_killed = Arc::new(AtomicBool::new(false));
        let after_kill = is_killed.clone();
        let place = Workplace::with(
            Provider::start_async(move |call| {
                let hangs = call.number >= point && !after_kill.load(SeqCst);
                async move { if hangs { std::future::pending().await } else { endless(&call) } }
            })
            .await,
        );
        let mut child = place.trainer("train --concurrency 4").spawn().unwrap();
        until(|| place.provider.count() > point).await;
        tokio::time::sleep(Duration::from_millis(150)).await;
        child.kill().await.unwrap();
        let in_flight = place.provider.count() - point;
        is_killed.store(true, SeqCst);

        let outcome = place.trainer("train --json --concurrency 4 --resume").json().await;
        for field in ["run", "resources", "trained", "rollouts", "critic_calls"] {
            assert_eq!(outcome[field], expected[field], "{field}, killed at call {point}");
        }
        let extra = place.provider.count() - total;
        assert!(extra <= in_flight, "killed at call {point}: {extra} repeated, {in_flight} in flight");
    }
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_leaves_the_best_result_so_far() {
    let provider = Provider::start_async(async |call| {
        if call.number == 150 { std::future::pending().await } else { teachable(&call) }
    });
    let place = Workplace::with(provider.await);
    let child = place.trainer("train").spawn().unwrap();
    until(|| place.provider.count() > 150).await;
    assert_says(place.agentl("list").finish().await.stdout, &["Running"]);
    assert_says(place.trainer("train --resume").finish().await.stderr, &["run 1 is in use"]);
    assert_says(place.agentl("delete 1").finish().await.stderr, &["run 1 is in use"]);

    place.command("kill", &format!("-INT {}", child.id().unwrap())).finish().await;
    let ran = Ran::from(child.wait_with_output().await.unwrap());
    assert_eq!(ran.code, 4);
    assert_says(ran.stderr, &["interrupted", ".agentl/runs/1/prompts.toml", "--resume"]);
    assert_says(place.read(".agentl/runs/1/prompts.toml"), &[GOOD, "unchecked"]);
    assert_eq!(place.trainer("train --resume --json").json().await["verdict"], "improved");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_stops_the_run_and_resuming_loses_nothing() {
    let is_down = Arc::new(AtomicBool::new(true));
    let still_down = is_down.clone();
    let provider = Provider::start(move |call| {
        if call.number >= 120 && still_down.load(SeqCst) { fails(503, "overloaded") } else { endless(call) }
    });
    let place = Workplace::with(provider.await);
    let ran = place.trainer("train").finish().await;
    assert_eq!(ran.code, 4);
    assert_says(ran.stderr, &["overloaded", "--resume"]);

    is_down.store(false, SeqCst);
    let before = place.provider.calls();
    let outcome = place.trainer("train --resume --json").json().await;
    assert_eq!(outcome["rows"], 30);
    assert!(
        repeats(&[&before[..120], &place.provider.calls()[before.len()..]].concat()) <= 16,
        "only calls in flight"
    );
}

struct Changing {
    seed: &'static str,
    suffix: &'static str,
}

#[lit_agent(rewards(exact("answer")))]
impl Changing {
    async fn run(&self, word: &str, llm: &Llm) -> agentl::Result<String> {
        Ok(llm.ask(Prompt::new("changing", self.seed), word).await? + self.suffix)
    }
}

#[tokio::test]
async fn a_score_from_other_code_data_or_settings_is_made_again_from_recorded_calls() {
    let (folder, (llm, spy)) = (tempfile::tempdir().unwrap(), Spy::on(obedient));
    let evaluate = async |llm: Llm, seed, suffix, rows| {
        let (before, trainer) = (spy.count(), trainer(llm).store(folder.path()).resume(true));
        (trainer.evaluate(Changing { seed, suffix }, rows).await.unwrap().score, spy.count() - before)
    };
    assert_eq!(evaluate(llm.clone(), GOOD, "", words(0..50)).await, (1.0, 50));
    assert_eq!(evaluate(llm.clone(), GOOD, "", words(0..50)).await, (1.0, 0));
    assert_eq!(
        evaluate(llm.clone(), GOOD, "?", words(0..50)).await,
        (0.0, 0),
        "other code, the same requests"
    );
    let relabelled =
        Dataset::new((0..50).map(|n| json!({"word": format!("word{n}"), "answer": format!("WORD{n}!?")})))
            .unwrap();
    assert_eq!(evaluate(llm.clone(), GOOD, "?", relabelled).await, (1.0, 0), "other labels");
    assert_eq!(evaluate(llm.clone(), SEED, "", words(0..50)).await, (0.0, 50), "another seed");
    assert_eq!(evaluate(llm.temperature(0.5), SEED, "", words(0..50)).await, (0.0, 50), "other settings");
}

#[tokio::test(flavor = "multi_thread")]
async fn processes_share_a_store_and_never_mix() {
    let place = Workplace::new().await;
    let runs = futures::future::join_all((0..4).map(async |seed| {
        place.trainer(&format!("train --json --seed {seed} --out {seed}.toml")).json().await
    }))
    .await;
    assert_eq!(runs.iter().map(|outcome| outcome["run"].clone()).collect::<HashSet<_>>().len(), 4);
    for outcome in runs {
        let stored = place.agentl(&format!("show {} --json", outcome["run"])).json().await;
        assert_eq!(stored["usage"], outcome["usage"]);
    }
    assert_eq!(place.read(".agentl/.gitignore"), "*\n");
}

#[tokio::test]
async fn format_1_of_the_store_opens_whole() {
    let place = Workplace::new().await;
    std::fs::create_dir(place.path(".agentl")).unwrap();
    let db = rusqlite::Connection::open(place.path(".agentl/runs.db")).unwrap();
    db.execute_batch(include_str!("../formats/runs-1.sql")).unwrap();
    let run = place.agentl("show --json").json().await;
    assert_eq!(
        (&run["result"]["trained"], &run["resources"]["shout_prompt"]["prompt"]["text"]),
        (&json!(1.0), &json!(GOOD))
    );
    assert_says(place.agentl("export --format sft").finish().await.stdout, &[GOOD, "WORD"]);
    assert_says(place.read(place.agentl("report").finish().await.stdout.trim()), &["Inconclusive", "<ins>"]);

    db.pragma_update(None, "user_version", 2).unwrap();
    drop(db);
    let before = std::fs::read(place.path(".agentl/runs.db")).unwrap();
    assert_says(place.trainer("train").finish().await.stderr, &["has format 2", "upgrade"]);
    assert_eq!((std::fs::read(place.path(".agentl/runs.db")).unwrap(), place.provider.count()), (before, 0));
}

#[cfg(unix)]
#[tokio::test]
async fn a_full_disk_is_a_clear_error_and_damages_nothing() {
    let place = Workplace::new().await;
    // A limit on file size fails a write as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 1500; exec {} train", env!("CARGO_BIN_EXE_test-trainer"));
    let ran = place.command("sh", "-c").arg(script).finish().await;
    assert_says(ran.stderr, &["the disk may be full", "resume"]);
    assert_eq!(place.trainer("train --resume --json").json().await["verdict"], "improved");
    assert!(repeats(&place.provider.calls()) <= 24);
}

#[lit_agent(rewards(exact("answer"), judge("Is it loud?")))]
async fn judged_shout(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt(), word).await
}

/// A provider that uses as many tokens as it may, refuses every seventh call, and counts what it bills.
async fn greedy_provider() -> (Provider, Arc<AtomicU64>) {
    let billed = Arc::new(AtomicU64::new(0));
    let bill = billed.clone();
    let provider = Provider::start(move |call| {
        if call.number % 7 == 6 {
            return with_status(200, json!({"error": {"code": 500, "message": "again"}}));
        }
        let (read, written) = (
            call.body["messages"].to_string().len() as u64 / 2,
            call.body["max_tokens"].as_u64().unwrap().min(300),
        );
        bill.fetch_add(read + written, SeqCst);
        let text = if call.body["model"] == "critic" {
            tagged(GOOD)
        } else {
            r#"{"reasoning": "", "score": 5}"#.into()
        };
        with_status(
            200,
            json!({"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": read, "completion_tokens": written}}),
        )
    });
    (provider.await, billed)
}

#[tokio::test]
async fn caps_on_tokens_and_money_cover_every_call() {
    let runs = [(20_000, false), (60_000, false), (60_000, true)].map(async |(cap, in_money)| {
        let (provider, billed) = greedy_provider().await;
        let trainer =
            trainer(provider.llm("m").price(1.0, 1.0)).critic(provider.llm("critic").price(1.0, 1.0));
        let trainer = if in_money { trainer.max_cost(cap as f64 / 1e6) } else { trainer.max_tokens(cap) };
        let outcome = trainer.fit(judged_shout::AGENT, three_ways()).await.unwrap();
        assert!((cap / 2..=cap).contains(&billed.load(SeqCst)), "{billed:?} of {cap}");
        assert!(outcome.held_out, "some of the cap is kept for the test: {outcome}");
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_cap_on_money_needs_a_price() {
    let provider = Provider::start(teachable).await;
    assert_says(
        trainer(provider.llm("m")).max_cost(1.0).fit(shout::AGENT, three_ways()).await.unwrap_err(),
        &["Llm::price"],
    );
    assert_eq!(provider.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cap_on_time_leaves_time_for_the_test() {
    let slow = Llm::scripted_async(|request| async move {
        tokio::time::sleep(Duration::from_secs(10)).await;
        Ok(Reply::from(if number_in(request.user()).is_multiple_of(4) {
            "no".into()
        } else {
            obedient(&request)
        }))
    });
    let trainer =
        trainer(slow).critic(good_critic()).concurrency(4).budget(2000).max_time(Duration::from_secs(900));
    let outcome = trainer.fit(shout::AGENT, words(0..200)).await.unwrap();
    assert!(outcome.seconds <= 900.0 && outcome.verdict == Verdict::Improved, "{outcome}");
    assert_says(outcome, &["time limit"]);
}

#[tokio::test]
async fn no_key_reaches_the_store_the_report_or_the_output() {
    let provider = Provider::start(|call| match call.number % 5 {
        3 => fails(400, &format!("bad request with {KEY}")),
        4 => says(&format!("I saw {KEY}")),
        _ => teachable(call),
    });
    let place = Workplace::with(provider.await);
    let url = place.provider.url.replace("http://", &format!("http://me:{KEY}@")) + "?key=" + KEY;
    let ran = place.trainer("train --json").env("OPENAI_BASE_URL", url).finish().await;
    assert!(ran.code == 0 && !ran.stdout.contains(KEY) && !ran.stderr.contains(KEY));
    assert_says(place.read(".agentl/runs/1/report.html"), &["[key]"]);
    assert_eq!(place.command("grep", &format!("-rl {KEY} .")).finish().await.code, 1, "grep finds nothing");
}
