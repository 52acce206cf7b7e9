//! Rows to train and evaluate on.

pub(crate) mod decode;
mod json;
#[cfg(feature = "train")]
pub(crate) mod split;
mod table;
#[cfg(feature = "xlsx")]
mod workbook;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use self::table::Table;
use crate::error::{Error, Result};
use crate::files::read_file;

/// The largest file that [`Dataset::open`] reads, in bytes.
const MAX_FILE_SIZE: u64 = 2 << 30;

/// Rows of examples. Each row holds an agent's input and what its rewards expect, side by side.
///
/// ```
/// # use serde_json::json;
/// let data = agentl::Dataset::new([
///     json!({"text": "I was charged twice", "queue": "billing"}),
///     json!({"text": "The app crashes", "queue": "bugs"}),
/// ])?;
/// assert_eq!(data.len(), 2);
/// # Ok::<(), agentl::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Dataset {
    /// The file or service that the rows came from.
    source: Option<Arc<str>>,
    rows: Arc<Rows>,
}

#[derive(Debug)]
enum Rows {
    /// Each value with its line in the file.
    Values(Vec<(usize, Value)>),
    Table(Table),
}

impl Dataset {
    /// Reads a `.jsonl`, `.json`, `.csv` or `.tsv` file, or, with the `xlsx` feature, a workbook.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        if path.metadata().map_err(Error::file(path))?.len() > MAX_FILE_SIZE {
            return Err(Error::data(name, "the file is over the limit of 2 GiB; use a sample of it"));
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let rows = match extension.as_str() {
            "jsonl" | "ndjson" | "json" => json::read(&read_file(path)?).map(Rows::Values),
            "csv" | "tsv" | "txt" => Table::from_text(&read_file(path)?).map(Rows::Table),
            #[cfg(feature = "xlsx")]
            "xlsx" => workbook::read(path).map(Rows::Table),
            #[cfg(not(feature = "xlsx"))]
            "xlsx" => return Err(Error::data(name, "reading a workbook needs agentl's `xlsx` feature")),
            _ => {
                return Err(Error::data(
                    name,
                    "expected a file that ends in .jsonl, .json, .csv, .tsv or .xlsx",
                ));
            }
        };
        let rows = rows.map_err(|bad| Error::data(format!("{name}:{}", bad.line), bad.problem))?;
        let data = Self { source: Some(name.as_str().into()), rows: rows.into() };
        if data.is_empty() {
            return Err(Error::data(name, "the file has no rows"));
        }
        Ok(data)
    }

    /// Takes rows from anything that serialises, such as structs or `serde_json::json!` objects.
    pub fn new(rows: impl IntoIterator<Item = impl Serialize>) -> Result<Self> {
        let rows = (1..).zip(rows).map(|(number, row)| {
            let row =
                serde_json::to_value(row).map_err(|error| Error::data(format!("row {number}"), error))?;
            Ok((number, row))
        });
        Ok(Self { source: None, rows: Rows::Values(rows.collect::<Result<_>>()?).into() })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match &*self.rows {
            Rows::Values(values) => values.len(),
            Rows::Table(table) => table.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows, as training sees them.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Value> + '_ {
        (0..self.len()).map(|index| self.row(index))
    }

    pub(crate) fn row(&self, index: usize) -> Value {
        match &*self.rows {
            Rows::Values(values) => values[index].1.clone(),
            Rows::Table(table) => table.row(index),
        }
    }

    /// Names the source in messages.
    pub(crate) fn named(self, source: &str) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    pub(crate) fn write_json_lines(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        let mut line = Vec::new();
        self.rows().try_for_each(|row| {
            line.clear();
            serde_json::to_writer(&mut line, &row)?;
            line.push(b'\n');
            out.write_all(&line)
        })
    }

    /// Where a row is, for a message.
    pub(crate) fn place(&self, index: usize) -> String {
        let line = match &*self.rows {
            Rows::Values(values) => values[index].0,
            Rows::Table(table) => table.line(index),
        };
        self.source.as_ref().map_or_else(|| format!("row {line}"), |source| format!("{source}:{line}"))
    }
}

/// Why a file cannot be read, and where.
struct BadLine {
    line: usize,
    problem: String,
}

impl BadLine {
    fn new(line: usize, problem: impl fmt::Display) -> Self {
        Self { line, problem: problem.to_string() }
    }
}
