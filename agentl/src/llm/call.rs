//! The path of every model call: replay, limits, budget, retries and accounting.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::failure::{Cause, Failure};
use super::relay::Relay;
use super::request::likely_tokens;
use super::{Backend, Llm, Request};
use crate::error::{Error, ModelError, ModelErrorKind};
use crate::message::Reply;
use crate::scope::Scope;
use crate::scope::recording::{Recording, Trouble};
use crate::span;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);

impl Llm {
    /// Gets a reply, and tells the rollout what it used and whether the provider was at fault.
    pub(crate) async fn call(&self, request: &Request, scope: &Scope) -> Result<Reply, ModelError> {
        let span = span::model_call(request);
        let result = match scope.recording() {
            Some(recording) => self.recorded(request, recording).instrument(span.clone()).await,
            None => self.with_retries(request, None).instrument(span.clone()).await,
        };
        span::end_model_call(&span, &result);
        if let Some(recording) = scope.recording() {
            match &result {
                Ok(reply) => recording.charge(reply.usage),
                Err(error) => Trouble::of(error).into_iter().for_each(|trouble| recording.report(trouble)),
            }
        }
        result
    }

    async fn recorded(&self, request: &Request, recording: &Recording) -> Result<Reply, ModelError> {
        recording.admit_call()?;
        let Some((account, key)) =
            recording.account.as_ref().zip(recording.call_key(&(self.address(), request)))
        else {
            return self.with_retries(request, Some(recording)).await;
        };
        let store_failed = |error: Error| ModelError::new(ModelErrorKind::Refused, error.to_string());
        if let Some(reply) = account.journal.recall(key, &account.meter).map_err(store_failed)? {
            return Ok(reply);
        }
        let reply = self.with_retries(request, Some(recording)).await?;
        account.journal.record(key, reply.usage, Some(&reply)).map_err(store_failed)?;
        Ok(reply)
    }

    async fn with_retries(
        &self,
        request: &Request,
        recording: Option<&Recording>,
    ) -> Result<Reply, ModelError> {
        let (mut first_failure, mut attempts, mut faults, mut timeouts) = (None, 0_u32, 0, 0);
        loop {
            attempts += 1;
            let failure = match self.attempt(request, recording).await {
                Ok(mut reply) => {
                    reply.usage.calls = attempts.into();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            faults += u32::from(!matches!(failure.cause, Cause::RateLimited(_)));
            timeouts += u32::from(failure.cause == Cause::TimedOut);
            let (kind, most_faults, asked_wait) = match failure.cause {
                _ if Relay::has_begun() => (ModelErrorKind::Unavailable, 0, None),
                Cause::Adjusted if attempts < 8 => continue,
                Cause::Adjusted => (ModelErrorKind::Rejected, 0, None),
                Cause::RateLimited(wait) => (ModelErrorKind::Unavailable, u32::MAX, wait),
                Cause::Down(wait) => (ModelErrorKind::Unavailable, 8, wait),
                Cause::NeverReached => (ModelErrorKind::Refused, 3, None),
                Cause::TimedOut => (ModelErrorKind::TimedOut, if timeouts < 2 { u32::MAX } else { 0 }, None),
                Cause::Final(kind) => (kind, 0, None),
            };
            let backoff = FIRST_BACKOFF.saturating_mul(1 << (attempts - 1).min(16)).min(LONGEST_BACKOFF);
            let wait = match asked_wait {
                Some(asked) => asked.saturating_add(FIRST_BACKOFF.mul_f64(rand::random())),
                None => backoff.mul_f64(rand::random_range(0.5..=1.0)),
            };
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            if faults >= most_faults || waited.saturating_add(wait) > self.patience {
                let tries = if attempts > 1 { format!(" (tried {attempts} times)") } else { String::new() };
                let message =
                    format!("model `{}` ({}): {}{tries}", request.model, self.address(), failure.message);
                return Err(ModelError::new(kind, message));
            }
            tracing::debug!(model = request.model, ?wait, "retrying: {}", failure.message);
            let _waiting = recording.map(Recording::wait);
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&self, request: &Request, recording: Option<&Recording>) -> Result<Reply, Failure> {
        let waiting = recording.map(Recording::wait);
        #[cfg(feature = "local")]
        if let Backend::Local(models) = &*self.backend {
            models.load(&request.model).await?;
        }
        let permit = self.limiter.acquire().await;
        let reservation = match recording.and_then(|recording| recording.account.as_ref()) {
            Some(account) => {
                let price = self.price.or(self.is_local().then(Default::default));
                Some(account.meter.reserve(|| request.bytes(), request.max_tokens, price).await?)
            }
            None => None,
        };
        drop(waiting);

        let max_tokens =
            reservation.as_ref().and_then(|reservation| reservation.allowance).or(request.max_tokens);
        let start = Instant::now();
        let Ok(result) = tokio::time::timeout(self.timeout, self.send(request, max_tokens)).await else {
            return Err(Failure::new(Cause::TimedOut, format!("no reply within {:?}", self.timeout)));
        };
        let result = result.map(|reply| self.complete(reply, request, start.elapsed()));
        match &result {
            Ok(_) => permit.succeeded(),
            Err(Failure { cause: Cause::RateLimited(_), .. }) => permit.rate_limited(),
            Err(_) => {}
        }
        // A stream that broke is billed for an unknown amount, so its reservation stands.
        if let Some(reservation) = reservation.filter(|_| result.is_ok() || !Relay::has_begun()) {
            reservation.settle(result.as_ref().ok(), request.max_tokens.is_some())?;
        }
        result
    }

    async fn send(&self, request: &Request, max_tokens: Option<u32>) -> Result<Reply, Failure> {
        match &*self.backend {
            Backend::Endpoint(client) => client.send(request, max_tokens).await,
            #[cfg(feature = "local")]
            Backend::Local(models) => models.send(request, max_tokens).await,
            Backend::Scripted(script) => Ok(script(Request { max_tokens, ..request.clone() }).await?),
        }
    }

    /// Fills in what a back end left out, and removes the model's reasoning from its text.
    fn complete(&self, mut reply: Reply, request: &Request, took: Duration) -> Reply {
        let mut usage = reply.usage;
        if usage.tokens() == 0 {
            (usage.input_tokens, usage.output_tokens) = (request.likely_tokens(), likely_tokens(&reply.text));
        }
        reply.usage = self.price.unwrap_or_default().usage(usage.input_tokens, usage.output_tokens);
        if usage.cost > 0.0 {
            reply.usage.cost = usage.cost;
        }
        reply.seconds = took.as_secs_f64();
        if let Some(answer) = after_reasoning(&reply.text) {
            reply.text = answer.trim_start().into();
        }
        reply
    }
}

/// What follows a leading `<think>` block, which is nothing if the block never closes.
fn after_reasoning(text: &str) -> Option<&str> {
    let opens = text.trim_start().starts_with("<think>");
    match text.split_once("</think>") {
        // Some chat templates put the opening tag in the prompt, so only the closing one comes back.
        Some((before, answer)) if opens || !before.contains("<think>") => Some(answer),
        _ => opens.then_some(""),
    }
}
