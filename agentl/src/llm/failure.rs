//! Decides what a failed request means, and whether to send it again.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use regex::Regex;
use serde_json::Value;

use crate::error::{ModelError, ModelErrorKind};
use crate::text::clip;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    RateLimited(Option<Duration>),
    /// A server error, a dropped connection or a garbled reply.
    Down(Option<Duration>),
    /// Nothing has ever answered at this address, so it is more likely wrong than down.
    NeverReached,
    /// The model does not take a parameter, and the client now knows to leave it out.
    Adjusted,
    TimedOut,
    Final(ModelErrorKind),
}

static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"context[ _](length|size|window)|maximum context|prompt is too long|too many tokens|request too large",
    )
});
static NO_CREDIT: LazyLock<Regex> = LazyLock::new(|| pattern("insufficient_quota|credit balance"));
static MODERATED: LazyLock<Regex> = LazyLock::new(|| pattern("moderation|flagged"));
static WRONG_SETUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key|model_not_found|not a valid model",
    )
});

fn pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?i-u){pattern}")).expect("a valid pattern")
}

impl Failure {
    pub(crate) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    /// Goes by the status first, because error bodies have no common shape and may be HTML.
    pub(crate) fn from_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let cause = match status {
            400 | 402 | 429 if NO_CREDIT.is_match(body) => Cause::Final(ModelErrorKind::Refused),
            413 => Cause::Final(ModelErrorKind::ContextOverflow),
            400 | 422 | 500 if OVERFLOW.is_match(body) => Cause::Final(ModelErrorKind::ContextOverflow),
            // OpenAI's answer to one request that is larger than the limit for a whole minute.
            429 if body.contains("Request too large") => Cause::Final(ModelErrorKind::ContextOverflow),
            429 => Cause::RateLimited(retry_after(headers)),
            403 if MODERATED.is_match(body) => Cause::Final(ModelErrorKind::Rejected),
            400 if WRONG_SETUP.is_match(body) => Cause::Final(ModelErrorKind::Refused),
            300..=399 | 401..=405 | 407 | 501 => Cause::Final(ModelErrorKind::Refused),
            408 | 409 | 500.. => Cause::Down(retry_after(headers)),
            _ => Cause::Final(ModelErrorKind::Rejected),
        };
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let details = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
        let detail = details.into_iter().find_map(Value::as_str).unwrap_or(body.trim());
        let hint = if status == 404 {
            "; check the model's name, and the base URL, which usually ends in /v1"
        } else {
            ""
        };
        Self::new(cause, format!("HTTP {status}: {}{hint}", clip(detail, 400)))
    }

    /// An error object inside a reply whose status was 200.
    pub(crate) fn from_embedded(error: &Value) -> Self {
        let code = &error["code"];
        let status =
            code.as_u64().or_else(|| code.as_str()?.parse().ok()).filter(|code| (400..600).contains(code));
        let body = serde_json::json!({"error": error}).to_string();
        Self::from_status(status.unwrap_or(500) as u16, &HeaderMap::new(), &body)
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::new(Cause::Final(error.kind), error.message)
    }
}

/// The wait that a provider asks for: in milliseconds, in seconds, or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number =
        |name: &str, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let date =
        || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(date)
}
