//! A training run, from its rows to its verdict.

use std::sync::Arc;

use super::outcome::{Outcome, Verdict};
use super::{Trainer, session, verdict};
use crate::dataset::split::Split;
use crate::error::{Error, Result};
use crate::evaluate::search::{MOST_PAIRED_ROWS, Search};
use crate::evaluate::tasks::Tasks;
use crate::evaluate::{Candidate, Row};
use crate::executor::Executor;
use crate::store::record::RunKind;

impl Trainer {
    pub(crate) async fn fit_on(&self, executor: Arc<dyn Executor>, split: Split) -> Result<Outcome> {
        let mut tasks = Tasks::split(executor.agent(), &split, self.seed)?;
        self.plan(&mut tasks)?;
        let estimate = self.estimate(executor.agent().name(), &tasks);
        let mut engine = self.begin(RunKind::Train, executor, tasks, self.budget)?;
        engine.budget.held_back = 2 * engine.tasks.test.len();
        engine.progress.say(estimate);
        engine.tasks.notes.iter().for_each(|note| engine.progress.say(note));

        let mut search = Search::new(engine, self.critic_model(), self.critic_call_cap(), self.seed);
        let result = self.unless_interrupted(self.search_and_test(&mut search)).await;
        let outcome = session::end(&search.engine, result)?;
        search.engine.progress.say(format!("\n{outcome}"));
        if self.summarises && outcome.verdict != Verdict::NoGain {
            search.engine.progress.say(outcome.how_to_use());
        }
        Ok(outcome)
    }

    async fn search_and_test(&self, search: &mut Search) -> Result<Outcome> {
        match self.optimizer.optimize(search).await {
            Err(Error::BudgetSpent(cause)) => {
                search.engine.require_a_score().map_err(|error| {
                    if search.engine.budget.finished == 0 {
                        Error::Setup(format!("nothing could run: {cause}"))
                    } else {
                        error
                    }
                })?;
                search.notes.push(format!("The search ended because {cause}."));
            }
            ended => ended?,
        }
        search.require_slots()?;
        if search.leader == Candidate::SEED {
            search.require_an_answer(1)?;
        }

        search.engine.budget.held_back = 0;
        if !search.engine.tasks.test.is_empty() {
            search.engine.progress.say("Testing on the held-out rows.");
        }
        let pairs = final_rollouts(search);
        match search.engine.run(pairs).await {
            Err(Error::BudgetSpent(cause)) => {
                search.notes.push(format!("The test was cut short because {cause}."))
            }
            ended => ended?,
        }
        search.engine.require_no_outage()?;

        let outcome = verdict::conclude(search)?;
        let kept = if outcome.verdict == Verdict::NoGain { Candidate::SEED } else { search.leader };
        search.keep(kept, outcome.verdict.name())?;
        Ok(outcome)
    }
}

/// Both finalists on the test rows, row by row, so that a test that is cut short still has whole pairs.
/// With no test, they complete pairs on validation rows, the cheapest first, as far as the budget goes.
fn final_rollouts(search: &Search) -> Vec<(Candidate, Row)> {
    let (winner, tasks) = (search.leader, &search.engine.tasks);
    let finalists = if winner == Candidate::SEED { &[winner][..] } else { &[Candidate::SEED, winner] };
    let missing = |row: Row| {
        let has_not_run = move |finalist: &&Candidate| search.engine.table.cell(**finalist, row).is_none();
        finalists.iter().filter(has_not_run).map(move |&finalist| (finalist, row))
    };
    if !tasks.test.is_empty() {
        return tasks.test.iter().copied().flat_map(missing).collect();
    }
    let mut rows: Vec<_> = tasks.val.iter().copied().filter(|&row| !search.has_seen(winner, row)).collect();
    rows.sort_by_key(|&row| missing(row).count());
    rows.into_iter().take(MOST_PAIRED_ROWS).flat_map(missing).take(search.remaining()).collect()
}
