//! Work in flight.

use super::{Candidate, Row};
use crate::error::Result;
use crate::rollout::Rollout;
use crate::spawned::Spawned;
use crate::store::record::Outline;

/// A rollout that has been started. Dropping it cancels it.
pub(crate) struct Pending {
    pub(crate) candidate: Candidate,
    pub(crate) row: Row,
    pub(super) work: Work,
}

pub(super) enum Work {
    Known,
    Stored(Box<Outline>),
    Running { task: Spawned<Result<(Rollout, Outline)>>, stored_reward: Option<Option<f64>> },
}

pub(super) struct Ended {
    pub(super) candidate: Candidate,
    pub(super) row: Row,
    /// `None` for a pair that was already known.
    pub(super) outline: Option<Outline>,
    /// `None` too for one that was taken from the store.
    pub(super) rollout: Option<Rollout>,
    pub(super) differs_from_stored: bool,
}

impl Pending {
    pub(super) async fn end(self) -> Result<Ended> {
        let known = Ended {
            candidate: self.candidate,
            row: self.row,
            outline: None,
            rollout: None,
            differs_from_stored: false,
        };
        Ok(match self.work {
            Work::Known => known,
            Work::Stored(outline) => Ended { outline: Some(*outline), ..known },
            Work::Running { task, stored_reward } => {
                let (rollout, outline) = task.await?;
                let differs_from_stored = stored_reward.is_some_and(|stored| stored != rollout.final_reward);
                Ended { outline: Some(outline), rollout: Some(rollout), differs_from_stored, ..known }
            }
        })
    }
}
