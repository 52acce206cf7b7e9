//! Chooses few-shot examples.

use super::{Optimizer, examples};
use crate::error::Result;
use crate::evaluate::Candidate;
use crate::evaluate::search::Search;

/// Draws sets of examples from the training rows, and keeps the set that does best on the validation rows.
///
/// An example's reply comes from the label, or else from a successful rollout. It makes no critic calls.
#[derive(Debug, Clone)]
pub struct FewShot {
    examples: usize,
    sets: usize,
}

impl FewShot {
    /// Sets of this many examples. With zero, no examples are added.
    pub fn new(examples: usize) -> Self {
        Self { examples, sets: 6 }
    }

    /// How many sets to try for each prompt. The default is 6.
    pub fn sets(self, sets: usize) -> Self {
        Self { sets, ..self }
    }
}

impl Optimizer for FewShot {
    async fn optimize(&self, search: &mut Search) -> Result<()> {
        let (mut train, mut val) = (search.train_rows(), search.val_rows());
        if train == val {
            train.truncate(train.len() / 2);
        }
        train.truncate((4 * self.examples).max(8).min(search.remaining() / 4));
        search.run(&[Candidate::SEED], if train.is_empty() { &val } else { &train }).await?;
        let slots = search.example_slots();
        if slots.is_empty() {
            search.notes.push(
                "No prompt can take examples: pass it to `Llm::ask` as a `Prompt`, not as a string.".into(),
            );
        }
        val.truncate(search.remaining() / (slots.len() * self.sets + 1));
        for slot in slots {
            let (parent, mut field) = (search.leader, vec![search.leader]);
            for _ in 0..self.sets {
                let drawn = examples::draw(search, &slot, &train)?.into_iter().take(self.examples);
                let proposal = examples::proposal(search, parent, &slot, Vec::new(), drawn);
                if search.combine(parent, &proposal.changes).is_ok() {
                    field.extend(search.propose(parent, proposal)?);
                }
            }
            search.choose(&field, &val).await?;
        }
        Ok(())
    }
}
