//! Reads tables as people save them: any common separator, a title above the header, blank rows.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord};
use regex::Regex;
use serde_json::Value;

use super::BadLine;
use crate::text::line_at;

const SEPARATORS: [u8; 4] = *b"\t,;|";
/// How many records decide the separator and the header.
const SAMPLE: usize = 50;

/// Cells of text under named columns, held in one buffer so that large files load quickly.
#[derive(Debug, Default)]
pub(super) struct Table {
    /// Each column's position in a record, and its name.
    columns: Vec<(usize, String)>,
    /// Whether the writer put spaces around separators, which are then not part of the cells.
    padded: bool,
    cells: String,
    cell_ends: Vec<usize>,
    lines: Vec<usize>,
}

impl Table {
    pub(super) fn from_text(text: &str) -> Result<Self, BadLine> {
        let separator = SEPARATORS.into_iter().min_by_key(|&separator| Reverse(fit(text, separator)));
        let separator = separator.expect("there are separators");
        let sample: Vec<_> = reader(text, separator).into_records().flatten().take(SAMPLE).collect();
        let (mut table, header_at) = Self::with_header(&sample, |record| line_of(text, record))?;

        let (mut reader, mut record) = (reader(text, separator), StringRecord::new());
        let well_quoted = LazyCell::new(|| well_quoted(separator));
        for _ in 0..=header_at {
            let _ = reader.read_record(&mut record);
        }
        while reader.read_record(&mut record).map_err(|error| BadLine::new(1, error))? {
            let line = line_of(text, &record);
            if record.as_slice().contains('\n') {
                let start = record.position().map_or(0, |position| position.byte() as usize);
                let raw = text[start..reader.position().byte() as usize].trim_matches(['\r', '\n']);
                if !well_quoted.is_match(raw) {
                    return Err(BadLine::new(
                        line,
                        "a quote opens here and never closes; write a quote inside a cell as \"\"",
                    ));
                }
            }
            table.push(line, &record)?;
        }
        Ok(table)
    }

    /// An empty table named by the header among a file's first records, and that header's index.
    pub(super) fn with_header(
        records: &[StringRecord],
        line_of: impl Fn(&StringRecord) -> usize,
    ) -> Result<(Self, usize), BadLine> {
        let sample = &records[..records.len().min(SAMPLE)];
        let usual =
            commonest(sample.iter().map(filled).filter(|&cells| cells > 1)).map_or(1, |(cells, _)| cells);
        // A title fills fewer cells than the rows do. A header may too, by one, above an index column.
        let may_have_index = sample.iter().any(|record| filled(record) > 1 && !is_blank(&record[0]));
        let is_header = |record: &StringRecord| {
            filled(record) + usize::from(may_have_index && is_blank(&record[0])) >= usual
        };
        let Some(header_at) = sample.iter().position(is_header) else {
            return Ok((Self::default(), 0));
        };
        let header = &sample[header_at];
        let mut table =
            Self { padded: header.iter().skip(1).all(|name| name.starts_with(' ')), ..Self::default() };
        table.padded &= header.len() > 1;
        for (position, name) in header.iter().map(column_name).enumerate() {
            if table.columns.iter().any(|(_, earlier)| *earlier == name) {
                return Err(BadLine::new(line_of(header), format!("two columns are both named `{name}`")));
            }
            if !name.is_empty() {
                table.columns.push((position, name));
            }
        }
        Ok((table, header_at))
    }

    pub(super) fn push(&mut self, line: usize, record: &StringRecord) -> Result<(), BadLine> {
        if record.iter().all(is_blank) {
            return Ok(());
        }
        let width = self.columns.last().map_or(0, |(position, _)| position + 1);
        if let Some(extra) = record.iter().skip(width).find(|cell| !is_blank(cell)) {
            let problem = format!(
                "the cell {extra:?} is past the last column; put quotes around a cell that holds the separator"
            );
            return Err(BadLine::new(line, problem));
        }
        let cell = |position: usize| record.get(position).unwrap_or_default();
        if self.columns.len() > 1 && self.columns.iter().all(|(at, name)| spells(cell(*at), name)) {
            return Err(BadLine::new(line, "this row repeats the header; delete it"));
        }
        if record.len() < width {
            let missing = self.columns.iter().find(|(position, _)| *position >= record.len());
            let name = missing.map_or("", |(_, name)| name);
            return Err(BadLine::new(line, format!("the row ends before the column `{name}`")));
        }
        for (position, _) in &self.columns {
            let cell = if self.padded { cell(*position).trim() } else { cell(*position) };
            match cell.contains('\r') {
                true => self.cells.push_str(&cell.replace("\r\n", "\n")),
                false => self.cells.push_str(cell),
            }
            self.cell_ends.push(self.cells.len());
        }
        self.lines.push(line);
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn line(&self, row: usize) -> usize {
        self.lines[row]
    }

    pub(super) fn row(&self, row: usize) -> Value {
        let cells = (row * self.columns.len()..).map(|index| {
            let start = index.checked_sub(1).map_or(0, |before| self.cell_ends[before]);
            &self.cells[start..self.cell_ends[index]]
        });
        self.columns.iter().map(|(_, name)| name.as_str()).zip(cells).collect()
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// How well a separator explains a file: how many records it cuts to one and the same width, and how early they start.
fn fit(text: &str, separator: u8) -> Option<(usize, Reverse<usize>)> {
    let widths: Vec<_> =
        reader(text, separator).into_records().flatten().take(SAMPLE).map(|record| record.len()).collect();
    let (width, records) = commonest(widths.iter().copied().filter(|&width| width > 1))?;
    Some((records, Reverse(widths.iter().position(|&other| other == width)?)))
}

/// The most frequent number, the larger of equals, and how often it occurs.
fn commonest(numbers: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = HashMap::new();
    numbers.for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(number, count)| (count, number))
}

/// The reader's position is the end of the record before, so it lags behind blank lines and CRLF.
fn line_of(text: &str, record: &StringRecord) -> usize {
    record.position().map_or(1, |position| {
        let rest = &text[position.byte() as usize..];
        let skipped = rest.len() - rest.trim_start_matches(['\r', '\n']).len();
        position.line() as usize + line_at(rest, skipped) - 1
    })
}

/// Matches a record whose quotes close where its cells end. Any other would swallow later rows without a word.
fn well_quoted(separator: u8) -> Regex {
    let between = format!(r"\x{separator:02x}");
    let cell = format!(r#"(?:"(?:[^"]|"")*" *|[^"\n{between}][^\n{between}]*)?"#);
    Regex::new(&format!("^{cell}(?:{between}{cell})*$")).expect("a valid pattern")
}

fn is_blank(cell: &str) -> bool {
    cell.trim_start().is_empty()
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !is_blank(cell)).count()
}

/// "Expected Answer" becomes `expected_answer`.
fn column_name(header: &str) -> String {
    header.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

fn spells(cell: &str, name: &str) -> bool {
    cell.len() == name.len()
        && cell.bytes().zip(name.bytes()).all(|(a, b)| a.eq_ignore_ascii_case(&b) || a == b' ')
}
