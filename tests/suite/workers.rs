//! Rollouts on workers.

use std::collections::HashSet;
use std::time::Duration;

use agentl::{Client, Llm, Reply, Server};
use futures::StreamExt;
use serde_json::json;

use crate::server::stores;
use crate::support::program::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn workers_give_the_same_traces_and_the_same_training_as_this_process() {
    let server = Server::options().port(0).no_store().start().await.unwrap();
    let (local, client) =
        (trainer(Llm::scripted(obedient)).critic(good_critic()), Client::new(&server.url()).unwrap());
    let remote = trainer(Llm::scripted(|_| -> Reply { panic!("rollouts run on the workers") }))
        .critic(good_critic())
        .workers(&client);
    let compare = async {
        let (here, there) = (
            local.fit(shout::AGENT, three_ways()).await.unwrap(),
            remote.fit(shout::AGENT, three_ways()).await.unwrap(),
        );
        assert_eq!(
            (here.resources, here.trained, here.rollouts, here.usage),
            (there.resources, there.trained, there.rollouts, there.usage)
        );
        let transcript = async |trainer: &agentl::Trainer| {
            trainer
                .evaluate(shout::AGENT, words(0..1))
                .await
                .unwrap()
                .rollouts()
                .next()
                .unwrap()
                .unwrap()
                .to_string()
        };
        assert_eq!(transcript(&local).await, transcript(&remote).await);
    };
    tokio::select! { () = compare => {}, stopped = local.work(shout::AGENT, &client, 4) => panic!("{stopped:?}") }
}

#[tokio::test(flavor = "multi_thread")]
async fn heartbeats_keep_a_slow_task() {
    let server = Server::options()
        .port(0)
        .no_store()
        .lease(Duration::from_millis(800))
        .max_attempts(1)
        .start()
        .await
        .unwrap();
    let worker = trainer(Llm::scripted_async(async |_| {
        tokio::time::sleep(Duration::from_millis(2500)).await;
        Ok("A!".into())
    }));
    let id = server.queue_task("shout", json!({"word": "a", "answer": "A!"})).await.unwrap();
    tokio::select! {
        rollout = server.poll_completed_rollout(&id, Duration::from_secs(60)) => assert_eq!(rollout.unwrap().unwrap().final_reward, Some(1.0)),
        stopped = worker.work(shout::AGENT, &server, 1) => panic!("{stopped:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_program_trains_on_its_own_workers_and_resumes_for_nothing() {
    let (place, port) = (Workplace::new().await, free_port());
    let _worker =
        place.trainer(&format!("worker --backend http://127.0.0.1:{port} --n-workers 4")).spawn().unwrap();
    let outcome = place.trainer(&format!("train --serve 127.0.0.1:{port} --json")).json().await;
    assert_eq!(
        (&outcome["verdict"], &outcome["usage"]["calls"]),
        (&json!("improved"), &json!(place.provider.count()))
    );
    let again = place.trainer(&format!("train --serve 127.0.0.1:{port} --json --resume")).json().await;
    assert_eq!(
        (&again["resources"], &outcome["usage"]["calls"]),
        (&outcome["resources"], &json!(place.provider.count()))
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute, and restarts the database that other tests use"]
async fn killing_workers_the_server_and_the_database_loses_no_task() {
    const TASKS: usize = 10_000;
    let place = Workplace::new().await;
    for store in stores(&place.folder) {
        let url = format!("http://127.0.0.1:{}", free_port());
        let start_server = || {
            place
                .agentl(&format!("server start --store {store} --port {}", url.rsplit(':').next().unwrap()))
                .spawn()
                .unwrap()
        };
        let start_worker = || {
            place
                .trainer(&format!("worker --backend {url} --n-workers 4"))
                .env_remove("MODEL")
                .spawn()
                .unwrap()
        };
        let (mut server, mut workers, client) =
            (start_server(), [(); 4].map(|()| start_worker()), Client::new(&url).unwrap());

        let client = &client;
        let one_task = |n: usize| async move {
            let id = client
                .queue_task("shout", json!({"word": format!("word{n}"), "expected": format!("WORD{n}!")}))
                .await
                .unwrap();
            client
                .poll_completed_rollout(&id, Duration::from_secs(120))
                .await
                .unwrap()
                .expect("no task is lost")
        };
        let (mut rollouts, mut outputs) =
            (futures::stream::iter(0..TASKS).map(one_task).buffer_unordered(200), HashSet::new());
        while let Some(rollout) = rollouts.next().await {
            assert!(rollout.final_reward == Some(1.0) && outputs.insert(rollout.output.clone()), "{rollout}");
            match (outputs.len(), std::env::var("AGENTL_TEST_POSTGRES_RESTART")) {
                (done @ (1000 | 2000 | 5000 | 8000), _) => workers[done / 1000 % 4] = start_worker(),
                (3000 | 7000, _) => {
                    server.kill().await.unwrap();
                    server = start_server();
                }
                (6000, Ok(restart)) if store.starts_with("postgres") => {
                    assert_eq!(place.command("sh", "-c").arg(restart).finish().await.code, 0)
                }
                _ => {}
            }
        }
        assert_eq!(outputs.len(), TASKS);
    }
}
