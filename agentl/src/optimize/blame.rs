//! Decides which prompt a set of failures points to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;
use crate::evaluate::search::Search;
use crate::evaluate::{Candidate, Row};
use crate::resource::slot::{Slot, SlotKind};
use crate::reward::has_term;

/// How sharply proposals go to the most suspect slot.
const SHARPNESS: i32 = 4;
/// An ancestor's failure says little about an agent that has been revised since.
const OUTDATED_WEIGHT: f64 = 0.1;
/// How many of a candidate's rollouts are looked at.
const SAMPLE: usize = 200;

/// Keeps count of the proposals for each slot, so that the most suspect one cannot starve the rest.
#[derive(Default)]
pub(super) struct Blame {
    tries: BTreeMap<String, usize>,
}

/// A slot to revise, and the failures that went through it.
pub(super) struct Suspect {
    pub(super) slot: Arc<Slot>,
    pub(super) failures: Vec<(Candidate, Row)>,
}

impl Blame {
    pub(super) fn suspect(
        &mut self,
        search: &Search,
        parent: Candidate,
        failures: &[(Candidate, Row)],
    ) -> Result<Option<Suspect>> {
        let slots = search.text_slots();
        if let [slot] = &slots[..] {
            return Ok(Some(Suspect { slot: slot.clone(), failures: failures.to_vec() }));
        }
        let mut implicated = BTreeMap::<String, Vec<_>>::new();
        let mut feedback = String::new();
        let mut evidence = BTreeMap::<String, f64>::new();
        for &(candidate, row) in failures {
            let Some(outline) = search.engine.outline(candidate, row)? else { continue };
            feedback.extend(
                outline.rewards.iter().flat_map(|reward| &reward.feedback).flat_map(|text| [text, "\n"]),
            );
            let blamed: Vec<_> = outline.rewards.iter().filter_map(|reward| reward.blame.as_ref()).collect();
            let is_blamed = |reader: &String| blamed.contains(&reader);
            let nobody_blamed = !outline.readers.values().any(is_blamed);
            let revised: Vec<_> = slots
                .iter()
                .filter(|slot| search.template(candidate, slot).text != search.template(parent, slot).text)
                .filter_map(|slot| outline.readers.get(slot.name()))
                .collect();
            for (name, reader) in
                outline.readers.iter().filter(|(_, reader)| nobody_blamed || is_blamed(reader))
            {
                implicated.entry(name.clone()).or_default().push((candidate, row));
                *evidence.entry(name.clone()).or_default() +=
                    if revised.contains(&reader) { OUTDATED_WEIGHT } else { 1.0 };
            }
        }
        let (mut reads, mut rollouts) = (BTreeMap::<String, f64>::new(), 0.0);
        let lineage = search.lineage(parent);
        let latest =
            |row| Some((*lineage.iter().find(|&&ancestor| search.score(ancestor, row).is_some())?, row));
        for (candidate, row) in search.rows().into_iter().filter_map(latest).take(SAMPLE) {
            rollouts += 1.0;
            for name in search
                .engine
                .outline(candidate, row)?
                .into_iter()
                .flat_map(|outline| outline.readers.into_keys())
            {
                *reads.entry(name).or_default() += 1.0;
            }
        }
        // A tool's description is in every request of its agent, so being read says little. Together the tools
        // are a little less suspect than a prompt, and so are those among them that feedback names.
        let tools: Vec<_> = slots.iter().filter(|slot| slot.kind == SlotKind::Tool).collect();
        let named: Vec<_> = tools.iter().filter(|tool| has_term(&feedback, tool.name())).collect();
        let prior = |slot: &Slot| match slot.kind {
            SlotKind::Tool if named.iter().any(|tool| tool.name == slot.name) => {
                1.0 / (1 + named.len()) as f64
            }
            SlotKind::Tool => 1.0 / (1 + tools.len()) as f64,
            _ => 1.0,
        };
        // Ochiai's coefficient, from fault localisation: high for a slot that failures read and successes do not.
        let suspicion = |slot: &Arc<Slot>| {
            let failing = evidence.get(slot.name())?;
            let traffic = (reads.get(slot.name()).unwrap_or(&1.0) / rollouts).sqrt();
            let tries = *self.tries.get(slot.name()).unwrap_or(&0) as f64;
            Some((prior(slot) * (failing / traffic).powi(SHARPNESS) / (1.0 + tries), slot.clone()))
        };
        let Some((_, slot)) = slots.iter().rev().filter_map(suspicion).max_by(|a, b| a.0.total_cmp(&b.0))
        else {
            return Ok(None);
        };
        *self.tries.entry(slot.name.clone()).or_default() += 1;
        Ok(implicated.remove(slot.name()).map(|failures| Suspect { slot, failures }))
    }
}
