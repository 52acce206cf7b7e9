//! Chooses from a fixed list.

use super::Optimizer;
use crate::error::{Error, Result};
use crate::evaluate::Candidate;
use crate::evaluate::search::{Proposal, REPEAT, Search};
use crate::resource::{PromptTemplate, Resources};

/// Runs each of a fixed list of candidates on the same rows, and picks the best.
///
/// ```
/// let list = agentl::Candidates::prompts("system", ["Be brief.", "Answer with one word."]);
/// ```
#[derive(Debug, Clone)]
pub struct Candidates(Vec<Resources>);

impl Candidates {
    /// Each candidate sets any prompts and values.
    pub fn new(candidates: impl IntoIterator<Item = Resources>) -> Self {
        Self(candidates.into_iter().collect())
    }

    /// Each candidate is a text for the prompt `name`.
    pub fn prompts(name: &str, texts: impl IntoIterator<Item = impl Into<PromptTemplate>>) -> Self {
        Self::new(texts.into_iter().map(|text| Resources::new().with_prompt(name, text)))
    }
}

impl Optimizer for Candidates {
    async fn optimize(&self, search: &mut Search) -> Result<()> {
        // Nothing is learnt from training rows here, so they serve for choosing too.
        let (mut rows, wanted) = (search.rows(), self.0.len() + 1);
        rows.truncate(search.remaining() / wanted);
        if rows.is_empty() {
            return Err(Error::Setup(format!(
                "the budget is too small to run {wanted} candidates, the seed included"
            )));
        }
        let mut field = vec![Candidate::SEED];
        search.run(&field, &rows).await?;
        for (number, changes) in (1..).zip(&self.0) {
            match search.combine(Candidate::SEED, changes) {
                Err(problem) if problem != REPEAT => {
                    return Err(Error::Setup(format!("candidate {number}: {problem}")));
                }
                Err(_) => {}
                Ok(_) => {
                    field.extend(search.propose(Candidate::SEED, Proposal::new("listed", changes.clone()))?)
                }
            }
        }
        search.choose(&field, &rows).await
    }
}
