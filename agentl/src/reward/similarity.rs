//! Rewards that compare the output with an expected answer.

use std::collections::HashMap;
use std::sync::LazyLock;

use rapidfuzz::distance::{lcs_seq, levenshtein};
use regex::Regex;

use super::metric::Scored;
use super::{Metric, Score};
use crate::text::clip;

/// The longest text for the metrics whose time grows with the product of two lengths.
const MAX_ALIGNED: usize = 50_000;

/// 1 if the output is the field's text, ignoring letter case and surrounding space.
pub fn exact(field: &str) -> Metric {
    compare("exact", field, |output, expected| {
        let (output, wanted) = (output.trim().to_lowercase(), expected.trim().to_lowercase());
        Ok(Some(Score::new(output == wanted).unless_full(|| match has_term(&output, &wanted) {
            true => format!("The reply holds the answer, but must be only {}.", quoted(expected)),
            false => format!("The reply must be exactly {}.", quoted(expected)),
        })))
    })
}

/// 1 if the output holds the field's text as whole words, ignoring letter case.
pub fn contains(field: &str) -> Metric {
    compare("contains", field, |output, expected| {
        let found = has_term(&output.to_lowercase(), &expected.trim().to_lowercase());
        Ok(Some(Score::new(found).unless_full(|| format!("The reply must contain {}.", quoted(expected)))))
    })
}

/// 1 if the last number in the output is within `tolerance` of the field's number.
pub fn numeric(field: &str, tolerance: f64) -> Metric {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let digits = r"(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+";
        Regex::new(&format!(r"(?:\B[-−]\p{{Sc}}?)?(?:{digits})(?:[eE][-+]?[0-9]+)?"))
            .expect("a valid pattern")
    });
    let metric = Metric::of("numeric", field.into(), move |seen, expected: f64| {
        let written = NUMBER.find_iter(&seen.output).last().map(|number| number.as_str().replace('−', "-"));
        let number = written.and_then(|text| {
            text.replace(|c: char| !c.is_ascii() || ",$".contains(c), "").parse::<f64>().ok()
        });
        let slack = tolerance + expected.abs() * 4.0 * f64::EPSILON;
        Ok(Some(match number {
            Some(number) => Score::new((number - expected).abs() <= slack).unless_full(|| {
                format!("The reply's last number is {number}, and the answer is {expected}.")
            }),
            None => Score::new(0).feedback(format!("The reply has no number. It must end with {expected}.")),
        }))
    });
    metric.of_ideal_reply()
}

/// The F1 of the words that the output shares with the field, normalised as in SQuAD's evaluation.
pub fn token_f1(field: &str) -> Metric {
    static ARTICLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(a|an|the)\b").expect("a valid pattern"));
    let normalise = |text: &str| {
        ARTICLE
            .replace_all(&text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), ""), " ")
            .into_owned()
    };
    compare("token_f1", field, move |output, expected| {
        let (said, wanted) = (normalise(output), normalise(expected));
        let mut unmatched = HashMap::<&str, usize>::new();
        wanted.split_whitespace().for_each(|word| *unmatched.entry(word).or_default() += 1);
        let matches =
            |word: &&str| unmatched.get_mut(*word).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        let shared = said.split_whitespace().filter(matches).count();
        overlap(shared, said.split_whitespace().count(), wanted.split_whitespace().count(), expected)
    })
}

/// ROUGE-L: the F-measure of the longest common subsequence of words, unstemmed. Up to 50,000 words a side.
pub fn rouge_l(field: &str) -> Metric {
    compare("rouge_l", field, |output, expected| {
        let mut ids = HashMap::new();
        let [said, wanted] = [output, expected].map(|text| {
            let text = text.to_lowercase();
            let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let id = |word: &str| {
                let next = ids.len() as u64;
                *ids.entry(word.to_owned()).or_insert(next)
            };
            words.map(id).collect::<Vec<_>>()
        });
        refuse_too_long(said.len().max(wanted.len()), "words")?;
        overlap(
            lcs_seq::similarity(said.iter().copied(), wanted.iter().copied()),
            said.len(),
            wanted.len(),
            expected,
        )
    })
}

/// 1 minus the edit distance over the longer length, ignoring letter case. Up to 50,000 characters a side.
pub fn fuzzy(field: &str) -> Metric {
    compare("fuzzy", field, |output, expected| {
        let [said, wanted] = [output, expected].map(|text| text.trim().to_lowercase());
        refuse_too_long(said.chars().count().max(wanted.chars().count()), "characters")?;
        let similarity = levenshtein::normalized_similarity(said.chars(), wanted.chars());
        Ok(Some(
            Score::new(similarity)
                .unless_full(|| format!("The reply should be spelt like {}.", quoted(expected))),
        ))
    })
}

fn compare(name: &str, field: &str, score: impl Fn(&str, &str) -> Scored + Send + Sync + 'static) -> Metric {
    Metric::of(name, field.into(), move |seen, expected: String| score(&seen.output, &expected))
        .of_ideal_reply()
}

fn overlap(shared: usize, said: usize, wanted: usize, expected: &str) -> Scored {
    let f_measure = if said + wanted == 0 { 1.0 } else { 2.0 * shared as f64 / (said + wanted) as f64 };
    Ok(Some(Score::new(f_measure).unless_full(|| {
        let (missing, extra) = (wanted - shared, said - shared);
        format!("Against {}, the reply lacks {missing} of {wanted} words and adds {extra}.", quoted(expected))
    })))
}

fn refuse_too_long(length: usize, unit: &str) -> Result<(), String> {
    match length > MAX_ALIGNED {
        true => Err(format!("a text of {length} {unit} is over the limit of {MAX_ALIGNED}")),
        false => Ok(()),
    }
}

/// Whether `term` occurs in `text`, other than inside a longer word or number.
pub(crate) fn has_term(text: &str, term: &str) -> bool {
    // From Thai onwards come the scripts that put no spaces between words.
    let is_letter = |c: char| c.is_alphanumeric() && matches!(c, ..'\u{e00}' | '\u{1e00}'..'\u{2000}');
    let continues = |edge: Option<char>, beyond: &mut dyn Iterator<Item = char>| match (edge, beyond.next()) {
        (Some('0'..='9'), Some('.' | ',')) => beyond.next().is_some_and(|c| c.is_ascii_digit()),
        (edge, next) => edge.is_some_and(is_letter) && next.is_some_and(is_letter),
    };
    let stands_alone = |(at, _): (usize, &str)| {
        !continues(term.chars().next(), &mut text[..at].chars().rev())
            && !continues(term.chars().next_back(), &mut text[at + term.len()..].chars())
    };
    !term.is_empty() && text.match_indices(term).any(stands_alone)
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", clip(text.trim(), 300))
}
