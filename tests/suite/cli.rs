//! The command line of a training program, and the `agentl` binary.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::support::program::*;
use crate::support::provider::*;
use crate::support::*;

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[tokio::test]
async fn train_then_eval_dev_and_browse() {
    let place = Workplace::new().await;
    assert_eq!(place.trainer("eval --min-score 0.5").finish().await.code, 3);
    let ran = place.trainer("train --preset small --seed 5").finish().await;
    assert_says(
        ran.stderr,
        &[
            "At most 100 rollouts",
            "roughly",
            "With 25 test rows",
            "Improved: 0.000 → 1.000 on 25 held-out rows",
        ],
    );
    assert_says(ran.stdout, &["report.html", "Saved prompts.toml", "agentl::load"]);

    let before = place.provider.calls();
    let result = place.trainer("eval --min-score 0.5 --json").json().await;
    assert_eq!(
        (&result["seed"]["score"], &result["score"], &result["gain"]),
        (&json!(0.0), &json!(1.0), &json!(1.0))
    );
    let tested: Vec<_> = before.iter().rev().take(50).map(Call::user).collect();
    assert!(
        place.provider.calls()[before.len()..].iter().all(|call| tested.contains(&call.user())),
        "the same held-out rows"
    );

    assert_eq!(place.trainer("dev --row 3 --prompts prompts.toml --json").json().await["output"], "WORD2!");
    assert_says(place.agentl("list").finish().await.stdout, &["Evaluated", "Improved", "0.000 → 1.000"]);
    assert_says(place.agentl("show").finish().await.stdout, &["Run 2 of `shout`", GOOD]);
    let compared = place.agentl("compare 3 2 --json").json().await;
    assert_eq!(
        (&compared["shared"]["rows"], &compared["shared"]["gain"], &compared["differ"]),
        (&json!(25), &json!(1.0), &json!(["shout_prompt"]))
    );

    place.agentl("delete 2 --json").json().await;
    assert!(!place.path(".agentl/runs/2").exists());
    let gone = place.agentl("show 2 --json").finish().await;
    assert_eq!(gone.code, 1);
    assert_says(&lines(&gone.stdout)[0]["error"], &["there is no run 2"]);
    assert_eq!(place.trainer("train --budget lots").finish().await.code, 2);
}

#[tokio::test]
async fn smoke_takes_a_handful_of_calls_and_finds_what_is_broken() {
    let place = Workplace::new().await;
    let smoke = place.trainer("smoke --json").json().await;
    let results: Vec<_> =
        smoke["checks"].as_array().unwrap().iter().map(|check| check["result"].as_str().unwrap()).collect();
    assert_eq!((results, place.provider.count()), (vec!["ok", "ok", "warning", "ok", "ok"], 7));

    place.write("bad.csv", "text,expected\na,b\n");
    let ran = place.trainer("smoke").env("DATA", "bad.csv").finish().await;
    assert_eq!(ran.code, 3);
    assert_says(ran.stdout, &["failed", "bad.csv:2", "`word`"]);

    let place = Workplace::with(
        Provider::start(
            |call| if call.body["model"] == "critic" { fails(404, "no critic") } else { says("no") },
        )
        .await,
    );
    assert_says(place.trainer("smoke").finish().await.stdout, &["failed   critic", "no critic"]);
}

#[tokio::test]
async fn settings_come_from_dot_env_and_no_other_key_is_sent() {
    let place = Workplace::new().await;
    place.write(
        ".env",
        &format!("# settings\r\nMODEL=from-file\r\nexport OPENAI_BASE_URL=\"{}/\"\r\n", place.provider.url),
    );
    let mut command = place.trainer("dev --json");
    command.env_remove("MODEL").env_remove("OPENAI_BASE_URL").env_remove("OPENAI_API_KEY");
    command.env("OPENAI_ADMIN_KEY", KEY).env("OPENROUTER_API_KEY", KEY).json().await;
    let call = &place.provider.calls()[0];
    assert_eq!((&call.body["model"], call.headers.get("authorization")), (&json!("from-file"), None));

    place.write(".env", &format!("OPENAI_API_KEY {KEY}"));
    let ran = command.finish().await;
    assert!(ran.stderr.contains(".env") && !ran.stderr.contains(KEY), "{}", ran.stderr);

    place.write(
        ".env",
        &format!(
            "MODEL=deployed\nAZURE_OPENAI_ENDPOINT={}\nAZURE_OPENAI_API_KEY=azure-key",
            place.provider.url.trim_end_matches("/v1")
        ),
    );
    command.json().await;
    assert_eq!(place.provider.calls()[1].headers["api-key"], "azure-key");
}

