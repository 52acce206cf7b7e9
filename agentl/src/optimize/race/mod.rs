//! The default optimiser. `policy` decides, `proposer` writes candidates, and this file carries out the steps.

mod likeness;
mod policy;
mod posterior;
mod proposer;

use std::collections::{HashMap, VecDeque};

use rand::RngExt;

use self::likeness::Likeness;
use self::policy::{Child, Policy, Settings, Step};
use self::proposer::{KINDS, Proposer};
use super::Optimizer;
use crate::error::Result;
use crate::evaluate::search::Search;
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
        let settings = Settings {
            rows: rows.len(),
            budget: search.remaining(),
            concurrency: search.engine.concurrency(),
            kinds: KINDS.iter().map(|kind| kind.source()).collect(),
            seed: search.rng.random(),
        };
        let inputs: Vec<_> = rows
            .iter()
            .map(|&row| clip(&plain(&search.task(row).input), LONGEST_INPUT).into_owned())
            .collect();
        let mut policy = Policy::new(settings, Likeness::new(&inputs));
        let ended = drive(search, &mut policy, Proposer::new(rows, self.most_examples)).await;
        search.lead(Candidate(policy.verdict()))?;
        ended
    }
}

/// The policy numbers candidates and rows as the search does.
async fn drive(search: &mut Search, policy: &mut Policy, mut proposer: Proposer) -> Result<()> {
    let (mut rollouts, mut proposals) = (VecDeque::new(), HashMap::new());
    loop {
        match policy.step(|leader| proposer.on_offer(search, Candidate(leader))) {
            Step::StartRollout(rollout) => {
                rollouts.push_back(search.engine.start(Candidate(rollout.candidate), Row(rollout.row))?)
            }
            Step::AwaitRollout => {
                let pending = rollouts.pop_front().expect("the policy awaits what it started");
                let (candidate, row) = (pending.candidate, pending.row);
                search.engine.finish(pending).await?;
                if rollouts.is_empty() {
                    search.require_slots()?;
                }
                let seed_is_running =
                    rollouts.iter().any(|other| (other.candidate, other.row) == (Candidate::SEED, row));
                if search.engine.table.needs_seed(candidate, row) && !seed_is_running {
                    search.engine.run([(Candidate::SEED, row)]).await?;
                }
                let handicap = TIE_BREAK * search.engine.table.failures(candidate, &[row]) as f64;
                policy.scored(
                    search.score(candidate, row).map(|score| score - handicap * score.abs().max(1.0)),
                );
            }
            Step::StartProposal(proposal) => {
                proposals
                    .insert(proposal.id, (Candidate(proposal.parent), proposer.start(search, &proposal)?));
            }
            Step::AwaitProposal(id) => {
                let (parent, advice) = proposals.remove(&id).expect("the policy awaits what it started");
                let child = match advice {
                    Some(advice) => {
                        let advice = search.engine.in_time(advice).await?;
                        search.follow(parent, advice)?
                    }
                    None => None,
                };
                policy.proposed(child.map(|child| Child {
                    growth: (search.size(child) as f64).ln_1p()
                        - (search.size(Candidate::SEED) as f64).ln_1p(),
                    seen: search.seen(child).iter().map(|row| row.0).collect(),
                }));
                search.lead(Candidate(policy.verdict()))?;
            }
            Step::Finish => return search.require_slots(),
        }
    }
}
