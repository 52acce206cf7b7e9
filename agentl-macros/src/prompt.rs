//! `#[optimizable_prompt]`

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, Expr, ItemFn, Result, ReturnType, Stmt};

use crate::companion::{Attribute, Companion, is_string_literal};
use crate::signature::{is_named, name_of, parameters};

#[derive(Default)]
pub struct Options {
    frozen: bool,
    examples: Option<Expr>,
}

impl Attribute for Options {
    const NAME: &str = "optimizable_prompt";
    const OPTIONS: &str = "`examples = [(\"user\", \"reply\")]`, `frozen`";

    fn option(&mut self, option: &ParseNestedMeta) -> Result<bool> {
        if option.path.is_ident("frozen") {
            self.frozen = true;
        } else if option.path.is_ident("examples") {
            self.examples = Some(examples(option.value()?.parse()?)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn expand(self, mut function: ItemFn, companion: &Companion) -> Result<TokenStream> {
        let signature = &function.sig;
        if let Some(keyword) = signature.asyncness {
            return Err(Error::new_spanned(keyword, "remove `async`: a prompt is only text"));
        }
        match &signature.output {
            ReturnType::Type(_, ty) if is_named(ty, "Prompt") => {}
            ReturnType::Type(_, ty) => {
                return Err(Error::new_spanned(
                    ty,
                    "return `agentl::Prompt`; call `.to_string()` on it where you need text",
                ));
            }
            ReturnType::Default => {
                return Err(Error::new_spanned(&signature.ident, "add the return type: `-> agentl::Prompt`"));
            }
        }
        let text = template(&function)?;
        let arguments = parameters(signature).map(name_of).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = arguments.iter().map(|argument| argument.unraw().to_string()).collect();

        let all_known = quote_spanned! {text.span()=>
            if let ::core::option::Option::Some(complaint) = ::agentl::__private::unknown_placeholder(#text, &[#(#names),*]) {
                ::core::panic!("{}", complaint.as_str());
            }
        };
        let all_used = arguments.iter().zip(&names).map(|(argument, name)| {
            let message = format!("the prompt never uses `{name}`: put `{{{name}}}` in its text, or remove the parameter");
            quote_spanned!(argument.span()=> if !::agentl::__private::has_placeholder(#text, #name) { ::core::panic!("{}", #message); })
        });
        // One constant, so that a misspelt placeholder is one error and not two.
        let check = quote!(#[allow(long_running_const_eval)] const _: () = { #all_known #(#all_used)* };);

        let examples = self.examples.map_or(quote!([]), |examples| quote!(#examples));
        let definition = companion.definition_of_slot(self.frozen, quote!(prompt(#text, &#examples)));
        let slot = companion.slot();
        let values = arguments
            .iter()
            .zip(&names)
            .map(|(argument, name)| quote_spanned!(argument.span()=> (#name, &#argument)));
        function.block = syn::parse_quote!({
            ::std::thread_local!(static __LAYOUT: ::agentl::__private::LayoutCache = const { ::std::cell::RefCell::new(::core::option::Option::None) });
            ::agentl::__private::prompt(#slot, &__LAYOUT, &[#(#values),*])
        });
        Ok(quote!(#function #definition #check))
    }

    fn fallback(function: ItemFn, companion: &Companion) -> TokenStream {
        companion.emptied(function)
    }
}

fn examples(list: Expr) -> Result<Expr> {
    const SHAPE: &str = "write examples as pairs: `examples = [(\"what the user says\", \"the reply\")]`";
    let Expr::Array(array) = &list else { return Err(Error::new_spanned(list, SHAPE)) };
    match array.elems.iter().find(|example| !matches!(example, Expr::Tuple(pair) if pair.elems.len() == 2)) {
        Some(example) => Err(Error::new_spanned(example, SHAPE)),
        None => Ok(list),
    }
}

/// The body, which must be text that is known at compile time.
fn template(function: &ItemFn) -> Result<Expr> {
    const ONE_STRING: &str =
        "the body must be one string, or `include_str!(..)`; pass anything computed as a parameter";
    let body = match &function.block.stmts[..] {
        [Stmt::Expr(body, None)] => body.clone(),
        [Stmt::Expr(body, Some(semicolon))] if is_string_literal(body) => {
            return Err(Error::new_spanned(semicolon, "remove this `;`: the string is the prompt"));
        }
        [first, ..] => return Err(Error::new_spanned(first, ONE_STRING)),
        [] => return Err(Error::new_spanned(&function.block, "write the prompt here, as a string")),
    };
    match &body {
        Expr::Macro(call) if call.mac.path.is_ident("format") => Err(Error::new_spanned(
            &call.mac.path,
            "remove `format!`: write the string alone, and each `{parameter}` is filled in",
        )),
        Expr::MethodCall(call) if is_string_literal(&call.receiver) => Err(Error::new_spanned(
            &call.method,
            format!("remove `.{}()`: write the string alone", call.method),
        )),
        Expr::Macro(_) | Expr::Path(_) | Expr::Group(_) => Ok(body),
        _ if is_string_literal(&body) => Ok(body),
        _ => Err(Error::new_spanned(body, ONE_STRING)),
    }
}
