//! The server's routes and guards, and the queue's contract on each store.

use std::collections::HashSet;
use std::time::Duration;

use agentl::{Client, Resources, Server, ServerOptions};
use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::support::*;

/// An empty store of each kind. PostgreSQL joins in where `AGENTL_TEST_POSTGRES` holds its URL.
pub fn stores(folder: &tempfile::TempDir) -> Vec<String> {
    let sqlite = folder.path().join("store").to_string_lossy().into_owned();
    let postgres =
        std::env::var("AGENTL_TEST_POSTGRES").ok().filter(|_| cfg!(feature = "postgres")).map(|url| {
            let name = format!(
                "test_{}",
                folder.path().file_name().unwrap().to_string_lossy().replace('.', "").to_lowercase()
            );
            assert!(
                std::process::Command::new("psql")
                    .args([&url, "-qc", &format!("CREATE DATABASE {name}")])
                    .status()
                    .unwrap()
                    .success()
            );
            format!("{}/{name}", url.rsplit_once('/').unwrap().0)
        });
    std::iter::once(sqlite).chain(postgres).collect()
}

async fn on_each_store(test: impl AsyncFn(ServerOptions)) {
    let folder = tempfile::tempdir().unwrap();
    for store in stores(&folder) {
        test(Server::options().port(0).store(&store)).await;
    }
}

struct Http(reqwest::Client, String);

impl Http {
    fn to(server: &Server) -> Self {
        Self(reqwest::Client::builder().tls_certs_only([]).build().unwrap(), server.url())
    }

    async fn get(&self, path: &str) -> Value {
        self.0.get(format!("{}{path}", self.1)).send().await.unwrap().json().await.unwrap()
    }

    async fn post(&self, path: &str, body: Value) -> StatusCode {
        self.0.post(format!("{}{path}", self.1)).body(body.to_string()).send().await.unwrap().status()
    }

    async fn claim(&self, query: &str) -> Value {
        self.get(&format!("/task?{query}")).await["task"].take()
    }
}

async fn reward_of(server: &Client, id: &str) -> Option<f64> {
    server.poll_completed_rollout(id, Duration::from_secs(30)).await.unwrap().unwrap().final_reward
}

