//! Conversations, and the loop that runs a model's tool calls.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::time::Instant;
use tracing::Instrument;

use super::structured::Shape;
use super::{Llm, Request};
use crate::error::{Error, ModelError, ModelErrorKind, Result, panic_message, with_causes};
use crate::message::{Message, Reply, Role, ToolCall};
use crate::prompt::Prompt;
use crate::scope::Scope;
use crate::span;
use crate::text::listed;
use crate::tool::{Invocation, Tool, ToolError};
use crate::trace::{Action, ModelCall, ToolRun};

const DEFAULT_MAX_STEPS: usize = 10;
/// How deep tools and handoffs may nest. Two agents can hand a conversation back and forth for ever.
const MAX_DEPTH: usize = 16;

/// A conversation with a model, from [`Llm::chat`].
///
/// ```
/// use agentl::{Llm, Reply, tool};
///
/// /// Gives the temperature in a city.
/// #[tool]
/// fn temperature(city: &str) -> String { format!("12 °C in {city}") }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> agentl::Result<()> {
/// # let llm = Llm::scripted(|request| match request.tool_result() {
/// #     Some(result) => result.into(),
/// #     None => Reply::tool("temperature", serde_json::json!({"city": "Oslo"})),
/// # });
/// let mut chat = llm.chat("You report the weather.").tools([temperature::TOOL]);
/// assert_eq!(chat.send("How warm is Oslo?").await?, "12 °C in Oslo");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Chat {
    llm: Llm,
    system: Prompt,
    tools: Vec<Tool>,
    max_steps: usize,
    /// The rendered system prompt and examples, once the first message has been sent.
    preamble: Option<Vec<Message>>,
    messages: Vec<Message>,
    /// The step of the latest call in the trace, and how many messages that call covers.
    traced: Option<(usize, usize)>,
}

/// How a tool call ended.
enum Ran {
    /// With a result or an error for the model to read.
    Result(String),
    /// With another agent's answer to the user.
    HandedOff(Result<String>),
}

impl Chat {
    pub(super) fn new(llm: Llm, system: Prompt) -> Self {
        let (tools, messages) = Default::default();
        Self { llm, system, tools, max_steps: DEFAULT_MAX_STEPS, preamble: None, messages, traced: None }
    }

    /// Offers the model tools. Their results, errors and bad arguments go back to it until it answers.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Limits the model calls for one message. The default is 10.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Starts from earlier turns, such as those that a handoff passes on.
    pub fn history(self, messages: &[Message]) -> Self {
        Self { messages: messages.to_vec(), traced: None, ..self }
    }

    /// The conversation so far, without the system prompt and its examples.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Sends a user's message and returns the answer. After an error the conversation is as it was before.
    pub async fn send(&mut self, user: impl Into<Prompt>) -> Result<String> {
        self.turn(Some(user.into()), None).await
    }

    /// Answers the conversation as it stands, with no new message.
    pub async fn reply(&mut self) -> Result<String> {
        self.turn(None, None).await
    }

    /// Like [`send`](Self::send), for a typed answer. The model gets one more try if its first does not fit.
    pub async fn send_as<T: DeserializeOwned + JsonSchema>(&mut self, user: impl Into<Prompt>) -> Result<T> {
        let shape = Shape::of::<T>();
        let problem = match shape.read(&self.turn(Some(user.into()), Some(&shape.schema)).await?) {
            Ok(value) => return Ok(value),
            Err(problem) => problem,
        };
        let correction = format!(
            "That reply cannot be used: {problem}. Reply with only JSON for this schema: {}",
            shape.schema
        );
        let reply = self.turn(Some(correction.into()), Some(&shape.schema)).await?;
        shape
            .read(&reply)
            .map_err(|problem| rejected(format!("the model's reply does not fit the type: {problem}")))
    }

    async fn turn(&mut self, user: Option<Prompt>, schema: Option<&Value>) -> Result<String> {
        let (length, traced) = (self.messages.len(), self.traced);
        let answer = self.answer(user, schema).await;
        if answer.is_err() {
            self.messages.truncate(length);
            self.traced = traced;
        }
        answer
    }

    async fn answer(&mut self, user: Option<Prompt>, schema: Option<&Value>) -> Result<String> {
        let scope = self.llm.scope();
        let mut example_slot = self.add_user_turn(user, &scope).filter(|_| self.tools.is_empty());
        let mut request = Request {
            tools: self.tools.iter().map(|tool| tool.spec(&scope)).collect(),
            schema: schema.cloned(),
            ..self.llm.request(self.preamble.clone().unwrap_or_default())
        };
        let preamble = request.messages.len();
        for _ in 0..self.max_steps {
            request.messages.extend_from_slice(&self.messages[request.messages.len() - preamble..]);
            let reply = self.llm.call(&request, &scope).await;
            self.trace(&scope, &request, &reply, example_slot.take());
            let reply = reply?;
            self.messages.push(reply.to_message());
            if reply.tool_calls.is_empty() {
                return Ok(reply.text);
            }
            if let Some(answer) = self.run_tools(&reply.tool_calls, &scope).await {
                self.messages.push(Message::new(Role::Assistant, answer.as_deref().unwrap_or_default()));
                return answer;
            }
        }
        Err(rejected(format!(
            "the model was still calling tools after {} steps (`max_steps`)",
            self.max_steps
        )))
    }

