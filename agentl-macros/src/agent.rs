//! `#[lit_agent]`

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parse;
use syn::spanned::Spanned;
use syn::{
    Error, Expr, Ident, ImplItem, ImplItemFn, ItemFn, ItemImpl, Path, ReceiverKind, Result, Signature, Token,
    Type,
};

use crate::companion::{self, Attribute, Companion, with_error};
use crate::reward::weight;
use crate::signature::{self, Returned, is_named, name_of, parameters};

#[derive(Default)]
pub struct Options {
    expected: Option<Type>,
    rewards: Vec<Expr>,
    prompts: Vec<Path>,
    example: Option<Expr>,
    member: Option<Span>,
}

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(block) = syn::parse2::<ItemImpl>(item.clone()) else {
        return companion::expand::<Options>(options, item);
    };
    let mut name = None;
    let expansion = companion::parse::<Options>(options, &mut name)
        .and_then(|options| options.expand_impl(block.clone(), name));
    expansion.unwrap_or_else(|error| {
        let (header, body) = (impl_header(&block), placeholder_body());
        with_error(error, quote!(#[allow(unused)] #block #header { #body }))
    })
}

impl Attribute for Options {
    const NAME: &str = "lit_agent";
    const OPTIONS: &str = "`rewards(..)`, `expected = Type`, `prompts(..)`, `example = function`, `member`";

    fn option(&mut self, option: &ParseNestedMeta) -> Result<bool> {
        match option.path.get_ident().map(Ident::to_string).unwrap_or_default().as_str() {
            "expected" if !option.input.peek(Token![=]) => {
                return Err(option.error("write `expected = YourLabelType`"));
            }
            "expected" => self.expected = Some(option.value()?.parse()?),
            "example" => self.example = Some(option.value()?.parse()?),
            "rewards" => self.rewards = list(option, "rewards")?,
            "prompts" => self.prompts = list(option, "prompts")?,
            "member" => self.member = Some(option.path.span()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn expand(self, mut function: ItemFn, companion: &Companion) -> Result<TokenStream> {
        let (ident, function_name) = (&companion.ident, &function.sig.ident);
        let body = self.trait_body(&companion.key(), &function.sig, quote!(#function_name))?;
        let definition = companion.definition_with("AGENT");
        let implementation =
            body.map(|body| quote!(#definition impl ::agentl::LitAgent for #ident { #body }));
        signature::run_as_agent(&companion.key(), &function.sig, &mut function.block);
        Ok(quote!(#function #implementation))
    }

    fn fallback(function: ItemFn, companion: &Companion) -> TokenStream {
        let (ident, definition, body) =
            (&companion.ident, companion.definition_with("AGENT"), placeholder_body());
        quote!(#[allow(unused)] #function #definition impl ::agentl::LitAgent for #ident { #body })
    }
}

impl Options {
    fn expand_impl(self, mut block: ItemImpl, name: Option<Ident>) -> Result<TokenStream> {
        if let Some((path, _)) = &block.trait_ {
            return Err(Error::new_spanned(
                path,
                "`#[lit_agent]` writes the `LitAgent` impl; put it on the type's own `impl` block",
            ));
        }
        let name = match (name, &*block.self_ty) {
            (Some(name), _) => name.unraw().to_string(),
            (None, Type::Path(ty)) => {
                ty.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
            }
            (None, other) => other.to_token_stream().to_string(),
        };
        let (header, self_type) = (impl_header(&block), block.self_ty.clone());
        let method = agent_method(&mut block)?;
        let method_name = &method.sig.ident;
        let body = self.trait_body(&name, &method.sig, quote!(<#self_type>::#method_name))?;
        let implementation = body.map(|body| quote!(#header { #body }));
        signature::run_as_agent(&name, &method.sig, &mut method.block);
        Ok(quote!(#block #implementation))
    }

    /// The items of the `LitAgent` impl, which a member has none of.
    fn trait_body(
        &self,
        name: &str,
        signature: &Signature,
        function: TokenStream,
    ) -> Result<Option<TokenStream>> {
        if signature.asyncness.is_none() {
            return Err(Error::new_spanned(signature.fn_token, "an agent is async; write `async fn`"));
        }
        if let Some(member) = self.member {
            let scored = !self.rewards.is_empty() || self.expected.is_some() || !self.prompts.is_empty();
            let message =
                "a `member` is trained through the agent that calls it; remove `member` or the other options";
            return if scored { Err(Error::new(member, message)) } else { Ok(None) };
        }
        signature::refuse_generics(signature, "an agent's function")?;
        let mut tasks = parameters(signature).filter(|parameter| !is_named(&parameter.ty, "Llm"));
        let Some(task) = tasks.next() else {
            return Err(Error::new_spanned(
                &signature.ident,
                "an agent takes its task; add a parameter such as `question: &str`",
            ));
        };
        if let Some(second) = tasks.next() {
            let message = "an agent takes one task and an `&Llm`; put the task's parts in a struct, and keep any other state in `self`, with `#[lit_agent]` on an `impl` block";
            return Err(Error::new_spanned(second, message));
        }
        signature::refuse_mutable_reference(&task.ty)?;

        let [input, llm] = ["input", "llm"].map(|name| Ident::new(name, Span::mixed_site()));
        let arguments = parameters(signature).map(|parameter| match is_named(&parameter.ty, "Llm") {
            true => signature::pass_llm(quote!(#llm), &parameter.ty),
            false => signature::pass(quote!(#input), &parameter.ty),
        });
        let receiver = signature.receiver().map(|_| quote!(self,));
        let returned = Returned::of(signature);
        let call = returned.boxing_error(quote!(#function(#receiver #(#arguments),*).await));
        let rollout = quote_spanned! {signature.ident.span()=>
            #[allow(unused_variables)]
            async fn rollout
        };

        let (input_type, output_type) = (signature::owned(&task.ty), &returned.value);
        let expected_type = self.expected.as_ref().map_or(quote!(()), signature::owned);
        let field = name_of(task)
            .map_or("input".into(), |name| name.unraw().to_string().trim_start_matches('_').to_owned());
        let rewards = self.rewards(returned.span)?;
        let prompts = self
            .prompts
            .iter()
            .map(|path| listed(path, quote_spanned!(path.span()=> ::agentl::__private::name_of::<Listed>())));
        let example = self.example.as_ref().map(|example| {
            let text = quote_spanned!(example.span()=> ::std::string::ToString::to_string(&(#example)(expected)));
            let expected = Ident::new("expected", example.span());
            quote!(fn example(&self, #expected: &Self::Expected) -> ::core::option::Option<::std::string::String> { #text.into() })
        });
        Ok(Some(quote! {
            type Input = #input_type;
            type Expected = #expected_type;
            type Output = #output_type;

            const INPUT_FIELD: &'static str = #field;

            #rollout(&self, #input: Self::Input, #llm: &::agentl::Llm) -> ::core::result::Result<Self::Output, ::agentl::BoxError> #call

            fn rewards(&self) -> ::agentl::Rewards<Self::Input, Self::Expected, Self::Output> {
                #rewards
            }

            fn name(&self) -> ::std::string::String {
                #name.into()
            }

            fn prompts(&self) -> ::std::vec::Vec<::std::string::String> {
                ::std::vec![#(#prompts),*]
            }

            #example
        }))
    }

    fn rewards(&self, output: Span) -> Result<TokenStream> {
        if self.rewards.is_empty() {
            return match &self.expected {
                Some(expected) => {
                    Err(Error::new_spanned(expected, "only rewards see the label; add `rewards(..)`"))
                }
                None => Ok(quote_spanned!(output=> ::agentl::Rewards::own())),
            };
        }
        let mut rewards = quote!(::agentl::Rewards::<Self::Input, Self::Expected, Self::Output>::new());
        for entry in &self.rewards {
            let (reward, weight) = match entry {
                Expr::Assign(weighted) => (&*weighted.left, Some(weight(&weighted.right)?)),
                plain => (plain, None),
            };
            let value = match reward {
                Expr::Path(path) => listed(&path.path, quote_spanned!(path.span()=> Listed::REWARD)),
                other => other.to_token_stream(),
            };
            rewards.extend(match weight {
                Some(weight) => quote_spanned!(reward.span()=> .weighted(#value, #weight)),
                None => quote_spanned!(reward.span()=> .with(#value)),
            });
        }
        Ok(rewards)
    }
}

/// Evaluates `expression` with `Listed` as the struct of the function at `path`, or as a stand-in if it has none.
fn listed(path: &Path, expression: TokenStream) -> TokenStream {
    quote_spanned!(path.span()=> {
        #[allow(unused_imports)]
        use {::agentl::__private::unmarked::*, #path as Listed};
        #expression
    })
}

fn list<T: Parse>(option: &ParseNestedMeta, name: &str) -> Result<Vec<T>> {
    if !option.input.peek(syn::token::Paren) {
        return Err(option.error(format!("list them in parentheses: `{name}(first, second)`")));
    }
    let items;
    syn::parenthesized!(items in option.input);
    let items: Vec<T> = items.parse_terminated(T::parse, Token![,])?.into_iter().collect();
    if items.is_empty() {
        Err(option.error(format!("list at least one, or remove `{name}()`")))
    } else {
        Ok(items)
    }
}

/// The block's only async method, or else the one named `rollout`.
fn agent_method(block: &mut ItemImpl) -> Result<&mut ImplItemFn> {
    let methods = block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(method) if method.sig.asyncness.is_some() && method.sig.receiver().is_some() => {
            Some(method)
        }
        _ => None,
    });
    let mut methods: Vec<_> = methods.collect();
    let chosen = match methods.iter().position(|method| method.sig.ident == "rollout") {
        Some(index) => methods.swap_remove(index),
        None if methods.len() == 1 => methods.swap_remove(0),
        None if methods.is_empty() => {
            return Err(Error::new_spanned(
                &block.self_ty,
                "this block needs the agent's method: `async fn run(&self, task: &Task, llm: &Llm)`",
            ));
        }
        None => {
            let message = "which async method is the agent? Name it `rollout`, or move the others to another `impl` block";
            return Err(Error::new_spanned(&methods[1].sig.ident, message));
        }
    };
    match chosen
        .sig
        .receiver()
        .filter(|receiver| !matches!(receiver.kind, ReceiverKind::Reference(_, _, None)))
    {
        Some(receiver) => Err(Error::new_spanned(
            receiver,
            "rollouts run together, so take `&self`; keep what changes in a `Mutex`",
        )),
        None => Ok(chosen),
    }
}

fn impl_header(block: &ItemImpl) -> TokenStream {
    let (self_type, mut generics) = (&block.self_ty, block.generics.clone());
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.push(syn::parse_quote!(#self_type: Send + Sync + 'static));
    }
    let (parameters, _, bounds) = generics.split_for_impl();
    quote!(impl #parameters ::agentl::LitAgent for #self_type #bounds)
}

fn placeholder_body() -> TokenStream {
    quote! {
        type Input = ();
        type Expected = ();
        type Output = ();

        async fn rollout(&self, _: (), _: &::agentl::Llm) -> ::core::result::Result<(), ::agentl::BoxError> {
            ::core::unreachable!()
        }

        fn rewards(&self) -> ::agentl::Rewards<(), (), ()> {
            ::core::unreachable!()
        }
    }
}
