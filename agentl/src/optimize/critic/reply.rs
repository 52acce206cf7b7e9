//! Finds the revised prompt in a critic's reply, and nothing else.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::message::Reply;

/// A revision may be this long, or three times the current prompt if that is more.
const LONGEST_REVISION: usize = 12_000;
const OUR_TAGS: [&str; 8] = [
    "<prompt>",
    "</prompt>",
    "<current_prompt>",
    "</current_prompt>",
    "<case>",
    "</case>",
    "<think>",
    "</think>",
];

/// The revised prompt, and the critic's remarks around it.
pub(super) fn revision(reply: &Reply, current: &str) -> Result<(String, String), String> {
    let text = reply.text.trim();
    if reply.truncated {
        return Err("the critic's reply was cut off at its token limit".into());
    }
    if text.is_empty() {
        return Err("the critic's reply was empty".into());
    }
    let found = tagged(text).or_else(|| fenced(text, current)).or_else(|| bare(text));
    let (inner, outer) = found.ok_or("the critic's reply did not mark a prompt")?;
    let mut revision = text[inner].trim();
    // A model may use the tags and a fence.
    if !current.starts_with("```")
        && let Some((inner, _)) = fenced(revision, current).filter(|(_, outer)| outer.len() == revision.len())
    {
        revision = revision[inner].trim();
    }
    if revision.is_empty() || OUR_TAGS.iter().any(|tag| revision.contains(tag) && !current.contains(tag)) {
        return Err("the critic's reply was empty or echoed the request".into());
    }
    if revision.len() > LONGEST_REVISION.max(3 * current.len()) {
        return Err("the critic's prompt was far too long".into());
    }
    Ok((revision.into(), format!("{}{}", &text[..outer.start], &text[outer.end..]).trim().into()))
}

/// The prompt's place in a reply, without and with what marks it.
type Found = (Range<usize>, Range<usize>);

/// The last pair of tags, which may hold pairs of its own.
fn tagged(text: &str) -> Option<Found> {
    const CLOSE: &str = "</prompt>";
    let (close, mut depth) = (text.rfind(CLOSE)?, 0);
    for (at, tail) in text[..close].rmatch_indices("prompt>") {
        if text[..at].ends_with("</") {
            depth += 1;
        } else if text[..at].ends_with('<') {
            if depth == 0 {
                return Some((at + tail.len()..close, at - 1..close + CLOSE.len()));
            }
            depth -= 1;
        }
    }
    None
}

/// The last fenced block of plain text, with any blocks inside it.
fn fenced(text: &str, current: &str) -> Option<Found> {
    static FENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?mR)^(`{3,}) *([\w+-]*) *$").expect("a valid pattern"));
    let fences: Vec<_> =
        FENCE.captures_iter(text).map(|fence| (fence.get_match().range(), fence.extract::<2>().1)).collect();
    let is_plain =
        |language: &str| matches!(language, "" | "text" | "txt" | "plaintext" | "markdown" | "md" | "prompt");
    let block = |open: &Range<usize>, close: &Range<usize>| (open.end..close.start, open.start..close.end);
    if text.contains("<prompt>") && !current.contains("<prompt>") || fences.len() % 2 == 1 {
        return None;
    }
    // Bare fences do not show how they nest. They do if the reply is one block, or the prompt has blocks of its own.
    if let [(first, [_, language]), .., (last, _)] = &fences[..]
        && (current.contains("```") || first.start == 0 && last.end == text.len())
    {
        let is_whole = fences.len() > 2 || !current.contains("```") || first.start == 0;
        return (is_plain(language) && is_whole).then(|| block(first, last));
    }
    let (mut open, mut last) = (Vec::<(&Range<usize>, &str, &str)>::new(), None);
    for (place, [ticks, language]) in &fences {
        match open.pop_if(|(_, opening, _)| language.is_empty() && ticks.len() >= opening.len()) {
            Some((start, _, language)) if open.is_empty() && is_plain(language) => {
                last = Some(block(start, place))
            }
            Some(_) => {}
            None => open.push((place, ticks, language)),
        }
    }
    last.filter(|_| open.is_empty())
}

/// An unmarked reply passes only if it is one paragraph that does not talk about itself.
fn bare(text: &str) -> Option<Found> {
    static REMARK: LazyLock<Regex> = LazyLock::new(|| {
        let words = "sure|certainly|okay|here|sorry|prompt|instructions?|revised|rewritten|improved|version";
        Regex::new(&format!(r"(?i)\n\s*\n|:\s*\n|```|^I\b|\b({words})\b")).expect("a valid pattern")
    });
    (!REMARK.is_match(text)).then_some((0..text.len(), 0..text.len()))
}
