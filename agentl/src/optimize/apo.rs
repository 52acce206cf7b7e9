//! Automatic prompt optimisation: textual gradients with beam search (Pryzant et al., 2023).

use futures::future::try_join_all;
use rand::seq::IndexedRandom;

use super::Optimizer;
use super::blame::Blame;
use super::critic::{APPLY_CRITIQUE, Brief, CRITIQUE};
use crate::error::{Error, Result};
use crate::evaluate::consult::{Advice, Consultation};
use crate::evaluate::search::{Proposal, Search};
use crate::evaluate::{Candidate, Row};
use crate::llm::Llm;
use crate::template::placeholders;
use crate::text::listed;

/// Agent Lightning's algorithm: critique a prompt from a few rollouts, edit it, and keep a beam of the best.
///
/// It trains every prompt that the agent reads. A round's calls run together, and no candidate runs twice on
/// a row. If the budget is too small for the whole beam, each round has fewer branches.
///
/// ```
/// let apo = agentl::Apo::new().beam_width(2).branch_factor(2).beam_rounds(2);
/// ```
#[derive(Debug, Clone)]
pub struct Apo {
    beam_width: usize,
    branch_factor: usize,
    beam_rounds: usize,
    gradient_batch_size: usize,
    val_batch_size: usize,
    critic: Option<Llm>,
    editor: Option<Llm>,
    critique_prompt: String,
    edit_prompt: String,
}

impl Default for Apo {
    fn default() -> Self {
        Self {
            beam_width: 4,
            branch_factor: 4,
            beam_rounds: 3,
            gradient_batch_size: 4,
            val_batch_size: 16,
            critic: None,
            editor: None,
            critique_prompt: CRITIQUE.into(),
            edit_prompt: APPLY_CRITIQUE.into(),
        }
    }
}

impl Apo {
    /// A beam of 4, with 4 branches, for 3 rounds.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many candidates survive each round.
    pub fn beam_width(self, beam_width: usize) -> Self {
        Self { beam_width, ..self }
    }

    /// How many children each of them gets.
    pub fn branch_factor(self, branch_factor: usize) -> Self {
        Self { branch_factor, ..self }
    }

    /// How many rounds there are.
    pub fn beam_rounds(self, beam_rounds: usize) -> Self {
        Self { beam_rounds, ..self }
    }

    /// How many training rows a critique is made from. The default is 4.
    pub fn gradient_batch_size(self, gradient_batch_size: usize) -> Self {
        Self { gradient_batch_size, ..self }
    }

    /// How many validation rows choose each round's beam. The default is 16.
    pub fn val_batch_size(self, val_batch_size: usize) -> Self {
        Self { val_batch_size, ..self }
    }

    /// The model that writes critiques. The default is the trainer's critic.
    pub fn critic(self, critic: Llm) -> Self {
        Self { critic: Some(critic), ..self }
    }

    /// The model that edits prompts. The default is the one that writes critiques.
    pub fn editor(self, editor: Llm) -> Self {
        Self { editor: Some(editor), ..self }
    }

    /// Replaces the request for a critique. It must hold `{prompt}` and `{cases}`, and may hold `{role}`.
    pub fn critique_prompt(self, template: impl Into<String>) -> Self {
        Self { critique_prompt: template.into(), ..self }
    }

    /// Replaces the request for an edit. It must hold `{prompt}` and `{critique}`, and may hold `{role}`, `{cases}`
    /// and `{rules}` (about placeholders). Ask for the result between `<prompt>` tags or in a fenced block.
    pub fn edit_prompt(self, template: impl Into<String>) -> Self {
        Self { edit_prompt: template.into(), ..self }
    }

    fn check(&self) -> Result<()> {
        if [self.beam_width, self.branch_factor, self.gradient_batch_size, self.val_batch_size].contains(&0) {
            return Err(Error::Setup(
                "Apo's beam width, branch factor and batch sizes must be at least 1".into(),
            ));
        }
        for (name, template, needed) in
            [("critique", &self.critique_prompt, "cases"), ("edit", &self.edit_prompt, "critique")]
        {
            let (found, known) = (placeholders(template), ["prompt", needed, "cases", "role", "rules"]);
            if !found.contains("prompt")
                || !found.contains(needed)
                || found.iter().any(|name| !known.contains(name))
            {
                let found = listed(found);
                return Err(Error::Setup(format!(
                    "Apo's {name} prompt must hold {{prompt}} and {{{needed}}}, and may hold {{role}} and {{rules}}; it holds {found}"
                )));
            }
        }
        Ok(())
    }

