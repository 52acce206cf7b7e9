//! The default optimiser. `policy` decides, `proposer` writes candidates, and this file carries out the steps.

mod likeness;
mod policy;
mod posterior;
mod proposer;

use std::collections::{BTreeMap, HashSet, VecDeque};

use rand::RngExt;

use self::likeness::Likeness;
use self::policy::{Child, Policy, Settings, Step};
use self::proposer::{Coming, KINDS, Proposer};
use super::Optimizer;
use crate::error::{Error, Result};
use crate::evaluate::pending::Pending;
use crate::evaluate::search::{MOST_PAIRED_ROWS, Search};
use crate::evaluate::{Candidate, Row};
use crate::text::{clip, plain};

/// More rows than this add nothing that a search could use.
const MOST_ROWS: usize = 2_000;
/// The bytes of an input by which its likeness to others is judged.
const LONGEST_INPUT: usize = 4_000;
/// How far below the worst real score a failure ranks, so that it loses a tie.
const TIE_BREAK: f64 = 1e-6;

/// The default optimiser: it races many small changes against the best candidate so far.
///
/// It proposes from failures that it has already seen, drops losers after a few rows, and shifts its effort
/// to the kinds of proposal that pay: rewrites, small edits, examples, tunable values and merges.
#[derive(Debug, Clone, Default)]
pub struct Race {
    most_examples: Option<usize>,
}

impl Race {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the few-shot examples of one prompt. The default is 16, and with zero none are proposed.
    pub fn max_examples(self, most: usize) -> Self {
        Self { most_examples: Some(most) }
    }
}

impl Optimizer for Race {
    async fn optimize(&self, search: &mut Search) -> Result<()> {
        let mut rows = search.rows();
        rows.truncate(MOST_ROWS);
        if search.engine.tasks.test.is_empty() {
            // Candidates in a race share few rows, so the winner and the seed need some more to be compared on.
            search.engine.budget.held_back =
                (search.remaining() / 12).min(2 * search.val_rows().len()).min(MOST_PAIRED_ROWS);
        }
        let train: HashSet<_> = search.train_rows().into_iter().collect();
        let settings = Settings {
            rows: rows.len(),
            may_show: rows.iter().map(|row| train.contains(row)).collect(),
            budget: search.remaining(),
            concurrency: search.engine.concurrency(),
            kinds: KINDS.iter().map(|kind| kind.source()).collect(),
            seed: search.rng.random(),
        };
        let inputs: Vec<_> = rows
            .iter()
            .map(|&row| clip(&plain(&search.task(row).input), LONGEST_INPUT).into_owned())
            .collect();
        let mut driver = Driver {
            policy: Policy::new(settings, Likeness::new(&inputs)),
            proposer: Proposer::new(rows, &train, self.most_examples),
            rollouts: VecDeque::new(),
            proposals: BTreeMap::new(),
        };
        let ended = driver.drive(search).await;
        if matches!(ended, Err(Error::BudgetSpent(_))) {
            driver.wind_down(search).await;
        }
        search.lead(Candidate(driver.policy.verdict()))?;
        ended
    }
}

/// Carries out the policy's steps. The policy numbers candidates and rows as the search does.
struct Driver {
    policy: Policy,
    proposer: Proposer,
    rollouts: VecDeque<Pending>,
    proposals: BTreeMap<usize, (Candidate, Option<Coming>)>,
}

impl Driver {
    async fn drive(&mut self, search: &mut Search) -> Result<()> {
        loop {
            match self.policy.step(|leader| self.proposer.on_offer(search, Candidate(leader))) {
                Step::StartRollout(rollout) => {
                    self.rollouts
                        .push_back(search.engine.start(Candidate(rollout.candidate), Row(rollout.row))?);
                }
                Step::AwaitRollout => self.await_rollout(search).await?,
                Step::StartProposal(proposal) => {
                    let coming = self.proposer.start(search, &proposal)?;
                    self.proposals.insert(proposal.id, (Candidate(proposal.parent), coming));
                }
                Step::AwaitProposal(id) => self.await_proposal(search, id).await?,
                Step::Finish => return search.require_slots(),
            }
        }
    }

    async fn await_rollout(&mut self, search: &mut Search) -> Result<()> {
        let pending = self.rollouts.pop_front().expect("the policy awaits what it started");
        let (candidate, row) = (pending.candidate, pending.row);
        let mut ended = search.engine.finish(pending).await;
        let seed_is_running =
            self.rollouts.iter().any(|other| (other.candidate, other.row) == (Candidate::SEED, row));
        if ended.is_ok() && search.engine.table.needs_seed(candidate, row) && !seed_is_running {
            ended = search.engine.run([(Candidate::SEED, row)]).await;
        }
        let handicap = TIE_BREAK * search.engine.table.failures(candidate, &[row]) as f64;
        self.policy.scored(search.score(candidate, row).map(|score| score - handicap * score.abs().max(1.0)));
        ended.and_then(|()| if self.rollouts.is_empty() { search.require_slots() } else { Ok(()) })
    }

    async fn await_proposal(&mut self, search: &mut Search, id: usize) -> Result<()> {
        let child = match self.proposals.remove(&id).expect("the policy awaits what it started") {
            (parent, Some(coming)) => {
                let advice = search.engine.in_time(coming).await?;
                search.follow(parent, advice)?
            }
            (_, None) => None,
        };
        self.policy.proposed(child.map(|child| Child {
            growth: (search.size(child) as f64).ln_1p() - (search.size(Candidate::SEED) as f64).ln_1p(),
            seen: search.seen(child).iter().map(|row| row.0).collect(),
        }));
        search.lead(Candidate(self.policy.verdict()))
    }

    /// Lets the work in flight end. Cancelled, it would be paid for at the most that it could have used.
    async fn wind_down(&mut self, search: &mut Search) {
        while !self.rollouts.is_empty() {
            let _ = self.await_rollout(search).await;
        }
        for coming in std::mem::take(&mut self.proposals).into_values().filter_map(|(_, coming)| coming) {
            if let Ok(advice) = search.engine.in_time(coming).await {
                search.engine.budget.charge_critic(advice.usage);
            }
        }
    }
}
