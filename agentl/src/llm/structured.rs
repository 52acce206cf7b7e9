//! Replies that are values of a Rust type.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value, json};

use crate::tool::schema_for;

/// How many `{` in a reply are tried as the start of its JSON.
const MOST_STARTS: usize = 16;

/// The schema of a reply, and how to read one.
pub(super) struct Shape {
    pub(super) schema: Value,
    /// Providers want an object at the top, so any other type travels as `{"value": ..}`.
    wrapped: bool,
}

impl Shape {
    pub(super) fn of<T: JsonSchema>() -> Self {
        let mut schema = schema_for::<T>();
        let wrapped = schema["type"] != "object";
        if wrapped {
            let definitions = schema.as_object_mut().and_then(|schema| schema.remove("$defs"));
            schema = json!({"type": "object", "properties": {"value": schema}, "required": ["value"]});
            if let Some(definitions) = definitions {
                schema["$defs"] = definitions;
            }
        }
        Self { schema, wrapped }
    }

    /// Reads the JSON in a reply, which may stand in a fenced block or between sentences.
    pub(super) fn read<T: DeserializeOwned>(&self, reply: &str) -> Result<T, String> {
        let starts = std::iter::once(0).chain(reply.match_indices('{').map(|(at, _)| at)).take(MOST_STARTS);
        let attempts =
            starts.filter_map(|at| Deserializer::from_str(&reply[at..]).into_iter::<Value>().next());
        // An object inside one that was cut off is not the answer.
        let mut values =
            attempts.take_while(|read| !read.as_ref().is_err_and(|error| error.is_eof())).flatten();
        let whole = reply.parse::<Value>().ok();
        let mut value =
            whole.or_else(|| values.find(Value::is_object)).ok_or("it holds no whole JSON object")?;
        if let Some(inner) = value.get_mut("value").filter(|_| self.wrapped) {
            value = inner.take();
        }
        serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
    }
}