#[tokio::test]
async fn exports_leave_out_held_out_rows_and_formulas() {
    let provider = Provider::start(|call| {
        if call.system() == SEED && call.body["messages"][2].is_null() {
            says("=cmd()")
        } else {
            teachable(call)
        }
    });
    let place = Workplace::with(provider.await);
    let outcome = place.trainer("train --json").json().await;
    let export =
        async |format: &str| place.trainer(&format!("export --format {format}")).finish().await.stdout;
    let searched = outcome["rollouts"].as_u64().unwrap() as usize - 60;
    assert_eq!(
        (lines(&export("messages").await).len(), lines(&export("triplets").await).len()),
        (searched, searched)
    );

    let is_right = |turn: &Value| turn["content"].as_str().unwrap().starts_with("WORD");
    let tuning = lines(&export("sft").await);
    assert!(
        !tuning.is_empty()
            && tuning.iter().all(|record| is_right(record["messages"].as_array().unwrap().last().unwrap()))
    );
    let pairs = lines(&export("preference").await);
    assert!(
        !pairs.is_empty()
            && pairs.iter().all(|pair| is_right(&pair["chosen"][0]) && !is_right(&pair["rejected"][0]))
    );
    let table = export("csv").await;
    assert!(
        table.lines().count() == searched + 61 && table.contains(",'=cmd()") && !table.contains(",=cmd()")
    );
}

