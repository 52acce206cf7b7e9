//! Functions that a model can call.

use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::BoxError;
use crate::llm::{Llm, ToolSpec};
use crate::message::Message;
use crate::resource::Resource;
use crate::resource::slot::{Slot, SlotKind};
use crate::scope::Scope;
use crate::text::{listed, plain};

/// A function that a model can call, for [`Chat::tools`](crate::Chat::tools).
///
/// [`#[tool]`](macro@crate::tool) gives a function one as `name::TOOL`.
#[derive(Clone)]
pub struct Tool(Origin);

#[derive(Clone)]
enum Origin {
    Declared(fn() -> &'static Definition),
    Made(Arc<Definition>),
}

type Body = dyn Fn(Invocation) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync;

/// Everything about a tool.
pub struct Definition {
    pub(crate) slot: Arc<Slot>,
    parameters: Value,
    /// Whether the tool is another agent, whose answer ends the caller's turn.
    pub(crate) handoff: bool,
    pub(crate) body: Box<Body>,
}

/// What a tool is called with.
pub struct Invocation {
    pub(crate) arguments: Map<String, Value>,
    /// The caller's model.
    pub llm: Llm,
    /// The conversation so far, without its system prompt and examples.
    pub history: Arc<[Message]>,
}

/// Why a tool gave no result.
pub enum ToolError {
    /// The model's mistake, which it can put right.
    BadArguments(String),
    /// The tool's own error.
    Failed(BoxError),
}

impl Tool {
    /// A tool made at run time, which can hold state. Its description is trainable under its name.
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Query { key: String }
    ///
    /// let prefix = String::from("value of ");
    /// let tool = agentl::Tool::new("look_up", "Looks up a key.", move |query: Query| {
    ///     std::future::ready(Ok::<_, std::io::Error>(format!("{prefix}{}", query.key)))
    /// });
    /// ```
    pub fn new<A, T, E, F>(
        name: &str,
        description: &str,
        run: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        E: Into<BoxError>,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let body = move |invocation: Invocation| -> BoxFuture<'static, _> {
            let running = serde_path_to_error::deserialize(Value::Object(invocation.arguments)).map(&run);
            Box::pin(async move {
                let running = running.map_err(|error| ToolError::BadArguments(error.to_string()))?;
                tool_result(running.await)
            })
        };
        let slot = Slot::new(name, SlotKind::Tool, Resource::Prompt(description.into())).into();
        Self(Origin::Made(
            Definition { slot, parameters: schema_for::<A>(), handoff: false, body: Box::new(body) }.into(),
        ))
    }

    #[doc(hidden)]
    pub const fn declared(definition: fn() -> &'static Definition) -> Self {
        Self(Origin::Declared(definition))
    }

    pub(crate) fn definition(&self) -> &Definition {
        match &self.0 {
            Origin::Declared(definition) => definition(),
            Origin::Made(definition) => definition,
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.definition().slot.name()
    }

    /// What the model is told about the tool, with the description that this scope gives it.
    pub(crate) fn spec(&self, scope: &Scope) -> ToolSpec {
        let Definition { slot, parameters, .. } = self.definition();
        let description = scope.read(slot, |value| value.as_prompt().map(|template| template.text.clone()));
        ToolSpec {
            name: slot.name.clone(),
            description: description.unwrap_or_default(),
            parameters: parameters.clone(),
        }
    }
}

impl std::fmt::Debug for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tool").field(&self.name()).finish()
    }
}

/// A type that a model can give a tool.
#[diagnostic::on_unimplemented(
    message = "a model cannot fill in a parameter of type `{Self}`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to `{Self}`"
)]
pub trait Argument: Sized {
    /// Its schema.
    fn schema(generator: &mut SchemaGenerator) -> Value;
    /// Reads it.
    fn read(value: Value) -> Result<Self, String>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument for T {
    fn schema(generator: &mut SchemaGenerator) -> Value {
        generator.subschema_for::<T>().to_value()
    }

    fn read(value: Value) -> Result<Self, String> {
        serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
    }
}

/// One parameter of a `#[tool]`.
pub struct Parameter<T> {
    name: &'static str,
    schema: fn(&mut SchemaGenerator) -> Value,
    read: fn(Value) -> Result<T, String>,
}

impl<T> Parameter<T> {
    /// The one place that asks anything of `T`, so that an unfit type gives one error.
    pub fn new(name: &'static str) -> Self
    where
        T: Argument,
    {
        Self { name, schema: T::schema, read: T::read }
    }

    /// Takes its value out of a call.
    pub fn take(&self, invocation: &mut Invocation) -> Result<T, ToolError> {
        let (name, given) = (self.name, invocation.arguments.remove(self.name));
        let missing = given.is_none();
        (self.read)(given.unwrap_or_default()).map_err(|problem| {
            ToolError::BadArguments(if missing {
                format!("`{name}` is missing")
            } else {
                format!("`{name}`: {problem}")
            })
        })
    }
}

/// Builds the schema of a `#[tool]`'s parameters.
pub struct Signature {
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
}

impl Default for Signature {
    fn default() -> Self {
        Self { generator: generator(), properties: Map::new(), required: Vec::new() }
    }
}

impl Signature {
    /// Adds a parameter, with its doc comment.
    pub fn with<T>(mut self, parameter: &Parameter<T>, description: &str) -> Self {
        let mut schema = (parameter.schema)(&mut self.generator);
        if let (Some(schema), false) = (schema.as_object_mut(), description.is_empty()) {
            schema.insert("description".into(), description.into());
        }
        if (parameter.read)(Value::Null).is_err() {
            self.required.push(parameter.name);
        }
        self.properties.insert(parameter.name.into(), schema);
        self
    }

    /// Completes the tool.
    pub fn define(
        mut self,
        slot: &Arc<Slot>,
        handoff: bool,
        body: impl Fn(Invocation) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync + 'static,
    ) -> Definition {
        let mut parameters =
            json!({"type": "object", "properties": self.properties, "required": self.required});
        let recursive_types = self.generator.take_definitions(true);
        if !recursive_types.is_empty() {
            parameters["$defs"] = recursive_types.into();
        }
        Definition { slot: slot.clone(), parameters, handoff, body: Box::new(body) }
    }
}

impl Invocation {
    /// Refuses arguments that are left over, since a misspelt optional one would otherwise pass unnoticed.
    pub fn finish(&self) -> Result<(), ToolError> {
        match self.arguments.is_empty() {
            true => Ok(()),
            false => Err(ToolError::BadArguments(format!(
                "there is no parameter {}",
                listed(self.arguments.keys())
            ))),
        }
    }
}

/// A tool's result, as text for the model.
pub fn tool_result(result: Result<impl Serialize, impl Into<BoxError>>) -> Result<String, ToolError> {
    let value = result.map_err(|error| ToolError::Failed(error.into()))?;
    let value = serde_json::to_value(value).map_err(|error| ToolError::Failed(error.into()))?;
    Ok(plain(&value).into_owned())
}

/// Not every provider follows references, so definitions are written in place.
fn generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator()
}

pub(crate) fn schema_for<T: JsonSchema>() -> Value {
    generator().into_root_schema_for::<T>().to_value()
}
