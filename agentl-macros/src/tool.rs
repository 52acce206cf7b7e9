//! `#[tool]`

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Meta, Result, Type};

use crate::companion::{Attribute, Companion};
use crate::signature::{self, Returned, is_named, name_of, parameters, referent};

#[derive(Default)]
pub struct Options {
    frozen: bool,
    handoff: bool,
}

impl Attribute for Options {
    const NAME: &str = "tool";
    const OPTIONS: &str = "`handoff`, `frozen`";

    fn option(&mut self, option: &ParseNestedMeta) -> Result<bool> {
        if option.path.is_ident("description") {
            return Err(option.error("write the description as the function's `///` doc comment"));
        }
        let (frozen, handoff) = (option.path.is_ident("frozen"), option.path.is_ident("handoff"));
        self.frozen |= frozen;
        self.handoff |= handoff;
        Ok(frozen || handoff)
    }

    fn expand(self, mut function: ItemFn, companion: &Companion) -> Result<TokenStream> {
        let signature = &function.sig;
        signature::refuse_generics(signature, "a tool")?;
        let description = doc_comment(&function.attrs);
        if description.is_empty() {
            return Err(Error::new_spanned(
                &signature.ident,
                "add a `///` doc comment: it tells the model what the tool does",
            ));
        }
        if self.handoff && signature.asyncness.is_none() {
            return Err(Error::new_spanned(signature.fn_token, "a handoff is an agent; write `async fn`"));
        }

        let call = Ident::new("call", Span::mixed_site());
        let (mut readers, mut schema, mut values, mut arguments) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, parameter) in parameters(signature).enumerate() {
            let ty = &*parameter.ty;
            signature::refuse_mutable_reference(ty)?;
            if is_named(ty, "Llm") {
                arguments.push(signature::pass_llm(quote!(&#call.llm), ty));
            } else if matches!(referent(ty), Type::Slice(slice) if is_named(&slice.elem, "Message")) {
                arguments.push(quote!(&#call.history));
            } else {
                let name = name_of(parameter)?.unraw().to_string().trim_start_matches('_').to_owned();
                let [reader, value] =
                    ["reader", "value"].map(|role| format_ident!("{role}{index}", span = Span::mixed_site()));
                let (owned, about) = (signature::owned(ty), doc_comment(&parameter.attrs));
                let parameter =
                    quote_spanned!(ty.span()=> ::agentl::__private::Parameter::<#owned>::new(#name));
                readers.push(quote!(let #reader = #parameter;));
                schema.push(quote!(.with(&#reader, #about)));
                values.push((quote!(let #value = #reader.take(&mut #call);), quote!(let #value = #value?;)));
                arguments.push(signature::pass(quote!(#value), ty));
            }
        }
        let (take, unwrap): (Vec<_>, Vec<_>) = values.into_iter().unzip();
        let (name, returned) = (&signature.ident, Returned::of(signature));
        let result = returned.boxing_error(signature::awaited(signature, quote!(#name(#(#arguments),*))));
        let result = quote_spanned!(returned.span=> ::agentl::__private::tool_result(#result));
        let (slot, handoff) = (companion.slot(), self.handoff);
        let define = quote! {
            #(#readers)*
            ::agentl::__private::Signature::default() #(#schema)* .define(#slot, #handoff, move |#[allow(unused_mut)] mut #call| {
                #(#take)*
                ::std::boxed::Box::pin(async move {
                    #call.finish()?;
                    #(#unwrap)*
                    #result
                })
            })
        };
        let definition = companion.definition_of_slot(self.frozen, quote!(tool(#description)));
        let constant = constant(companion, define);
        if handoff {
            signature::run_as_agent(&companion.key(), &function.sig, &mut function.block);
        }
        remove_parameter_docs(&mut function);
        // A trained description may hold an indented line, which rustdoc would run as Rust.
        for attribute in function.attrs.iter_mut().filter(|attribute| attribute.path().is_ident("doc")) {
            let doc = &attribute.meta;
            *attribute = syn::parse_quote!(#[cfg_attr(not(doctest), #doc)]);
        }
        Ok(quote!(#function #definition #constant))
    }

    fn fallback(mut function: ItemFn, companion: &Companion) -> TokenStream {
        remove_parameter_docs(&mut function);
        let (emptied, constant) =
            (companion.emptied(function), constant(companion, quote!(::core::unreachable!())));
        quote!(#emptied #constant)
    }
}

fn constant(companion: &Companion, define: TokenStream) -> TokenStream {
    let ident = &companion.ident;
    quote! {
        impl #ident {
            #[allow(dead_code, missing_docs)]
            pub const TOOL: ::agentl::Tool = ::agentl::Tool::declared(Self::definition);

            fn definition() -> &'static ::agentl::__private::Definition {
                static TOOL: ::std::sync::OnceLock<::agentl::__private::Definition> = ::std::sync::OnceLock::new();
                TOOL.get_or_init(|| { #define })
            }
        }
    }
}

/// The text of `///` lines, each without the space after the slashes.
fn doc_comment(attributes: &[syn::Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let lines: Vec<_> = lines.collect();
    lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

/// Rust allows no doc comments on parameters, so they go once they are in the schema.
fn remove_parameter_docs(function: &mut ItemFn) {
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(parameter) = input {
            parameter.attrs.retain(|attribute| !attribute.path().is_ident("doc"));
        }
    }
}