    /// Returns the prompt whose examples stand directly before this turn, if there is one.
    fn add_user_turn(&mut self, user: Option<Prompt>, scope: &Scope) -> Option<String> {
        let opens = self.messages.is_empty();
        let (text, user_examples) = user.as_ref().map(|user| user.render(scope)).unzip();
        self.messages.extend(text.map(|text| Message::new(Role::User, text)));
        self.preamble.get_or_insert_with(|| {
            let (system, examples) = self.system.render(scope);
            let system = (!system.is_empty()).then(|| Message::new(Role::System, system));
            system.into_iter().chain(examples).chain(user_examples.into_iter().flatten()).collect()
        });
        self.system.name().or(user.as_ref()?.name()).filter(|_| opens).map(String::from)
    }

    fn trace(
        &mut self,
        scope: &Scope,
        request: &Request,
        reply: &Result<Reply, ModelError>,
        prompt: Option<String>,
    ) {
        let (continues, covered) = self.traced.unzip();
        let trainable = continues.is_none() && self.system.name().or(prompt.as_deref()).is_some();
        let step = scope.record(|| {
            Action::Model(ModelCall {
                model: request.model.clone(),
                continues,
                sent: request.messages[covered.unwrap_or(0)..].to_vec(),
                preamble: self.preamble.as_ref().filter(|_| trainable).map_or(0, Vec::len),
                prompt,
                reply: reply.clone(),
            })
        });
        self.traced = step.map(|step| (step, request.messages.len() + 1));
    }

    /// Runs ordinary tools together, then the first handoff. Returns the other agent's answer, if there is one.
    async fn run_tools(&mut self, calls: &[ToolCall], scope: &Scope) -> Option<Result<String>> {
        let history: Arc<[Message]> = self.messages[..self.messages.len() - 1].into();
        let is_handoff = |call: &&ToolCall| self.tool(call).is_some_and(|tool| tool.definition().handoff);
        let (handoffs, ordinary): (Vec<_>, Vec<_>) = calls.iter().partition(is_handoff);
        let results = join_all(ordinary.iter().map(|call| self.run_tool(call, &history, scope))).await;
        let mut results: Vec<_> = ordinary.into_iter().zip(results).collect();
        for call in handoffs {
            let ran = match results.iter().any(|(_, ran)| matches!(ran, Ran::HandedOff(_))) {
                true => Ran::Result("Error: the conversation was already handed to another agent".into()),
                false => self.run_tool(call, &history, scope).await,
            };
            results.push((call, ran));
        }
        let mut answer = None;
        for (call, ran) in results {
            let text = match ran {
                Ran::Result(text) => text,
                Ran::HandedOff(result) => {
                    answer = Some(result);
                    format!("Handed over to {}.", call.name)
                }
            };
            self.messages
                .push(Message { tool_call_id: Some(call.id.clone()), ..Message::new(Role::Tool, text) });
        }
        answer
    }

    fn tool(&self, call: &ToolCall) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name() == call.name)
    }

    async fn run_tool(&self, call: &ToolCall, history: &Arc<[Message]>, scope: &Scope) -> Ran {
        let (span, start) = (span::tool(&call.name, &call.id, &call.arguments), Instant::now());
        let handoff = self.tool(call).is_some_and(|tool| tool.definition().handoff);
        let running = AssertUnwindSafe(scope.clone().run(self.invoke(call, history, scope))).catch_unwind();
        let result = running.instrument(span.clone()).await;
        let result = match result.unwrap_or_else(|panic| Err(ToolError::Failed(panic_message(panic).into())))
        {
            Ok(answer) if handoff => return Ran::HandedOff(Ok(answer)),
            Err(ToolError::Failed(error)) if handoff => {
                let error =
                    error.downcast().map_or_else(|other| rejected(with_causes(&*other)), |ours| *ours);
                return Ran::HandedOff(Err(error));
            }
            Ok(text) => Ok(text),
            Err(ToolError::Failed(error)) => Err(with_causes(&*error)),
            Err(ToolError::BadArguments(problem)) => Err(problem),
        };
        span::end_tool(&span, &result);
        scope.record(|| {
            let arguments = call.parsed_arguments();
            let seconds = start.elapsed().as_secs_f64();
            Action::Tool(ToolRun { name: call.name.clone(), arguments, result: result.clone(), seconds })
        });
        Ran::Result(result.unwrap_or_else(|problem| format!("Error: {problem}")))
    }

    async fn invoke(
        &self,
        call: &ToolCall,
        history: &Arc<[Message]>,
        scope: &Scope,
    ) -> Result<String, ToolError> {
        let tool = self.tool(call).ok_or_else(|| {
            let known = listed(self.tools.iter().map(Tool::name));
            ToolError::BadArguments(format!("there is no tool `{}`; the tools are {known}", call.name))
        })?;
        if self.llm.depth >= MAX_DEPTH {
            return Err(ToolError::Failed(
                format!("tools and handoffs are nested over {MAX_DEPTH} deep").into(),
            ));
        }
        let arguments = match call.arguments.trim() {
            "" | "null" => Map::new(),
            json => serde_json::from_str(json).map_err(|error| {
                ToolError::BadArguments(format!("the arguments are not a JSON object: {error}"))
            })?,
        };
        let llm = Llm { depth: self.llm.depth + 1, ..self.llm.in_scope(scope.clone()) };
        (tool.definition().body)(Invocation { arguments, llm, history: history.clone() }).await
    }
}

fn rejected(message: String) -> Error {
    ModelError::new(ModelErrorKind::Rejected, message).into()
}
