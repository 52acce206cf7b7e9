//! Rewards for what an output contains, and how it is laid out.

use serde::de::IgnoredAny;

use super::metric::Seen;
use super::similarity::has_term;
use super::{Given, Metric, Score};
use crate::text::listed;

/// The share of the terms that occur anywhere in the output, ignoring letter case.
pub fn keywords(terms: impl Into<Given<Vec<String>>>) -> Metric {
    Metric::of("keywords", terms.into(), |seen, terms| {
        let output = seen.output.to_lowercase();
        Ok(share_found(&terms, |term| output.contains(&term.to_lowercase()), "The reply must also mention"))
    })
}

/// A penalty: the number of the terms that the output has as whole words. Its weight is −1 unless you set one.
pub fn forbidden(terms: impl Into<Given<Vec<String>>>) -> Metric {
    let metric = Metric::of("forbidden", terms.into(), |seen, terms| {
        let output = seen.output.to_lowercase();
        let found: Vec<_> = terms.iter().filter(|term| has_term(&output, &term.to_lowercase())).collect();
        let score = Score::new(found.len() as f64);
        Ok(Some(if found.is_empty() {
            score
        } else {
            score.feedback(format!("The reply must not say {}.", listed(found)))
        }))
    });
    metric.into_penalty()
}

/// 1 if the output has from `min` to `max` words, and otherwise the ratio by which it misses.
pub fn length(min: impl Into<Given<usize>>, max: impl Into<Given<usize>>) -> Metric {
    let (min, max) = (min.into(), max.into());
    let fields = min.field().into_iter().chain(max.field()).collect();
    let score = move |seen: &Seen| {
        let words = seen.output.split_whitespace().count();
        let missed = |ratio: f64, bound: String| {
            Score::new(ratio).feedback(format!("The reply has {words} words, and {bound}."))
        };
        Ok(match (min.get(seen.row)?, max.get(seen.row)?) {
            (None, None) => None,
            (Some(min), _) if words < min => {
                Some(missed(words as f64 / min as f64, format!("needs at least {min}")))
            }
            (_, Some(max)) if words > max => {
                Some(missed(max as f64 / words as f64, format!("may have at most {max}")))
            }
            _ => Some(Score::new(1)),
        })
    };
    Metric::new("length", score).reading(fields)
}

/// 1 if the pattern matches anywhere in the output. Anchor it with `^` and `$` to match the whole.
pub fn regex(pattern: &str) -> Metric {
    let compiled = regex::Regex::new(pattern);
    let mistake =
        compiled.as_ref().err().map(|error| format!("the reward `regex` has a bad pattern: {error}"));
    let mut metric = Metric::new("regex", move |seen| {
        let pattern = compiled.as_ref().map_err(Clone::clone)?;
        Ok(Some(
            Score::new(pattern.is_match(&seen.output))
                .unless_full(|| format!("The reply must match /{pattern}/.")),
        ))
    });
    metric.mistake = mistake;
    metric
}

/// 1 if the whole output is valid JSON.
pub fn valid_json() -> Metric {
    Metric::new("valid_json", |seen| {
        Ok(Some(match serde_json::from_str::<IgnoredAny>(&seen.output) {
            Ok(_) => Score::new(1),
            Err(error) => Score::new(0)
                .feedback(format!("The reply must be JSON only, with no fence or remarks: {error}.")),
        }))
    })
}

/// The share of `wanted` that is found, with feedback that lists the rest. It does not apply to an empty list.
pub(super) fn share_found(wanted: &[String], found: impl Fn(&str) -> bool, complaint: &str) -> Option<Score> {
    let missing: Vec<_> = wanted.iter().filter(|item| !found(item)).collect();
    let share = (wanted.len() - missing.len()) as f64 / wanted.len() as f64;
    (!wanted.is_empty())
        .then(|| Score::new(share).unless_full(|| format!("{complaint} {}.", listed(missing))))
}
