//! Brings one branch's improvement of a prompt into another branch.

use crate::evaluate::search::{Proposal, Search};
use crate::evaluate::{Candidate, Row};
use crate::resource::Resources;

/// Takes the change that gained most over its own parent, among those to slots that `target` has left as they were.
pub(super) fn proposal(search: &Search, target: Candidate, rows: &[Row]) -> Option<Proposal> {
    let slots = search.slots();
    let transplant = |donor: Candidate| {
        let parent = search.parent(donor)?;
        let [old, new, own] = [parent, donor, target].map(|candidate| search.resources(candidate));
        let movable = slots.iter().filter(|slot| {
            slot.value_in(new) != slot.value_in(old) && slot.value_in(own) == slot.value_in(old)
        });
        let changes = movable.fold(Resources::new(), |changes, slot| {
            changes.with(slot.name(), slot.value_in(new).clone().into())
        });
        search.combine(target, &changes).ok()?;
        let pair = search.compare(parent, donor, rows).filter(|pair| pair.gain() > 0.0)?;
        Some((pair.gain() * (pair.rows as f64).sqrt(), donor, changes))
    };
    let (_, donor, changes) =
        search.candidates().filter_map(transplant).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let proposal = Proposal::new("merge", changes)
        .critique(format!("Takes the change that helped in candidate {}.", donor.0));
    Some(proposal.written_from(search.seen(donor).iter().copied()))
}