#[tokio::test]
async fn data_prints_the_rows_as_training_sees_them() {
    let place = Workplace::new().await;
    place.write("rows.csv", "Title\nThe Word;Answer\na;007\n");
    assert_eq!(
        place.agentl("data rows.csv").finish().await.stdout,
        "{\"the_word\":\"a\",\"answer\":\"007\"}\n"
    );
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn any_program_trains_through_the_proxy() {
    let place = Workplace::new().await;
    place.write("seed.toml", &format!("format = 1\n[prompts.system]\ntext = '{SEED}'"));
    place.write("rows.jsonl", &words(0..40).rows().map(|row| format!("{row}\n")).collect::<String>());
    place.write(
        "agent.sh",
        r#"read -r input
field() { echo "$input" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
test "$OPENAI_API_KEY" = agentl || exit 1
body='{"model":"'$MODEL'","messages":[{"role":"system","content":"'$(field system)'"},{"role":"user","content":"'$(field word)'"}]}'
echo chatter
curl -s "$OPENAI_BASE_URL/chat/completions" -d "$body" | grep -c "$(field answer)" || true"#,
    );
    let train = "train --prompts seed.toml --data rows.jsonl --critic critic --budget 100 --json --";
    let outcome = place.agentl(&format!("{train} sh agent.sh")).json().await;
    assert_eq!(
        (&outcome["verdict"], &outcome["usage"]["calls"]),
        (&json!("improved"), &json!(place.provider.count()))
    );
    assert_says(place.read("trained.toml"), &[GOOD]);
    assert!(
        place
            .provider
            .calls()
            .iter()
            .any(|call| call.body["model"] == "critic" && call.user().contains("model: no"))
    );

    assert_says(
        place.agentl(&format!("{train} ./missing")).finish().await.stderr,
        &["cannot run `./missing`"],
    );
    assert_says(
        place.agentl(&format!("{train} echo hello")).finish().await.stderr,
        &["last line must be a number", "hello"],
    );
}

#[tokio::test]
async fn a_program_acts_for_reinforcement_learning() {
    let controller =
        Provider::start(|call| if call.uri == "/events" { ().into_response() } else { says("WORD1!") }).await;
    let place = Workplace::new().await;
    let mut command = place.trainer("rl --field word=WORD --field expected=LABEL --model policy --json");
    command.envs([
        ("WORD", "word1"),
        ("LABEL", "WORD1!"),
        ("AGL_KEY", "agl-key"),
        ("AGL_OPENAI_BASE_URL", &controller.url),
    ]);
    command.env("AGL_EVENT_URL", controller.url.replace("/v1", "/events")).json().await;
    let calls = controller.calls();
    assert_eq!(
        (&calls[0].body["model"], &calls[1].body),
        (&json!("policy"), &json!({"event_type": "reward", "data": {"value": 1.0}}))
    );
    assert!(
        calls.iter().all(|call| call.headers["authorization"] == "Bearer agl-key")
            && place.provider.count() == 0
    );
}

#[tokio::test]
async fn later_runs_destroy_nothing_and_eval_never_scores_search_rows() {
    let place = Workplace::new().await;
    let table = |rows: std::ops::Range<usize>| {
        rows.fold("word,expected\n".to_owned(), |table, n| table + &format!("word{n},WORD{n}!\n"))
    };
    place.write("rows.csv", &table(0..100));
    place.trainer("train --json").env("DATA", "rows.csv").json().await;
    let trained = place.provider.calls();
    let searched: Vec<_> = trained[..trained.len() - 60].iter().map(Call::user).collect();

    place.write("rows.csv", &table(0..115));
    let result = place.trainer("eval --json").env("DATA", "rows.csv").json().await;
    assert!(result["seed"]["rows"].as_u64() >= Some(25));
    assert!(place.provider.calls()[trained.len()..].iter().all(|call| !searched.contains(&call.user())));

    place.write("rows.csv", &table(200..300).replace('!', "?"));
    let other = place.trainer("train --json --resume").env("DATA", "rows.csv").json().await;
    assert_eq!(
        (&other["verdict"], &place.agentl("show 1 --json").json().await["result"]["verdict"]),
        (&json!("no_gain"), &json!("improved"))
    );
    assert_says(place.read("prompts.toml"), &[GOOD]);
}

#[tokio::test]
async fn a_url_in_the_stores_variable_is_neither_shown_nor_made_a_folder() {
    let (place, variable) =
        (Workplace::new().await, [("AGENTL_STORE", "postgres://user:hunter2@127.0.0.1:1/db")]);
    assert!(!place.agentl("list").envs(variable).finish().await.stderr.contains("hunter2"));
    place.trainer("train --json").envs(variable).json().await;
    assert!(place.path(".agentl/runs.db").exists() && !place.path("postgres:").exists());
}

#[tokio::test]
async fn a_crash_never_beats_a_negative_reward() {
    let refuses_capitals =
        |call: &Call| if call.system().contains("CAPITALS") { fails(400, "no") } else { says("no") };
    let place = Workplace::with(Provider::start(refuses_capitals).await);
    place.write("prompts.toml", &format!("format = 1\n[prompts.shout_prompt]\ntext = '{GOOD}'"));
    let ran = place.trainer("eval --min-score -0.1 --json").env("WRONG", "-0.5").finish().await;
    let result = &lines(&ran.stdout)[0];
    assert_eq!((ran.code, &result["score"], &result["gain"]), (3, &json!(-0.5), &json!(0.0)));
}

#[tokio::test]
async fn only_commands_that_run_the_agent_need_a_model() {
    let place = Workplace::new().await;
    place.trainer("train --json").json().await;
    let without_endpoint = |command| {
        let mut command = place.trainer(command);
        command.env_remove("OPENAI_BASE_URL").env_remove("OPENAI_API_KEY");
        command
    };
    assert_eq!(without_endpoint("report --json").json().await["run"], 1);
    assert_says(without_endpoint("smoke").finish().await.stderr, &["no endpoint is set up"]);
}

#[tokio::test]
async fn running_out_of_credit_can_be_resumed() {
    let provider =
        Provider::start(|call| if call.number == 60 { fails(402, "no credit") } else { teachable(call) });
    let place = Workplace::with(provider.await);
    let ran = place.trainer("train").finish().await;
    assert_eq!(ran.code, 4);
    assert_says(ran.stderr, &["no credit", "--resume"]);
}
