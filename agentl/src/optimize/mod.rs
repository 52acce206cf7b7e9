//! Optimisers. Each is a small policy over a [`Search`].

mod apo;
mod blame;
mod candidates;
mod critic;
mod examples;
mod few_shot;
mod merge;
mod race;
mod tune;

use futures::future::BoxFuture;

pub use self::apo::Apo;
pub use self::candidates::Candidates;
pub use self::few_shot::FewShot;
pub use self::race::Race;
use crate::error::Result;
use crate::evaluate::search::Search;

/// A way to look for better resources. The trainer tests its winner and gives the verdict.
///
/// ```
/// use agentl::{Candidate, Optimizer, Proposal, Resources, Search};
///
/// /// Tries one sentence at the end of each prompt.
/// struct Append(&'static str);
///
/// impl Optimizer for Append {
///     async fn optimize(&self, search: &mut Search) -> agentl::Result<()> {
///         let (rows, mut field) = (search.val_rows(), vec![Candidate::SEED]);
///         search.run(&field, &rows).await?;
///         for slot in search.slots() {
///             let Some(seed) = slot.value_in(search.resources(Candidate::SEED)).as_prompt() else { continue };
///             let changes = Resources::new().with_prompt(slot.name(), format!("{} {}", seed.text, self.0));
///             field.extend(search.propose(Candidate::SEED, Proposal::new("suffix", changes))?);
///         }
///         search.run(&field, &rows).await?;
///         search.lead(search.rank(&field, &rows)[0])
///     }
/// }
/// ```
pub trait Optimizer: Send + Sync + 'static {
    /// Searches, and names its best candidate with [`Search::lead`].
    ///
    /// Pass errors on with `?`. When the budget runs out, the latest leader wins.
    fn optimize(&self, search: &mut Search) -> impl Future<Output = Result<()>> + Send;
}

pub(crate) trait BoxedOptimizer: Send + Sync {
    fn optimize<'a>(&'a self, search: &'a mut Search) -> BoxFuture<'a, Result<()>>;
}

impl<O: Optimizer> BoxedOptimizer for O {
    fn optimize<'a>(&'a self, search: &'a mut Search) -> BoxFuture<'a, Result<()>> {
        Box::pin(Optimizer::optimize(self, search))
    }
}
