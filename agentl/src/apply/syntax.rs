//! Writes text as Rust, and reads it back.

use syn::{Expr, ExprLit, Lit};

/// The most `#` that a raw string may have.
const MOST_HASHES: usize = 255;

/// Whether text survives being written out as it is, also through editors that trim lines.
pub(super) fn is_printable(text: &str) -> bool {
    text.chars().all(|c| "\n\"'\\".contains(c) || c.escape_debug().len() == 1) && !text.contains(" \n")
}

/// The most readable literal for this text: plain, raw, or else escaped.
pub(super) fn literal(text: &str) -> String {
    if is_printable(text) && !text.contains(['"', '\\']) {
        return format!("\"{text}\"");
    }
    let hashes = text
        .split('"')
        .skip(1)
        .map(|after| after.len() - after.trim_start_matches('#').len() + 1)
        .max()
        .unwrap_or(0);
    if is_printable(text) && hashes <= MOST_HASHES {
        return format!("r{0}\"{text}\"{0}", "#".repeat(hashes));
    }
    format!("{text:?}")
}

/// A string literal's text, as the compiler reads it.
pub(super) fn string(expression: &Expr) -> Option<String> {
    let Expr::Lit(ExprLit { lit: Lit::Str(literal), .. }) = expression else { return None };
    let is_raw = literal.token().to_string().starts_with('r');
    Some(if is_raw { literal.value().replace("\r\n", "\n") } else { literal.value() })
}
