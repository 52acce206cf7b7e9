//! The `prompts.toml` format.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;

use super::slot::{Slot, declared, name_clash};
use super::{Example, PromptTemplate, Resource, Resources};
use crate::digest::hex_digest;
use crate::error::{Error, Result};
use crate::files::{read_file, write_file};
use crate::text::{line_at, listed};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<Name: Ord> {
    format: u32,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    prompts: BTreeMap<Name, Entry>,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    values: BTreeMap<Name, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// How the run that wrote this ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<String>,
    /// The hash of the seed that this was trained from.
    #[serde(skip_serializing_if = "Option::is_none")]
    seed: Option<String>,
    /// Set for a slot that no macro declares, which the registry therefore cannot check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    runtime: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// TOML has no null, so a tunable that is `None` has no `value`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    value: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    examples: Vec<Example>,
}

/// Writes these slots' values under `resources`. Other entries in the file, such as another agent's, stay.
/// Without `replace`, so does any that was trained from the same seed.
pub(crate) fn save(
    path: &Path,
    resources: &Resources,
    slots: &[Arc<Slot>],
    verdict: &str,
    replace: bool,
) -> Result<()> {
    let old = if path.exists() { read_file(path)? } else { String::new() };
    let mut file: File<String> = if old.trim().is_empty() {
        File::default()
    } else {
        Text::new(&old, &path.display().to_string()).parse()?
    };
    file.format = FORMAT;
    for slot in slots {
        let earlier = file.prompts.get(&slot.name).or(file.values.get(&slot.name));
        if !replace
            && earlier.is_some_and(|entry| entry.seed.as_ref().is_none_or(|seed| *seed == slot.seed_hash()))
        {
            continue;
        }
        let (name, runtime) = (slot.name.clone(), slot.source.is_none());
        let entry = Entry {
            verdict: Some(verdict.into()),
            seed: Some(slot.seed_hash()),
            runtime,
            ..Entry::default()
        };
        match slot.value_in(resources).clone() {
            Resource::Prompt(PromptTemplate { text, examples }) => {
                file.prompts.insert(name, Entry { text: Some(text), examples, ..entry })
            }
            Resource::Value(value) => file.values.insert(name, Entry { value, ..entry }),
        };
    }
    let body = toml::to_string_pretty(&file)
        .map_err(|error| Error::Setup(format!("a trained value cannot be written as TOML: {error}")))?;
    write_file(path, &format!("# Trained by agentl. Use it with `agentl::load`.\n{body}"))
}

impl Resources {
    /// Reads a `prompts.toml` and checks it against this program, without putting it to use.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Text::new(&read_file(path)?, &path.display().to_string()).resources(true)
    }
}

/// A file's contents, and its name for messages.
pub(crate) struct Text<'a> {
    contents: String,
    origin: &'a str,
}

impl<'a> Text<'a> {
    pub(crate) fn new(contents: &str, origin: &'a str) -> Self {
        // Git on Windows rewrites line ends, and a prompt must not change with them.
        Self { contents: contents.replace("\r\n", "\n"), origin }
    }

    fn error(&self, offset: usize, problem: &str) -> Error {
        Error::data(format!("{}:{}", self.origin, line_at(&self.contents, offset)), problem)
    }

    fn parse<Name: Ord + DeserializeOwned>(&self) -> Result<File<Name>> {
        #[derive(Deserialize)]
        struct Version {
            format: Option<u32>,
        }
        let malformed =
            |error: toml::de::Error| self.error(error.span().map_or(0, |span| span.start), error.message());
        match toml::from_str::<Version>(&self.contents).map_err(malformed)?.format {
            Some(FORMAT) => toml::from_str(&self.contents).map_err(malformed),
            Some(other) => Err(self.error(
                0,
                &format!("the file has format {other}, and this agentl reads {FORMAT}; upgrade agentl"),
            )),
            None => Err(self.error(0, &format!("a prompt file starts with `format = {FORMAT}`"))),
        }
    }

    /// The values in the file. `for_this_program` checks them against the slots that macros declared.
    pub(crate) fn resources(&self, for_this_program: bool) -> Result<Resources> {
        let file = self.parse::<Spanned<String>>()?;
        let mut resources = Resources::new();
        let prompts = file.prompts.into_iter().map(|entry| (true, entry));
        for (is_prompt, (name, entry)) in prompts.chain(file.values.into_iter().map(|entry| (false, entry))) {
            let fail = |problem: &str| self.error(name.span().start, problem);
            let resource = match (is_prompt, entry.text) {
                (true, Some(text)) if entry.value.is_null() => {
                    Resource::Prompt(PromptTemplate { text, examples: entry.examples })
                }
                (false, None) if entry.examples.is_empty() => Resource::Value(entry.value),
                _ => {
                    return Err(fail(
                        "an entry under `prompts` takes `text`, and one under `values` takes `value`",
                    ));
                }
            };
            let is_declared = || declared().any(|slot| slot.name == *name.get_ref());
            let unchecked = !for_this_program || entry.runtime && !is_declared();
            if unchecked
                || applies(name.get_ref(), &resource, entry.seed).map_err(|problem| fail(&problem))?
            {
                resources = resources.with(name.get_ref(), resource.into());
            }
        }
        Ok(resources)
    }
}

/// Checks an entry against its slot. One that only repeats an old seed does not apply: the source is newer.
fn applies(name: &str, resource: &Resource, trained_from: Option<String>) -> Result<bool, String> {
    let slot = match declared().filter(|slot| slot.name == name).collect::<Vec<_>>()[..] {
        [] => {
            let mut known: Vec<_> = declared().map(|slot| slot.name()).collect();
            known.sort_unstable();
            return Err(format!(
                "this program has no prompt, tool or tunable named `{name}`; it has {}",
                listed(known)
            ));
        }
        [slot] => slot,
        [first, second, ..] => return Err(name_clash(first, second)),
    };
    // A seed that equals the trained value was written into the source by `apply`.
    match trained_from.filter(|seed| *seed != slot.seed_hash() && *slot.seed != *resource) {
        None => slot.check(resource).map(|()| true),
        Some(old_seed) if old_seed == hex_digest(resource) => Ok(false),
        Some(_) => Err(format!(
            "`{name}` has been edited at {} since it was trained, and this file would hide the edit; \
             train again, or delete this entry's `seed` line to use it anyway",
            slot.place()
        )),
    }
}
