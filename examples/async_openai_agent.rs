//! An agent written on plain async-openai becomes trainable: add the attributes, and point its client at the proxy.

mod common;

use agentl::reward::exact;
use agentl::{Dataset, Llm, Outcome, Prompt, Trainer, lit_agent, optimizable_prompt};
use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::{
    ChatCompletionRequestSystemMessage, ChatCompletionRequestUserMessage, CreateChatCompletionRequestArgs,
};

#[optimizable_prompt]
fn instructions() -> Prompt {
    "Extract the destination from the travel request."
}

#[lit_agent(rewards(exact("destination")))]
async fn find_destination(request: &str, llm: &Llm) -> anyhow::Result<String> {
    let proxy = llm.proxy().await?;
    // A plain HTTP client is enough for loopback, and spares loading certificates for every task.
    let http = reqwest::Client::builder().tls_certs_only([]).build()?;
    let client =
        Client::build(http, OpenAIConfig::new().with_api_base(proxy.base_url()).with_api_key("unused"));

    let system = ChatCompletionRequestSystemMessage::from(instructions().to_string());
    let user = ChatCompletionRequestUserMessage::from(request);
    let request = CreateChatCompletionRequestArgs::default()
        .model(llm.name())
        .messages([system.into(), user.into()])
        .build()?;
    let mut response = client.chat().create(request).await?;
    Ok(response.choices.pop().and_then(|choice| choice.message.content).unwrap_or_default())
}

async fn train(trainer: Trainer) -> agentl::Result<Outcome> {
    let data = Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/trips.csv"))?;
    trainer.budget(200).fit(find_destination::AGENT, data).await
}

#[tokio::main]
async fn main() -> agentl::Result<()> {
    train(Trainer::new(common::model_or(common::travel_clerk())?)).await.map(drop)
}

#[tokio::test]
async fn its_calls_are_recorded_and_its_prompt_trains() {
    let outcome = train(Trainer::new(common::travel_clerk()).no_store().quiet()).await.unwrap();
    assert_eq!(
        (outcome.verdict, outcome.usage.calls as usize),
        (agentl::Verdict::Improved, outcome.rollouts + outcome.critic_calls)
    );
}
