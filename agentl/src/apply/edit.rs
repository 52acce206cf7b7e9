//! The edits that give one slot its trained value.

use quote::ToTokens;
use serde_json::Value;
use syn::punctuated::Punctuated;
use syn::{Expr, LitStr, Meta, Stmt, Token};

use super::Edit;
use super::locate::Declaration;
use super::syntax::{is_printable, literal, string};
use crate::resource::slot::{Domain, Slot, SlotKind};
use crate::resource::{Example, Resource};

type Edits = Result<Vec<Edit>, String>;

pub(super) fn edits(declaration: &Declaration, slot: &Slot, trained: &Resource) -> Edits {
    match (&slot.kind, &*slot.seed, trained) {
        (SlotKind::Prompt, Resource::Prompt(seed), Resource::Prompt(trained)) => {
            let mut edits = instruction(declaration, &seed.text, &trained.text)?;
            edits.extend(examples(declaration, &seed.examples, &trained.examples)?);
            Ok(edits)
        }
        (SlotKind::Tool, Resource::Prompt(seed), Resource::Prompt(trained)) => {
            description(declaration, &seed.text, &trained.text)
        }
        (SlotKind::Value(domain), _, Resource::Value(trained)) => {
            value(declaration, domain, slot.source.as_ref().map_or("", |source| &source.body), trained)
        }
        _ => Err("has a value of the wrong kind".into()),
    }
}

/// No edits if the source has the trained value already, and an error if it no longer has the seed.
fn replace<T: PartialEq + ?Sized>(
    found: &T,
    seed: &T,
    trained: &T,
    edits: impl FnOnce() -> Vec<Edit>,
) -> Edits {
    match (found == trained, found == seed) {
        (true, _) => Ok(Vec::new()),
        (_, true) => Ok(edits()),
        _ => Err("has changed in the source since it was trained; train again, or undo that change".into()),
    }
}

fn instruction(declaration: &Declaration, seed: &str, trained: &str) -> Edits {
    const UNSUPPORTED: &str = "is not a string or `include_str!(\"file\")`; move its text into one of these";
    let [Stmt::Expr(body, None)] = &declaration.function.block.stmts[..] else {
        return Err(UNSUPPORTED.into());
    };
    match (string(body), body) {
        (Some(found), _) => replace(&*found, seed, trained, || {
            vec![declaration.edit(declaration.range(body), &literal(trained))]
        }),
        (_, Expr::Macro(call)) if call.mac.path.is_ident("include_str") => {
            let path = declaration
                .path
                .with_file_name(call.mac.parse_body::<LitStr>().map_err(|_| UNSUPPORTED)?.value());
            let found = std::fs::read_to_string(&path)
                .map_err(|error| format!("includes {}: {error}", path.display()))?;
            replace(&*found, seed, trained, || {
                vec![Edit { path, range: 0..found.len(), text: trained.into() }]
            })
        }
        _ if seed == trained => Ok(Vec::new()),
        _ => Err(UNSUPPORTED.into()),
    }
}

fn examples(declaration: &Declaration, seed: &[Example], trained: &[Example]) -> Edits {
    let list = option(declaration, "examples");
    let example = |pair: &Expr| match pair {
        Expr::Tuple(pair) => {
            Some(Example { user: string(pair.elems.first()?)?, assistant: string(pair.elems.last()?)? })
        }
        _ => None,
    };
    let found: Option<Vec<_>> = items(list.as_ref()).iter().map(example).collect();
    replace(&*found.ok_or("has examples that are not string literals")?, seed, trained, || {
        let indent = declaration.indent();
        let line = |example: &Example| {
            format!("{indent}    ({}, {}),\n", literal(&example.user), literal(&example.assistant))
        };
        let array = format!("[\n{}{indent}]", trained.iter().map(line).collect::<String>());
        let end = declaration.range(&declaration.attribute.meta).end;
        vec![match (&list, &declaration.attribute.meta) {
            (Some(list), _) => declaration.edit(declaration.range(list), &array),
            (None, Meta::List(options)) => {
                let (start, comma) = (
                    options.delimiter.span().open().byte_range().end,
                    if options.tokens.is_empty() { "" } else { ", " },
                );
                declaration.edit(start..start, &format!("examples = {array}{comma}"))
            }
            (None, _) => declaration.edit(end..end, &format!("(examples = {array})")),
        }]
    })
}

fn description(declaration: &Declaration, seed: &str, trained: &str) -> Edits {
    let comments = declaration.function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some((attribute, string(&doc.value)?)),
        _ => None,
    });
    let comments: Vec<_> = comments.collect();
    let lines: Vec<_> = comments.iter().map(|(_, line)| line.strip_prefix(' ').unwrap_or(line)).collect();
    replace(&*lines.join("\n"), seed, trained, || {
        let comment = |line: &str| match line {
            "" => "///".into(),
            _ if is_printable(line) && !line.ends_with(' ') => format!("/// {line}"),
            _ => format!("#[doc = {:?}]", format!(" {line}")),
        };
        let text: String =
            trained.split('\n').map(|line| format!("{}\n{}", comment(line), declaration.indent())).collect();
        let texts = std::iter::once(text.as_str()).chain(std::iter::repeat(""));
        comments
            .iter()
            .zip(texts)
            .map(|((old, _), text)| declaration.edit(declaration.range_with_space(old), text))
            .collect()
    })
}

fn value(declaration: &Declaration, domain: &Domain, seed_body: &str, trained: &Value) -> Edits {
    let [Stmt::Expr(body, None)] = &declaration.function.block.stmts[..] else {
        return Err("has a body of more than one expression".into());
    };
    // A searched value is one of those in the attribute, so its own spelling can be copied from there.
    let listed = |name: &str, all: &[Value], value: &Value| {
        let list = option(declaration, name);
        let item = items(list.as_ref()).get(all.iter().position(|choice| choice == value)?)?.clone();
        match string(&item) {
            Some(text) => (*value == text).then(|| format!("{}.into()", literal(&text))),
            None => Some(declaration.text(&item).to_owned()),
        }
    };
    let expression = match (domain, trained) {
        (Domain::Choices(all), _) => listed("choices", all, trained)
            .map(|text| if trained.is_string() { text.trim_end_matches(".into()").into() } else { text }),
        (Domain::Subset(all), Value::Array(some)) => {
            let some: Option<Vec<_>> = some.iter().map(|item| listed("subset", all, item)).collect();
            some.map(|some| format!("vec![{}]", some.join(", ")))
        }
        (_, Value::Number(_) | Value::Bool(_)) => Some(trained.to_string()),
        _ => None,
    };
    let expression =
        expression.ok_or_else(|| format!("has the value {trained}, which its attribute does not list"))?;
    let squeezed = |code: &str| code.replace(char::is_whitespace, "");
    let found = squeezed(&body.to_token_stream().to_string());
    replace(&found, &squeezed(seed_body), &squeezed(&expression), || {
        vec![declaration.edit(declaration.range(body), &expression)]
    })
}

/// The value of `name = ..` in the macro's attribute.
fn option(declaration: &Declaration, name: &str) -> Option<Expr> {
    let options =
        declaration.attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok()?;
    options.into_iter().find_map(|option| match option {
        Meta::NameValue(option) if option.path.is_ident(name) => Some(option.value),
        _ => None,
    })
}

fn items(list: Option<&Expr>) -> Vec<Expr> {
    match list {
        Some(Expr::Array(array)) => array.elems.iter().cloned().collect(),
        _ => Vec::new(),
    }
}
