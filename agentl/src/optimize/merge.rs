//! Brings a change from one branch into another.

use crate::evaluate::search::{Proposal, Search};
use crate::evaluate::{Candidate, Row};
use crate::resource::{PromptTemplate, Resource, Resources};

/// With fewer rollouts a change has not had its chance, as when another branch leapt ahead just as it arrived.
const FAIR_TRIAL: usize = 8;

/// Takes the change that gained most over its own parent, or else an untried one, among those that `target` can take.
/// Returns its donor too.
pub(super) fn proposal(
    search: &Search,
    target: Candidate,
    rows: &[Row],
    moved_before: &[Candidate],
) -> Option<(Candidate, Proposal)> {
    let slots = search.slots();
    let transplant = |donor: Candidate| {
        let parent = search.parent(donor)?;
        let mut changes = Resources::new();
        for slot in &slots {
            let values = [parent, donor, target].map(|candidate| slot.value_in(search.resources(candidate)));
            changes =
                moved(values).into_iter().fold(changes, |all, value| all.with(slot.name(), value.into()));
        }
        search.combine(target, &changes).ok()?;
        let evidence = match search.compare(parent, donor, rows) {
            Some(pair) if pair.gain() > 0.0 => pair.gain() * (pair.rows as f64).sqrt(),
            Some(pair) if pair.gain() < 0.0 => return None,
            _ if !moved_before.contains(&donor)
                && rows.iter().filter_map(|&row| search.score(donor, row)).count() < FAIR_TRIAL =>
            {
                0.0
            }
            _ => return None,
        };
        Some((evidence, donor, changes))
    };
    let (evidence, donor, changes) =
        search.candidates().filter_map(transplant).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let reason = if evidence > 0.0 { "helped" } else { "was barely tried" };
    let proposal = Proposal::new("merge", changes)
        .critique(format!("Takes the change that {reason} in candidate {}.", donor.0));
    Some((donor, proposal.written_from(search.seen(donor).iter().copied())))
}

/// The target's value with the donor's change, if the target has left that part as the donor's parent had it.
fn moved([old, new, own]: [&Resource; 3]) -> Option<Resource> {
    match (old, new, own) {
        (Resource::Prompt(old), Resource::Prompt(new), Resource::Prompt(own)) if new.text != old.text => {
            (own.text == old.text)
                .then(|| Resource::Prompt(PromptTemplate { text: new.text.clone(), ..own.clone() }))
        }
        _ => (new != old && own == old).then(|| new.clone()),
    }
}
