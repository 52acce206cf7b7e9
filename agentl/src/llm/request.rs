//! What a back end is asked.

use serde::Serialize;
use serde_json::Value;

use crate::message::{Message, Role};

/// One request to a model, as a [scripted](crate::Llm::scripted) model sees it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Request {
    /// The model's name.
    pub model: String,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// The JSON Schema that the reply should follow.
    pub schema: Option<Value>,
    /// The temperature, if one was set.
    pub temperature: Option<f64>,
    /// The limit on the reply's tokens, if one was set.
    pub max_tokens: Option<u32>,
    /// Whether it asks for the one message's embedding, as a JSON array, in place of a chat reply.
    pub embedding: bool,
    /// The body that a client of the proxy sent, whose other settings go to the provider as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) raw: Option<Value>,
}

/// What a model is told about a tool.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl Request {
    /// The system prompt, or nothing.
    pub fn system(&self) -> &str {
        self.messages
            .first()
            .filter(|message| message.role == Role::System)
            .map_or("", |message| &message.content)
    }

    /// The latest message from the user.
    pub fn user(&self) -> &str {
        self.messages
            .iter()
            .rfind(|message| message.role == Role::User)
            .map_or("", |message| &message.content)
    }

    /// The tool's result that the conversation ends with, if it ends with one.
    pub fn tool_result(&self) -> Option<&str> {
        self.messages
            .last()
            .filter(|message| message.role == Role::Tool)
            .map(|message| message.content.as_str())
    }

    /// The size of the request. A token is at least a byte, so no tokeniser counts more.
    pub(crate) fn bytes(&self) -> u64 {
        serde_json::to_vec(self).map_or(0, |json| json.len() as u64)
    }

    /// A guess at the tokens read, for a back end that does not count them.
    pub(crate) fn likely_tokens(&self) -> u64 {
        self.messages.iter().map(|message| likely_tokens(&message.content)).sum()
    }
}

pub(crate) fn likely_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
