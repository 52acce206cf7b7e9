//! `#[reward]`

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, Expr, Ident, ItemFn, Result, ReturnType};

use crate::companion::{Attribute, Companion, is_string_literal};
use crate::signature::{self, Returned, is_named, is_reference, name_of, parameters, referent};

#[derive(Default)]
pub struct Options {
    weight: Option<TokenStream>,
}

impl Attribute for Options {
    const NAME: &str = "reward";
    const OPTIONS: &str = "`weight = 0.5`";

    fn option(&mut self, option: &ParseNestedMeta) -> Result<bool> {
        if option.path.is_ident("weight") {
            self.weight = Some(weight(&option.value()?.parse()?)?);
        }
        Ok(option.path.is_ident("weight"))
    }

    fn expand(self, function: ItemFn, companion: &Companion) -> Result<TokenStream> {
        let signature = &function.sig;
        signature::refuse_generics(signature, "a reward")?;
        if matches!(signature.output, ReturnType::Default) {
            return Err(Error::new_spanned(
                &signature.ident,
                "a reward returns its score; add `-> bool` or `-> f64`",
            ));
        }
        let attempt = Ident::new("attempt", Span::mixed_site());
        let (mut bounds, mut arguments) = (Vec::new(), Vec::new());
        for parameter in parameters(signature) {
            let (name, ty) = (name_of(parameter)?, &*parameter.ty);
            let (key, wanted) = (name.to_string(), referent(ty));
            let field = Ident::new(
                key.strip_prefix('_')
                    .filter(|rest| rest.starts_with(char::is_alphabetic))
                    .unwrap_or(key.trim_start_matches("r#")),
                name.span(),
            );
            let (owner, lender) = match field.to_string().as_str() {
                "input" => (quote!(AgentInput), quote!(InputAs)),
                "expected" => (quote!(AgentExpected), quote!(ExpectedAs)),
                "output" => (quote!(AgentOutput), quote!(OutputAs)),
                kind @ ("trace" | "llm") => {
                    let type_name = if kind == "llm" { "Llm" } else { "Trace" };
                    if !is_reference(ty) || !is_named(ty, type_name) {
                        return Err(Error::new_spanned(
                            ty,
                            format!("the type of `{kind}` is `&agentl::{type_name}`"),
                        ));
                    }
                    arguments.push(quote!(#attempt.#field));
                    continue;
                }
                _ => {
                    let message = format!(
                        "a reward has no `{key}`; name this `input`, `expected`, `output`, `trace` or `llm`"
                    );
                    return Err(Error::new_spanned(name, message));
                }
            };
            signature::refuse_mutable_reference(ty)?;
            if !is_reference(ty) {
                let borrowed = if is_named(ty, "String") {
                    "str".into()
                } else {
                    quote!(#ty).to_string().replace(' ', "")
                };
                return Err(Error::new_spanned(ty, format!("take this by reference: `{key}: &{borrowed}`")));
            }
            bounds.push(quote_spanned!(ty.span()=> #owner: ::agentl::__private::#lender<#wanted>));
            arguments.push(quote!(<#owner as ::agentl::__private::#lender<#wanted>>::lend(#attempt.#field)));
        }
        let (ident, returned) = (&signature.ident, Returned::of(signature));
        let call = signature::awaited(signature, quote!(#ident(#(#arguments),*)));
        let score = Ident::new("__score", returned.span);
        let convert = quote_spanned!(returned.span=> ::agentl::IntoScore::into_score(#score));
        let implementation = implement(companion, self.weight, &bounds, quote!(let #score = #call; #convert));
        Ok(quote!(#function #implementation))
    }

    fn fallback(function: ItemFn, companion: &Companion) -> TokenStream {
        let implementation = implement(companion, None, &[], quote!(::core::unreachable!()));
        quote!(#[allow(unused)] #function #implementation)
    }
}

pub fn weight(expression: &Expr) -> Result<TokenStream> {
    if is_string_literal(expression) {
        return Err(Error::new_spanned(expression, "write the weight as a number, without quotes"));
    }
    Ok(quote_spanned!(expression.span()=> ::agentl::__private::weight(#expression)))
}

fn implement(
    companion: &Companion,
    weight: Option<TokenStream>,
    bounds: &[TokenStream],
    body: TokenStream,
) -> TokenStream {
    let (ident, key, definition) = (&companion.ident, companion.key(), companion.definition_with("REWARD"));
    let (attempt, weight) = (Ident::new("attempt", Span::mixed_site()), weight.unwrap_or(quote!(1.0)));
    quote! {
        #definition
        impl<AgentInput: Sync, AgentExpected: Sync, AgentOutput: Sync> ::agentl::Reward<AgentInput, AgentExpected, AgentOutput> for #ident
        where
            #(#bounds,)*
        {
            fn name(&self) -> ::std::string::String {
                #key.into()
            }

            fn weight(&self) -> f64 {
                #weight
            }

            #[allow(unused_variables)]
            async fn score(
                &self,
                #attempt: ::agentl::reward::Attempt<'_, AgentInput, AgentExpected, AgentOutput>,
            ) -> ::core::result::Result<::core::option::Option<::agentl::Score>, ::agentl::BoxError> {
                #body
            }
        }
    }
}
