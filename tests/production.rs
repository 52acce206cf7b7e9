//! Loaded prompts are global to a process, so this test has one to itself.

use std::time::Duration;

use agentl::{Llm, Prompt, lit_agent, optimizable_prompt, tunable};

#[optimizable_prompt]
fn greeting(name: &str) -> Prompt {
    "Greet {name}."
}

#[tunable(range = 1..=5)]
fn times() -> usize {
    1
}

#[lit_agent(rewards(agentl::reward::exact("answer")))]
async fn greet(name: &str, llm: &Llm) -> agentl::Result<String> {
    Ok(llm.ask(greeting(name), "").await?.repeat(times()))
}

fn file(text: &str) -> String {
    format!("format = 1\n[prompts.greeting]\ntext = '{text}'\n[values.times]\nvalue = 2")
}

#[tokio::test]
async fn the_same_function_serves_loaded_embedded_and_reloaded_prompts() {
    let (llm, folder) = (Llm::scripted(|request| request.system().to_owned()), tempfile::tempdir().unwrap());
    assert_eq!(greet("Ada", &llm).await.unwrap(), "Greet Ada.");

    let made_earlier = greeting("Bo");
    agentl::load_str(&file("Hi {name}!")).unwrap();
    assert_eq!(String::from(made_earlier), "Hi Bo!");
    assert_eq!(greet("Ada", &llm).await.unwrap(), "Hi Ada!Hi Ada!");
    let task = serde_json::json!({"name": "Ada", "answer": "Hi Ada!Hi Ada!"});
    assert_eq!(agentl::Trainer::new(llm).dev(greet::AGENT, task).await.unwrap().final_reward, Some(1.0));

    let (path, (errors, reported)) = (folder.path().join("prompts.toml"), std::sync::mpsc::channel());
    std::fs::write(&path, file("Yo {name}")).unwrap();
    let _watch = agentl::watch(&path, move |error| errors.send(error.to_string()).unwrap()).unwrap();
    assert_eq!(greeting("Ada").to_string(), "Yo Ada");

    std::fs::write(&path, file("Yo {nmae}")).unwrap();
    assert!(reported.iter().any(|error| error.contains("{nmae}")));
    assert_eq!(greeting("Ada").to_string(), "Yo Ada");

    std::fs::write(&path, file("Hey {name}")).unwrap();
    let reloaded = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        greeting("Ada").to_string() == "Hey Ada"
    });
    assert!(reloaded);
}
