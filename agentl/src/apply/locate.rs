//! Finds the function that declares a slot.

use std::ops::Range;
use std::path::{Path, PathBuf};

use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, ItemFn};

use super::Edit;
use crate::resource::slot::{Slot, SlotKind};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) struct Declaration {
    pub(super) path: PathBuf,
    source: String,
    pub(super) function: ItemFn,
    /// The macro's own attribute.
    pub(super) attribute: Attribute,
}

pub(super) fn declaration(slot: &Slot) -> Result<Declaration, String> {
    let place = slot.source.as_ref().ok_or("has no source to write to; load it from a prompt file")?;
    // `file!()` is relative to the workspace, which is the package's folder or one above it.
    let folder = Path::new(&place.manifest_dir);
    let paths = || folder.ancestors().map(|root| root.join(&place.file)).filter(|path| path.is_file());
    let path = paths().filter(|path| path.starts_with(folder)).last().or(paths().next());
    let path = path.ok_or("is in a file that is not on this machine")?;
    if std::env::var_os("CARGO_HOME").is_some_and(|downloads| path.starts_with(downloads)) {
        return Err("belongs to a downloaded dependency; load it from a prompt file".into());
    }
    let source = std::fs::read_to_string(&path).map_err(|error| format!("cannot be read: {error}"))?;
    let file: syn::File = syn::parse_str(&source.replacen(
        BYTE_ORDER_MARK,
        "   ",
        usize::from(source.starts_with(BYTE_ORDER_MARK)),
    ))
    .map_err(|error| format!("is in a file that does not parse: {error}"))?;

    let macro_name = match slot.kind {
        SlotKind::Prompt => "optimizable_prompt",
        SlotKind::Tool => "tool",
        SlotKind::Value(_) => "tunable",
    };
    let mut finder = Finder { function: &place.function, macro_name, found: Vec::new() };
    finder.visit_file(&file);
    if finder.found.len() > 1 {
        finder.found.retain(|(function, _)| function.sig.ident.span().start().line == place.line as usize);
    }
    let (function, attribute) =
        finder.found.pop().ok_or("is no longer there, or is made by another macro")?;
    Ok(Declaration { path, source, function, attribute })
}

struct Finder<'a> {
    function: &'a str,
    macro_name: &'a str,
    found: Vec<(ItemFn, Attribute)>,
}

impl Visit<'_> for Finder<'_> {
    fn visit_item_fn(&mut self, function: &ItemFn) {
        let is_ours = |attribute: &&Attribute| {
            attribute.path().segments.last().is_some_and(|last| last.ident == self.macro_name)
        };
        if let Some(attribute) =
            function.attrs.iter().find(is_ours).filter(|_| function.sig.ident.unraw() == self.function)
        {
            self.found.push((function.clone(), attribute.clone()));
        }
        visit::visit_item_fn(self, function);
    }
}

impl Declaration {
    pub(super) fn range(&self, node: &impl Spanned) -> Range<usize> {
        let range = node.span().byte_range();
        // A doc comment's span takes in the `\r` of a Windows line end.
        range.start..range.end - usize::from(self.source[..range.end].ends_with('\r'))
    }

    pub(super) fn text(&self, node: &impl Spanned) -> &str {
        &self.source[self.range(node)]
    }

    /// The white space that the attribute's line starts with.
    pub(super) fn indent(&self) -> &str {
        let line = self.source[..self.range(&self.attribute).start].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start().len()]
    }

    /// A node's range with the white space after it.
    pub(super) fn range_with_space(&self, node: &impl Spanned) -> Range<usize> {
        let range = self.range(node);
        range.start..self.source.len() - self.source[range.end..].trim_start().len()
    }

    /// An edit with this file's line ends, which the compiler reads as `\n` either way.
    pub(super) fn edit(&self, range: Range<usize>, text: &str) -> Edit {
        let text = if self.source.contains("\r\n") { text.replace('\n', "\r\n") } else { text.into() };
        Edit { path: self.path.clone(), range, text }
    }
}
