//! Calls to a critic: counted, recorded, and made to fit its context.

use crate::error::{Error, ModelError, ModelErrorKind, Result};
use crate::llm::Llm;
use crate::message::{Message, Reply, Role, Usage};
use crate::resource::Resources;
use crate::scope::Scope;
use crate::scope::meter::Account;
use crate::scope::recording::Recording;

/// The bytes of evidence in a request, about 8,000 tokens. A local model reads too slowly for that much.
const ROOM: usize = 32_000;
const LOCAL_ROOM: usize = 1_500;
const SMALLEST_ROOM: usize = 200;

/// Leave to make one call to a critic.
pub(crate) struct Consultation(pub(super) Account);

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

impl Consultation {
    /// Sends the request that `write` makes for a given room in bytes, halving the room while it overflows.
    pub(crate) async fn ask(self, critic: &Llm, write: impl Fn(usize) -> String) -> Result<Advice<Reply>> {
        let scope = Scope::of(&Recording::new("critic", Resources::new(), Resources::new(), Some(self.0)));
        let mut room = if critic.is_local() { LOCAL_ROOM } else { ROOM };
        loop {
            let text = write(room);
            room = room.min(text.len()) / 2;
            let request = critic.request(vec![Message::new(Role::User, text)]);
            let error = match critic.call(&request, &scope).await {
                Ok(reply) => return Ok(Advice { usage: reply.usage, result: Ok(reply) }),
                Err(error) => ModelError { message: format!("the critic: {error}"), ..error },
            };
            return match error.kind {
                ModelErrorKind::ContextOverflow if room >= SMALLEST_ROOM => continue,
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
