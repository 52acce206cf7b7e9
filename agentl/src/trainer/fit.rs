//! A training run, from its rows to its verdict.

use std::sync::Arc;

use super::outcome::{Outcome, Verdict};
use super::{Trainer, session, verdict};
use crate::dataset::split::Split;
use crate::error::{Error, Result};
use crate::evaluate::Candidate;
use crate::evaluate::search::Search;
use crate::evaluate::tasks::Tasks;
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

        let (test, mut finalists) = (search.engine.tasks.test.clone(), vec![Candidate::SEED, search.leader]);
        finalists.dedup();
        search.engine.budget.held_back = 0;
        if !test.is_empty() {
            search.engine.progress.say("Testing on the held-out rows.");
        }
        // Row by row, so that a test that is cut short still has whole pairs.
        let pairs: Vec<_> =
            test.iter().flat_map(|&row| finalists.iter().map(move |&finalist| (finalist, row))).collect();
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
