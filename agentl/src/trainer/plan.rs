//! Divides the budget between search and test, and says what a run may cost before its first call.

use super::Trainer;
use crate::error::{Error, Result};
use crate::evaluate::tasks::Tasks;
use crate::resource::slot::declared;
use crate::text::{counted, money, thousands};

/// A search must be able to run the seed and one challenger on this many rows, or on all if there are fewer.
const FEWEST_PAIRED_ROWS: usize = 8;
/// Below this many test rows, only a very large gain can be told from luck.
const SMALL_TEST: usize = 30;

impl Trainer {
    /// Cuts the test to at most half the budget, and refuses a budget that leaves no search.
    pub(super) fn plan(&self, tasks: &mut Tasks) -> Result<()> {
        let (given, affordable) = (tasks.test.len(), (self.budget / 4).max(1));
        let needed = 2 * tasks.val.len().min(FEWEST_PAIRED_ROWS);
        if self.budget < needed + 2 * given.min(affordable) {
            let enough = needed + (2 * given).min(needed);
            return Err(Error::Setup(format!(
                "a budget of {} is too small to search: comparing the seed with one other candidate takes at least {enough}",
                counted(self.budget, "rollout")
            )));
        }
        if given > affordable {
            tasks.test.truncate(affordable);
            tasks.notes.push(format!(
                "The test uses a seeded sample of {affordable} of the {given} test rows, to stay within half the budget."
            ));
        }
        Ok(())
    }

    pub(super) fn critic_call_cap(&self) -> usize {
        self.max_critic_calls.unwrap_or((self.budget / 5).max(16))
    }

    /// A rough figure, for one model call a rollout, with a few examples and a short reply.
    pub(super) fn estimate(&self, agent: &str, tasks: &Tasks) -> String {
        let prompt = declared().map(|slot| slot.seed.size()).max().unwrap_or(200);
        let reply = u64::from(self.llm.request(Vec::new()).max_tokens.unwrap_or(100).min(100));
        let read = (prompt + 4 * tasks.input_size) as u64 / 4 + 40;
        let (rollouts, critic_calls) =
            (self.budget as u64, self.critic_call_cap().min(self.budget / 12 + 1) as u64);
        let critic_read = (400 + 20 * (tasks.input_size as u64 / 4 + reply + 40)).min(8_000);
        let work = [
            (self.llm.known_price(), rollouts * read, rollouts * reply),
            (self.critic_model().known_price(), critic_calls * critic_read, critic_calls * 400),
        ];
        let tokens: u64 = work.iter().map(|(_, read, written)| read + written).sum();
        let cost: Option<f64> =
            work.iter().map(|&(price, read, written)| Some(price?.usage(read, written).cost)).sum();
        let tested = tasks.test.len();
        let warning = (1..SMALL_TEST).contains(&tested).then(|| {
            let points = (150.0 / (tested as f64).sqrt()).min(100.0);
            format!(
                "\nWith {}, a gain under about {points:.0} points may not be told from luck.",
                counted(tested, "test row")
            )
        });
        format!(
            "Training `{agent}` on {}: {} to learn from, {} held out.\n\
             At most {} and {}: roughly {} tokens{} if a rollout makes one call.{}",
            self.llm.name(),
            counted(tasks.searched().len(), "row"),
            tasks.test.len(),
            counted(self.budget, "rollout"),
            counted(self.critic_call_cap(), "critic call"),
            thousands(tokens.next_multiple_of(1_000)),
            cost.map(|cost| format!(" ({})", money(cost))).unwrap_or_default(),
            warning.unwrap_or_default(),
        )
    }
}