#[tokio::test]
async fn a_task_is_pinned_to_its_resources_and_its_agent_and_outlives_the_server() {
    on_each_store(async |options| {
        let server = options.clone().start().await.unwrap();
        let old = Resources::new().with_prompt("p", r#"{"a": {x}} and {{y}}"#).with_value("n", 3);
        let pinned = server.update_resources(&old).await.unwrap();
        let id = server.queue_task("a b&c", json!({"q": "\u{0}"})).await.unwrap();
        server.update_resources(&Resources::new().with_prompt("p", "new")).await.unwrap();
        server.shutdown().await;

        let server = options.start().await.unwrap();
        let (http, client) = (Http::to(&server), Client::new(&server.url()).unwrap());
        assert_eq!((http.claim("agent=other&wait=0").await, http.claim("wait=0").await), (Value::Null, Value::Null));
        assert_eq!(http.claim("agent=a+b%26c").await["resources_id"], pinned);
        let resources = http.get(&format!("/resources/{pinned}")).await;
        assert_eq!(resources["resources"], json!({"p": {"resource_type": "prompt_template", "template": r#"{{"a": {x}}} and {{y}}"#, "engine": "f-string"}}));
        assert_eq!(http.get("/resources/latest").await["prompts"]["p"], "new");

        assert!(client.poll_completed_rollout(&id, Duration::ZERO).await.unwrap().is_none());
        http.post("/rollout", json!({"rollout_id": id, "final_reward": 2})).await;
        let rollout = client.poll_completed_rollout(&id, Duration::ZERO).await.unwrap().unwrap();
        assert_eq!((rollout.final_reward, rollout.resources, rollout.task), (Some(2.0), old, json!({"q": "\u{0}"})));
    })
    .await;
}

#[tokio::test]
async fn a_result_counts_at_most_once() {
    on_each_store(async |options| {
        let server = options.lease(Duration::from_millis(400)).long_lease(Duration::from_millis(100)).start().await.unwrap();
        let (http, id) = (Http::to(&server), server.queue_task("default", 1).await.unwrap());
        let result = |attempt: Value, reward: f64| json!({"rollout_id": id, "attempt": attempt, "final_reward": reward});
        assert_eq!(http.post("/rollout", result(Value::Null, 0.0)).await, 409, "nobody has claimed it");
        assert_eq!(http.claim("agent=default").await["num_claims"], 1);
        assert_eq!(http.claim("agent=default&wait=30").await["num_claims"], 2, "the first lease ends");
        assert_eq!([http.post("/heartbeat", result(json!(1), 0.0)).await, http.post("/rollout", result(json!(1), 0.1)).await], [409, 409]);
        assert_eq!([http.post("/rollout", result(json!(2), 0.2)).await, http.post("/rollout", result(json!(2), 0.3)).await], [200, 200]);
        assert_eq!(reward_of(&server, &id).await, Some(0.2));
        assert_eq!(http.post("/rollout", json!({"rollout_id": "unknown"})).await, 404);

        // Workers that send no attempt are not fenced: the first result wins.
        let id = server.queue_task("default", 2).await.unwrap();
        assert_eq!([http.claim("wait=30").await["rollout_id"].take(), http.claim("wait=30").await["rollout_id"].take()], [&*id, &*id]);
        for reward in [0.4, 0.5] {
            http.post("/rollout", json!({"rollout_id": id, "final_reward": reward})).await;
        }
        assert_eq!(reward_of(&server, &id).await, Some(0.4));
    })
    .await;
}

#[tokio::test]
async fn a_task_that_kills_every_worker_fails_in_the_end() {
    on_each_store(async |options| {
        let server = options.lease(Duration::from_millis(50)).max_attempts(2).start().await.unwrap();
        let (http, id) = (Http::to(&server), server.queue_task("a", 1).await.unwrap());
        assert!(http.claim("agent=a").await.is_object() && http.claim("agent=a&wait=30").await.is_object());
        let rollout = server.poll_completed_rollout(&id, Duration::from_secs(30)).await.unwrap().unwrap();
        assert_says(rollout.error.unwrap(), &["handed out 2 times"]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_servers_on_one_store_hand_out_each_task_once() {
    on_each_store(async |options| {
        let (one, two) = tokio::join!(options.clone().start(), options.start());
        let servers = [one.unwrap(), two.unwrap()];
        for number in 0..100 {
            servers[number % 2].queue_task("a", number).await.unwrap();
        }
        let https = servers.each_ref().map(Http::to);
        let claims =
            futures::future::join_all((0..120).map(|number| https[number % 2].claim("agent=a&wait=0.5")))
                .await;
        let inputs: Vec<_> = claims.iter().filter_map(|task| task["input"].as_u64()).collect();
        assert_eq!((inputs.len(), inputs.iter().collect::<HashSet<_>>().len()), (100, 100));
    })
    .await;
}

#[tokio::test]
async fn tasks_are_claimed_and_reported_in_batches() {
    on_each_store(async |options| {
        let server = options.start().await.unwrap();
        let http = Http::to(&server);
        let ids =
            futures::future::try_join_all((0..3).map(|number| server.queue_task("a", number))).await.unwrap();
        assert_eq!(http.get("/tasks?agent=a&most=2").await.as_array().unwrap().len(), 2);
        let result =
            |task: usize, reward: f64| json!({"rollout_id": ids[task], "attempt": 1, "final_reward": reward});
        let results =
            json!([result(0, 0.1), result(0, 0.2), result(1, 0.3), result(2, 0.4), {"rollout_id": "?"}]);
        let answer = http.0.post(server.url() + "/rollouts").json(&results).send().await.unwrap();
        let stored =
            answer.json::<Vec<String>>().await.unwrap().into_iter().map(|message| message == "stored");
        assert!(stored.eq([true, false, true, false, false]));
        assert_eq!(
            [reward_of(&server, &ids[0]).await, reward_of(&server, &ids[1]).await],
            [Some(0.1), Some(0.3)]
        );
    })
    .await;
}

#[tokio::test]
async fn a_workers_triplets_and_spans_become_its_trace() {
    let server = Server::options().port(0).no_store().start().await.unwrap();
    let http = Http::to(&server);
    let turn = |role: &str, content: &str| json!({"raw_content": [{"role": role, "content": content}]});
    let span = json!({"attributes": {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "hi", "gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "yo"}});
    for mut result in [
        json!({"triplets": [{"prompt": turn("user", "hi"), "response": turn("assistant", "yo"), "reward": 0.2}], "trace": null}),
        json!({"triplets": [{"prompt": {"token_ids": []}, "response": {"token_ids": []}, "reward": 0.2}], "trace": [span]}),
    ] {
        let id = server.queue_task("default", 1).await.unwrap();
        [result["rollout_id"], result["final_reward"]] =
            [http.claim("").await["rollout_id"].take(), json!(1.0)];
        http.post("/rollout", result).await;
        let rollout = server.poll_completed_rollout(&id, Duration::ZERO).await.unwrap().unwrap();
        assert_says(rollout, &["user: hi\nmodel: yo\nstep reward: 0.2\n", "final reward: 1"]);
    }
}

#[tokio::test]
async fn a_web_page_can_neither_claim_nor_read() {
    let server = Server::options().port(0).no_store().start().await.unwrap();
    let http = Http::to(&server);
    server.queue_task("default", 1).await.unwrap();
    let status = async |path: &str, name: &str, value: &str| {
        http.0.get(server.url() + path).header(name, value).send().await.unwrap().status()
    };
    for (name, value) in [
        ("origin", "https://a.example"),
        ("sec-fetch-site", "cross-site"),
        ("user-agent", "Mozilla/5.0"),
        ("host", "a.example"),
    ] {
        assert_eq!(status("/task", name, value).await, 403, "{name}");
    }
    assert_eq!(
        [
            status("/runs", "host", "127.0.0.1.a.example").await,
            status("/runs", "user-agent", "Mozilla/5.0").await
        ],
        [403, 200]
    );
    assert_eq!(http.claim("").await["num_claims"], 1);
    let metrics = http.0.get(server.url() + "/metrics").send().await.unwrap().text().await.unwrap();
    assert_says(metrics, &["agentl_tasks_running 1\n", "# TYPE agentl_claims_total counter"]);
}

#[tokio::test]
async fn a_token_comes_in_a_header_or_in_the_url() {
    let server = Server::options().port(0).no_store().token("open-sesame").start().await.unwrap();
    let queue = async |credentials: &str| {
        Client::new(&server.url().replace("//", &format!("//{credentials}")))
            .unwrap()
            .queue_task("a", 1)
            .await
    };
    assert!(queue("agentl:open-sesame@").await.is_ok() && queue("open-sesame@").await.is_ok());
    let error = queue("agentl:guess@").await.unwrap_err().to_string();
    assert!(error.contains("401") && !error.contains("guess"), "{error}");
    let http = Http::to(&server);
    assert_eq!(
        http.0.get(server.url() + "/metrics").bearer_auth("open-sesame").send().await.unwrap().status(),
        200
    );
    assert_eq!(http.0.get(server.url() + "/runs").send().await.unwrap().status(), 401);
    assert_eq!(http.get("/health").await["status"], "ok");
}

#[tokio::test]
async fn off_loopback_a_token_is_made() {
    let server = Server::options().host("0.0.0.0").port(0).no_store().start().await.unwrap();
    let error = Client::new(&server.url().replace("0.0.0.0", "127.0.0.1"))
        .unwrap()
        .queue_task("a", 1)
        .await
        .unwrap_err();
    assert_says(error, &["401"]);
}

#[tokio::test]
async fn bad_requests_and_a_taken_port_are_refused() {
    let server = Server::options().port(0).no_store().start().await.unwrap();
    let http = Http::to(&server);
    assert_eq!(http.post("/tasks", json!({"input": 1, "resources_id": "none"})).await, 404);
    assert_eq!(http.post("/tasks", json!({"sample": 1})).await, 422);
    assert_eq!(http.post("/resources", json!({"system": "text"})).await, 422);
    let port = server.url().rsplit(':').next().unwrap().parse().unwrap();
    assert_says(Server::options().port(port).no_store().start().await.unwrap_err(), &["cannot listen"]);
}

#[tokio::test]
async fn pythons_nan_is_unscored_and_trailing_bytes_are_refused() {
    let server = Server::options().port(0).no_store().start().await.unwrap();
    let (http, id) = (Http::to(&server), server.queue_task("default", 1).await.unwrap());
    http.claim("").await;
    let body = format!(r#"{{"rollout_id": "{id}", "final_reward": NaN}}"#);
    let post =
        async |body: String| http.0.post(server.url() + "/rollout").body(body).send().await.unwrap().status();
    assert_eq!([post(body.repeat(2)).await, post(body).await], [422, 200]);
    assert_eq!(reward_of(&server, &id).await, None);
}
