//! Proposes values for tunables.

use std::collections::HashMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Number, Value};

use crate::evaluate::Candidate;
use crate::evaluate::search::{Proposal, Search};
use crate::resource::Resources;
use crate::resource::slot::{Domain, Slot, SlotKind};

/// Draws for each tunable, to find a value that is new.
const DRAWS: usize = 24;

/// Changes one tunable: the one with the fewest values tried, to a new value or else to the one that has gained most.
pub(super) fn proposal(search: &mut Search, parent: Candidate) -> Option<Proposal> {
    let mut options = Vec::new();
    for slot in search.slots() {
        let SlotKind::Value(domain) = &slot.kind else { continue };
        let (tried, current) =
            (gains(search, &slot), slot.value_in(search.resources(parent)).as_value()?.clone());
        for _ in 0..DRAWS {
            let value = draw(domain, &current, &mut search.rng);
            let promise = *tried.get(&value).unwrap_or(&f64::INFINITY);
            options.push(((promise, tried.len()), Resources::new().with_value(slot.name(), value)));
        }
    }
    options.shuffle(&mut search.rng);
    options.sort_by(|(a, _), (b, _)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let (_, changes) = options.into_iter().find(|(_, changes)| search.combine(parent, changes).is_ok())?;
    Some(Proposal::new("value", changes))
}

/// Each value that a tunable has had, with the gains of changing to it less those of changing from it.
fn gains(search: &Search, slot: &Slot) -> HashMap<Value, f64> {
    let value_of =
        |candidate| slot.value_in(search.resources(candidate)).as_value().cloned().unwrap_or_default();
    let (mut gains, rows) = (HashMap::new(), search.rows());
    for child in search.candidates() {
        let parent = search.parent(child).unwrap_or(child);
        let gain = search.compare(parent, child, &rows).map_or(0.0, |pair| pair.gain());
        *gains.entry(value_of(child)).or_default() += gain;
        *gains.entry(value_of(parent)).or_default() -= gain;
    }
    gains
}

fn draw(domain: &Domain, current: &Value, rng: &mut StdRng) -> Value {
    match domain {
        Domain::Fixed => current.clone(),
        Domain::Choices(choices) => choices.choose(rng).unwrap_or(current).clone(),
        Domain::Range(low, high) => number(low, high, current, rng),
        Domain::Subset(all) => {
            let (toggled, has) = (all.choose(rng), |item: &Value| {
                current.as_array().is_some_and(|items| items.contains(item))
            });
            all.iter().filter(|&item| has(item) != (Some(item) == toggled)).cloned().collect()
        }
    }
}

/// Half the draws explore the whole range, and half refine the current value.
fn number(low: &Number, high: &Number, current: &Value, rng: &mut StdRng) -> Value {
    let (is_whole, [low, high]) = (!low.is_f64(), [low, high].map(|end| end.as_f64().unwrap_or_default()));
    let span = high - low;
    let near =
        current.as_f64().filter(|_| rng.random()).map(|current| current + span * rng.random_range(-0.2..0.2));
    let value = near.unwrap_or_else(|| {
        low + (span + f64::from(is_whole)) * rng.random::<f64>() - 0.5 * f64::from(is_whole)
    });
    if is_whole {
        return (value.round().clamp(low, high) as i64).into();
    }
    // Two digits of the span are as fine as rollouts can tell apart, and read well in a file.
    let decimals = (2.0 - span.log10().ceil()).clamp(0.0, 300.0) as usize;
    format!("{value:.decimals$}").parse().unwrap_or(value).clamp(low, high).into()
}
