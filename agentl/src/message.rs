//! What is said to a model and what it says back.

use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

/// Who wrote a [`Message`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The instructions.
    #[serde(alias = "developer")]
    System,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// A tool, with its result.
    Tool,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// One turn of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who wrote it.
    pub role: Role,
    /// Its text, which may be empty beside tool calls.
    pub content: String,
    /// The tools that the model asks to run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool's result answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
}

impl Message {
    /// A turn with text only.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), tool_calls: Vec::new(), tool_call_id: None }
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Ties the call to its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which should be a JSON object.
    pub arguments: String,
}

impl ToolCall {
    /// The arguments as JSON, or as a string if they are not JSON.
    pub(crate) fn parsed_arguments(&self) -> serde_json::Value {
        self.arguments.parse().unwrap_or_else(|_| self.arguments.as_str().into())
    }
}

/// What model calls used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Requests sent, retries included.
    pub calls: u64,
    /// Tokens read.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
    /// Money, as the provider reports it or from [`Llm::price`](crate::Llm::price); 0 with neither.
    pub cost: f64,
}

impl Usage {
    /// Tokens read and written.
    pub fn tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cost += other.cost;
    }
}

impl SubAssign for Usage {
    fn sub_assign(&mut self, other: Self) {
        self.calls -= other.calls;
        self.input_tokens -= other.input_tokens;
        self.output_tokens -= other.output_tokens;
        self.cost -= other.cost;
    }
}

/// A model's answer to one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The text, without any reasoning.
    pub text: String,
    /// The tools that it asks to run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Whether a token limit cut it off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// What it used.
    pub usage: Usage,
    /// How long the model took, without queueing and retries.
    pub seconds: f64,
    /// The provider's whole response, for a client of the proxy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) raw: Option<serde_json::Value>,
}

impl Reply {
    /// A scripted reply that calls a tool.
    pub fn tool(name: &str, arguments: serde_json::Value) -> Self {
        Self::from("").and_tool(name, arguments)
    }

    /// Adds a tool call, to run in parallel with the others.
    pub fn and_tool(mut self, name: &str, arguments: serde_json::Value) -> Self {
        let id = format!("call_{}", self.tool_calls.len());
        self.tool_calls.push(ToolCall { id, name: name.into(), arguments: arguments.to_string() });
        self
    }

    pub(crate) fn to_message(&self) -> Message {
        Message { tool_calls: self.tool_calls.clone(), ..Message::new(Role::Assistant, &self.text) }
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self {
            text,
            tool_calls: Vec::new(),
            truncated: false,
            usage: Usage::default(),
            seconds: 0.0,
            raw: None,
        }
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
