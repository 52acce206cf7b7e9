//! The placeholder syntax. One `const` parser serves the compile-time check and rendering.

use std::collections::BTreeSet;

/// What a `{` begins.
enum Brace<'a> {
    /// `{name}`
    Placeholder(&'a str),
    /// `{{name}}`, which stands for the text `{name}` held here.
    Escaped(&'a str),
    /// Anything else, such as JSON.
    Text,
}

impl Brace<'_> {
    const fn len(&self) -> usize {
        match self {
            Self::Placeholder(inner) | Self::Escaped(inner) => inner.len() + 2,
            Self::Text => 1,
        }
    }
}

/// Reads the start of `text`, which is a `{`.
const fn brace(text: &str) -> Brace<'_> {
    let bytes = text.as_bytes();
    let start = if bytes.len() > 1 && bytes[1] == b'{' { 2 } else { 1 };
    let mut end = start;
    while end < bytes.len() && (bytes[end].is_ascii_alphanumeric() || bytes[end] == b'_') {
        end += 1;
    }
    if end == start || end + start > bytes.len() || bytes[start].is_ascii_digit() || bytes[end] != b'}' {
        Brace::Text
    } else if start == 1 {
        Brace::Placeholder(text.split_at(end).0.split_at(1).1)
    } else if bytes[end + 1] == b'}' {
        Brace::Escaped(text.split_at(end + 1).0.split_at(1).1)
    } else {
        Brace::Text
    }
}

/// The first placeholder's name, and the text after it.
const fn next_placeholder(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at] != b'{' {
            at += 1;
            continue;
        }
        let found = brace(text.split_at(at).1);
        at += found.len();
        if let Brace::Placeholder(name) = found {
            return Some((name, text.split_at(at).1));
        }
    }
    None
}

/// The names of a template's placeholders.
pub(crate) fn placeholders(mut text: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    while let Some((name, rest)) = next_placeholder(text) {
        names.insert(name);
        text = rest;
    }
    names
}

/// Fills in a template in one pass, so that a value stays text. A placeholder with no value stays as it is.
pub(crate) fn render<'v>(mut text: &str, value: impl Fn(&str) -> Option<&'v str>, out: &mut String) {
    while let Some(at) = memchr::memchr(b'{', text.as_bytes()) {
        let (before, from_brace) = text.split_at(at);
        let found = brace(from_brace);
        let (written, rest) = from_brace.split_at(found.len());
        out.push_str(before);
        out.push_str(match found {
            Brace::Placeholder(name) => value(name).unwrap_or(written),
            Brace::Escaped(literal) => literal,
            Brace::Text => written,
        });
        text = rest;
    }
    out.push_str(text);
}

/// A template as literal texts, each with the placeholder that follows it. The last has none.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = (String, Option<&str>)> {
    let mut unread = Some(text);
    std::iter::from_fn(move || {
        let text = unread?;
        let name;
        (name, unread) = next_placeholder(text).unzip();
        let end =
            name.zip(unread).map_or(text.len(), |(name, rest)| text.len() - rest.len() - name.len() - 2);
        let mut literal = String::new();
        render(&text[..end], |_| None, &mut literal);
        Some((literal, name))
    })
}

/// The same template in the syntax of Python's `str.format`, which doubles every literal brace.
pub(crate) fn to_f_string(text: &str) -> String {
    let piece = |(literal, name): (String, Option<&str>)| {
        literal.replace('{', "{{").replace('}', "}}")
            + &name.map(|name| format!("{{{name}}}")).unwrap_or_default()
    };
    pieces(text).map(piece).collect()
}

/// Whether a template has the placeholder `{name}`.
pub const fn has_placeholder(mut text: &str, name: &str) -> bool {
    while let Some((found, rest)) = next_placeholder(text) {
        if equal(found, name) {
            return true;
        }
        text = rest;
    }
    false
}

/// A compile-time message for the first placeholder that is not a parameter.
pub const fn unknown_placeholder(mut text: &str, parameters: &[&str]) -> Option<Complaint> {
    while let Some((name, rest)) = next_placeholder(text) {
        let mut index = 0;
        while index < parameters.len() && !equal(parameters[index], name) {
            index += 1;
        }
        if index == parameters.len() {
            return Some(Complaint::join(&[
                "the placeholder `{",
                name,
                "}` is not a parameter: fix its spelling, add a parameter `",
                name,
                ": &str`, or write `{{",
                name,
                "}}` to keep the braces as text",
            ]));
        }
        text = rest;
    }
    None
}

const fn equal(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b)
        && *x == *y
    {
        (a, b) = (a_rest, b_rest);
    }
    a.is_empty() && b.is_empty()
}

/// ASCII text put together in a `const`, where `format!` is not available.
pub struct Complaint {
    bytes: [u8; 512],
    len: usize,
}

impl Complaint {
    const fn join(mut parts: &[&str]) -> Self {
        let mut joined = Self { bytes: [0; 512], len: 0 };
        while let [part, rest @ ..] = parts
            && joined.len + part.len() <= joined.bytes.len()
        {
            let room = joined.bytes.split_at_mut(joined.len).1.split_at_mut(part.len()).0;
            room.copy_from_slice(part.as_bytes());
            joined.len += part.len();
            parts = rest;
        }
        joined
    }

    /// The message.
    pub const fn as_str(&self) -> &str {
        match std::str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => "a placeholder is not a parameter",
        }
    }
}