    /// Runs each parent on a batch of its own, then critiques and edits them all at once.
    async fn branch(
        &self,
        search: &mut Search,
        blame: &mut Blame,
        parents: Vec<Candidate>,
    ) -> Result<Vec<Candidate>> {
        let train = search.train_rows();
        let size = if train == search.val_rows() { train.len().div_ceil(2) } else { train.len() }
            .min(self.gradient_batch_size);
        let mut batch =
            |parent| train.sample(&mut search.rng, size).map(|&row| (parent, row)).collect::<Vec<_>>();
        let batches: Vec<_> = parents.iter().map(|&parent| batch(parent)).collect();
        search.run_pairs(batches.concat()).await?;

        let critic = self.critic.clone().unwrap_or_else(|| search.critic.clone());
        let (mut asked, mut revisions) = (Vec::new(), Vec::new());
        for (parent, mut batch) in parents.into_iter().zip(batches) {
            batch.retain(|&(_, row)| search.score(parent, row).is_some());
            if !batch.is_empty()
                && search.critic_calls_left() >= 2
                && let Some(suspect) = blame.suspect(search, parent, &batch)?
                && let (Some(first), Some(second)) = (search.consultation(), search.consultation())
            {
                asked.push(parent);
                revisions.push(self.revise(Brief::new(search, parent, suspect)?, &critic, [first, second]));
            }
        }
        let mut children = Vec::new();
        for (parent, advice) in asked.into_iter().zip(search.engine.in_time(try_join_all(revisions)).await?) {
            children.extend(search.follow(parent, advice)?);
        }
        Ok(children)
    }

    async fn revise(
        &self,
        brief: Brief,
        critic: &Llm,
        [first, second]: [Consultation; 2],
    ) -> Result<Advice<Proposal>> {
        let review = first.ask(critic, |room| brief.request(&self.critique_prompt, "", room)).await?;
        let review = review.and_then(|reply| {
            Some(reply.text).filter(|text| !text.trim().is_empty()).ok_or("the critique was empty".into())
        });
        let critique = match review.result {
            Ok(critique) => critique,
            Err(rejection) => return Ok(Advice { result: Err(rejection), usage: review.usage }),
        };
        let editor = self.editor.as_ref().unwrap_or(critic);
        let mut edit = second.ask(editor, |room| brief.request(&self.edit_prompt, &critique, room)).await?;
        edit.usage += review.usage;
        Ok(edit.and_then(|reply| brief.proposal("rewrite", &reply, Some(&critique))))
    }
}

impl Optimizer for Apo {
    async fn optimize(&self, search: &mut Search) -> Result<()> {
        self.check()?;
        let mut val = search.val_rows();
        // The seed and each round's best run on all of these, which may take half the budget.
        val.truncate((search.remaining() / (2 * (self.beam_rounds + 1))).max(1));
        let (mut beam, mut blame) = (vec![Candidate::SEED], Blame::default());
        search.run(&beam, &val).await?;
        for rounds_left in (1..=self.beam_rounds).rev() {
            let batch: Vec<Row> = val.sample(&mut search.rng, self.val_batch_size).copied().collect();
            let for_branches = (search.remaining() / rounds_left).saturating_sub(val.len());
            let branches = (for_branches / (self.gradient_batch_size + batch.len()))
                .clamp(1, self.beam_width * self.branch_factor);
            let children = self
                .branch(search, &mut blame, beam.iter().copied().cycle().take(branches).collect())
                .await?;
            if children.is_empty() {
                continue;
            }
            beam.extend(children);
            search.run(&beam, &batch).await?;
            beam = search.rank(&beam, &batch);
            beam.truncate(self.beam_width);
            search.choose(&[search.leader, beam[0]], &val).await?;
        }
        Ok(())
    }
}
