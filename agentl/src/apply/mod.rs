//! Writes trained values back into the Rust source, and changes nothing else.

mod edit;
mod locate;
mod syntax;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::files::write_file;
use crate::resource::Resources;
use crate::resource::slot::Slot;
use crate::trainer::outcome::Outcome;

/// New text for a part of a file.
struct Edit {
    path: PathBuf,
    range: Range<usize>,
    text: String,
}

impl Outcome {
    /// Writes what was kept into the source that declares it, and returns the files that changed.
    ///
    /// After a rebuild the program needs no prompt file. If any of those prompts has been edited since
    /// training, nothing is written.
    pub fn apply(&self) -> Result<Vec<PathBuf>> {
        apply(&self.slots, &self.resources)
    }
}

pub(crate) fn apply(slots: &[Arc<Slot>], resources: &Resources) -> Result<Vec<PathBuf>> {
    let mut by_file = BTreeMap::<PathBuf, Vec<Edit>>::new();
    for slot in slots.iter().filter(|slot| *slot.value_in(resources) != *slot.seed) {
        let refuse = |problem: String| {
            Error::Setup(format!("nothing was written: `{}` ({}) {problem}", slot.name, slot.place()))
        };
        let declaration = locate::declaration(slot).map_err(refuse)?;
        for edit in edit::edits(&declaration, slot, slot.value_in(resources)).map_err(refuse)? {
            by_file.entry(edit.path.clone()).or_default().push(edit);
        }
    }
    let rewritten = by_file
        .into_iter()
        .map(|(path, edits)| Ok((spliced(&path, edits)?, path)))
        .collect::<Result<Vec<_>>>()?;
    rewritten.into_iter().map(|(text, path)| write_file(&path, &text).map(|()| path)).collect()
}

fn spliced(path: &Path, mut edits: Vec<Edit>) -> Result<String> {
    let mut text = std::fs::read_to_string(path).map_err(Error::file(path))?;
    edits.sort_by_key(|edit| edit.range.start);
    if edits.windows(2).any(|pair| pair[0].range.end > pair[1].range.start) {
        return Err(Error::Setup(format!(
            "nothing was written: two prompts share the text in {}",
            path.display()
        )));
    }
    edits.iter().rev().for_each(|edit| text.replace_range(edit.range.clone(), &edit.text));
    Ok(text)
}
