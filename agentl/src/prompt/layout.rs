//! Fills in a declared prompt about as quickly as `format!`, by parsing its text once for each thread.

use std::cell::RefCell;
use std::fmt::{Display, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::LocalKey;

use super::Prompt;
use crate::resource::installed;
use crate::resource::slot::Slot;
use crate::template::pieces;

/// Room for a short value.
const LIKELY_VALUE: usize = 32;

/// Where a thread keeps one prompt's layout.
pub type LayoutCache = RefCell<Option<Rc<Layout>>>;

/// The text that a prompt has outside training, cut at its placeholders.
pub struct Layout {
    generation: u64,
    /// Literal text, each with the index of the argument that follows it.
    pieces: Vec<(String, Option<usize>)>,
    capacity: usize,
}

type Argument<'a> = (&'static str, &'a dyn Display);

/// The prompt of a declared slot. Its arguments are written straight into the text that it is likely to have.
#[inline]
pub fn prompt(
    slot: &'static Arc<Slot>,
    cache: &'static LocalKey<LayoutCache>,
    arguments: &[Argument],
) -> Prompt {
    let generation = installed::generation();
    let layout = cache.with_borrow_mut(|cached| match cached {
        Some(layout) if layout.generation == generation => layout.clone(),
        stale => stale.insert(Layout::new(slot, generation, arguments).into()).clone(),
    });
    let mut prompt = Prompt::of(std::borrow::Cow::Borrowed(slot));
    (prompt.values, prompt.filled_in) = (String::with_capacity(layout.capacity), Some(generation));
    for (literal, argument) in &layout.pieces {
        prompt.values.push_str(literal);
        if let Some(&(name, value)) = argument.map(|index| &arguments[index]) {
            let start = prompt.values.len();
            write!(prompt.values, "{value}").expect("writing to a string");
            prompt.arguments.push((name.into(), start..prompt.values.len()));
        }
    }
    prompt
}

impl Layout {
    fn new(slot: &Slot, generation: u64, arguments: &[Argument]) -> Self {
        let value = installed::value_of(slot);
        let text = value.as_prompt().map_or("", |template| &template.text);
        let index = |name: &str| arguments.iter().position(|(argument, _)| *argument == name);
        let pieces = pieces(text).map(|(literal, name)| (literal, name.and_then(index))).collect();
        Self { generation, pieces, capacity: text.len() + LIKELY_VALUE * arguments.len() }
    }
}
