//! Reads JSON Lines, and JSON arrays of rows.

use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::BadLine;
use crate::text::clip;

/// The objects in a file, each with the line that it starts on.
pub(super) fn read(text: &str) -> Result<Vec<(usize, Value)>, BadLine> {
    let invalid = |error: serde_json::Error| BadLine::new(error.line(), format!("not valid JSON: {error}"));
    let raw_rows: Vec<&RawValue> = if text.trim_start().starts_with('[') {
        serde_json::from_str(text)
    } else {
        Deserializer::from_str(text).into_iter().collect()
    }
    .map_err(invalid)?;

    let (mut line, mut counted_to) = (1, 0);
    let number_row = |raw: &RawValue| {
        let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted_to..start].matches('\n').count();
        counted_to = start;
        match serde_json::from_str(raw.get()) {
            Ok(row @ Value::Object(_)) => Ok((line, row)),
            Ok(_) => Err(BadLine::new(line, format!("a row must be an object, not {}", clip(raw.get(), 60)))),
            Err(error) => Err(BadLine::new(line, format!("not valid JSON: {error} of this row"))),
        }
    };
    raw_rows.into_iter().map(number_row).collect()
}
