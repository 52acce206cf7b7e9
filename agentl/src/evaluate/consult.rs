//! Calls to a critic: counted, recorded, and made to fit its context.

use super::Candidate;
use super::search::{Proposal, Search};
use crate::digest::digest;
use crate::error::{Error, ModelError, ModelErrorKind, Result};
use crate::llm::Llm;
use crate::message::{Message, Reply, Role, Usage};
use crate::resource::Resources;
use crate::scope::Scope;
use crate::scope::meter::Account;
use crate::scope::recording::Recording;
use crate::text::clip;

/// The bytes of evidence in a request, about 8,000 tokens. A local model reads too slowly for that much.
const ROOM: usize = 32_000;
const LOCAL_ROOM: usize = 1_500;
const SMALLEST_ROOM: usize = 200;
/// Failed calls after which a critic that has never answered is taken to be broken.
const MOST_UNANSWERED: usize = 3;

/// Leave to make one call to a critic.
pub(crate) struct Consultation(Account);

/// What one or more consultations came to.
pub(crate) struct Advice<T> {
    /// What they gave, or why they gave nothing.
    pub(crate) result: Result<T, Rejection>,
    pub(crate) usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rejection {
    /// The call failed.
    Unanswered(String),
    /// The reply was of no use.
    Unusable(String),
}

impl Search {
    /// Sends the critic one request. It counts against the caps on critic calls, tokens and money.
    pub async fn ask_critic(&mut self, request: &str) -> Result<String> {
        let consultation =
            self.consultation().ok_or_else(|| Error::BudgetSpent("the critic's calls are spent".into()))?;
        let advice = self.engine.in_time(consultation.ask(&self.critic, |_| request.to_owned())).await?;
        self.engine.budget.charge_critic(advice.usage);
        match advice.result {
            Ok(reply) => Ok(reply.text),
            Err(Rejection::Unanswered(problem) | Rejection::Unusable(problem)) => {
                Err(ModelError::new(ModelErrorKind::Rejected, problem).into())
            }
        }
    }

    pub(crate) fn critic_calls_left(&self) -> usize {
        self.max_critic_calls - self.critic_calls
    }

    pub(crate) fn consultation(&mut self) -> Option<Consultation> {
        (self.critic_calls_left() > 0 && self.engine.budget.admit_critic()).then(|| {
            self.critic_calls += 1;
            Consultation(self.engine.account(digest(&("critic", self.critic_calls))))
        })
    }

    /// Counts what a critic's advice cost, and adds the candidate that it proposes, if any.
    pub(crate) fn follow(
        &mut self,
        parent: Candidate,
        advice: Advice<Proposal>,
    ) -> Result<Option<Candidate>> {
        self.engine.budget.charge_critic(advice.usage);
        self.critic_has_answered |=
            advice.usage.calls > 0 && !matches!(advice.result, Err(Rejection::Unanswered(_)));
        match advice.result {
            Ok(proposal) => self.propose(parent, proposal),
            Err(rejection) => {
                *self.rejections.entry(rejection).or_default() += 1;
                self.require_an_answer(MOST_UNANSWERED).map(|()| None)
            }
        }
    }

    /// A critic whose every call fails is an error, not a quiet "no gain".
    pub(crate) fn require_an_answer(&self, within: usize) -> Result<()> {
        let failed = self.rejections.iter().filter_map(|(rejection, count)| match rejection {
            Rejection::Unanswered(problem) => Some((problem, count)),
            Rejection::Unusable(_) => None,
        });
        match failed.clone().next() {
            Some((problem, _))
                if !self.critic_has_answered && failed.map(|(_, count)| count).sum::<usize>() >= within =>
            {
                Err(ModelError::new(ModelErrorKind::Rejected, clip(problem, 600)).into())
            }
            _ => Ok(()),
        }
    }
}

impl Consultation {
    /// Sends the request that `write` makes for a given room in bytes, halving the room while it overflows.
    pub(crate) async fn ask(self, critic: &Llm, write: impl Fn(usize) -> String) -> Result<Advice<Reply>> {
        let scope = Scope::of(&Recording::new("critic", Resources::new(), Resources::new(), Some(self.0)));
        let mut room = if critic.is_local() { LOCAL_ROOM } else { ROOM };
        loop {
            let text = write(room);
            let length = text.len();
            room = room.min(length) / 2;
            let request = critic.request(vec![Message::new(Role::User, text)]);
            let error = match critic.call(&request, &scope).await {
                Ok(reply) => return Ok(Advice { usage: reply.usage, result: Ok(reply) }),
                Err(error) => ModelError { message: format!("the critic: {error}"), ..error },
            };
            return match error.kind {
                ModelErrorKind::ContextOverflow if room >= SMALLEST_ROOM && write(room).len() < length => {
                    continue;
                }
                ModelErrorKind::Refused => Err(error.into()),
                ModelErrorKind::Unavailable => Err(Error::Stopped(error.message)),
                ModelErrorKind::OverBudget => Err(Error::BudgetSpent(error.message)),
                _ => {
                    Ok(Advice { result: Err(Rejection::Unanswered(error.message)), usage: Usage::default() })
                }
            };
        }
    }
}

impl<T> Advice<T> {
    pub(crate) fn and_then<U>(self, read: impl FnOnce(T) -> Result<U, String>) -> Advice<U> {
        Advice {
            result: self.result.and_then(|value| read(value).map_err(Rejection::Unusable)),
            usage: self.usage,
        }
    }
}
