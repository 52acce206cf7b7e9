//! Reads function signatures.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Block, Error, FnArg, GenericArgument, GenericParam, Ident, Pat, PatType, PathArguments, Result,
    ReturnType, Signature, Type,
};

pub fn parameters(signature: &Signature) -> impl Iterator<Item = &PatType> {
    signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(parameter) => Some(parameter),
        FnArg::Receiver(_) => None,
    })
}

pub fn name_of(parameter: &PatType) -> Result<&Ident> {
    match &*parameter.pat {
        Pat::Ident(pattern) => Ok(&pattern.ident),
        other => Err(Error::new_spanned(
            other,
            "give this parameter a plain name, since the name has a meaning here",
        )),
    }
}

pub fn refuse_generics(signature: &Signature, what: &str) -> Result<()> {
    let generic =
        signature.generics.params.iter().find(|parameter| !matches!(parameter, GenericParam::Lifetime(_)));
    let opaque = parameters(signature)
        .map(|parameter| referent(&parameter.ty))
        .find(|ty| matches!(ty, Type::ImplTrait(_)));
    match generic.map(ToTokens::to_token_stream).or(opaque.map(ToTokens::to_token_stream)) {
        Some(tokens) => {
            Err(Error::new_spanned(tokens, format!("{what} cannot be generic; use a concrete type")))
        }
        None => Ok(()),
    }
}

/// The type without the invisible brackets that `macro_rules!` adds.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        other => other,
    }
}

pub fn is_reference(ty: &Type) -> bool {
    matches!(bare(ty), Type::Reference(_))
}

pub fn refuse_mutable_reference(ty: &Type) -> Result<()> {
    match bare(ty) {
        Type::Reference(reference) if reference.mutability.is_some() => Err(Error::new_spanned(
            reference.mutability,
            "remove `mut`: this parameter is only lent for reading",
        )),
        _ => Ok(()),
    }
}

/// `T` for `&T`, and any other type as it is.
pub fn referent(ty: &Type) -> &Type {
    match bare(ty) {
        Type::Reference(reference) => bare(&reference.elem),
        other => other,
    }
}

/// Whether this is the type `name` or a reference to it, under any path.
pub fn is_named(ty: &Type, name: &str) -> bool {
    matches!(referent(ty), Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == name))
}

/// The type that owns what a parameter takes: `String` for `&str`, `Vec<T>` for `&[T]`, `T` for `&T`.
pub fn owned(ty: &Type) -> TokenStream {
    match referent(ty) {
        Type::Slice(slice) => {
            let item = &slice.elem;
            quote_spanned!(ty.span()=> ::std::vec::Vec<#item>)
        }
        text if is_named(text, "str") => quote_spanned!(ty.span()=> ::std::string::String),
        other => other.to_token_stream(),
    }
}

/// Passes an owned `value` as a parameter of this type.
pub fn pass(value: TokenStream, ty: &Type) -> TokenStream {
    if is_reference(ty) { quote!(&#value) } else { value }
}

/// Passes a borrowed `Llm` as a parameter of this type.
pub fn pass_llm(llm: TokenStream, ty: &Type) -> TokenStream {
    if is_reference(ty) { llm } else { quote!(::core::clone::Clone::clone(#llm)) }
}

/// What a function returns.
pub struct Returned {
    /// The type, or the success type of a `Result`.
    pub value: TokenStream,
    pub span: Span,
    fallible: bool,
}

impl Returned {
    pub fn of(signature: &Signature) -> Self {
        let ReturnType::Type(_, ty) = &signature.output else {
            return Self { value: quote!(()), span: signature.ident.span(), fallible: false };
        };
        let success = match bare(ty) {
            Type::Path(path) => path.path.segments.last().and_then(|last| match &last.arguments {
                PathArguments::AngleBracketed(generics) if last.ident.to_string().ends_with("Result") => {
                    generics.args.iter().find(|argument| matches!(argument, GenericArgument::Type(_)))
                }
                _ => None,
            }),
            _ => None,
        };
        let value = success.map_or_else(|| ty.to_token_stream(), ToTokens::to_token_stream);
        Self { value, span: last_span(ty), fallible: success.is_some() }
    }

    /// A call's value as a `Result` with a boxed error.
    pub fn boxing_error(&self, call: TokenStream) -> TokenStream {
        let value = Ident::new("__returned", self.span);
        let result = match self.fallible {
            true => quote_spanned!(self.span=> ::agentl::__private::boxing_error(#value)),
            false => quote!(::core::result::Result::<_, ::agentl::BoxError>::Ok(#value)),
        };
        quote!({ let #value = #call; #result })
    }
}

/// The span of a type's own name, since a stable compiler cannot join the spans of a whole path.
fn last_span(ty: &Type) -> Span {
    match bare(ty) {
        Type::Path(path) => path.path.segments.last().map_or(ty.span(), |last| last.ident.span()),
        other => other.span(),
    }
}

pub fn awaited(signature: &Signature, call: TokenStream) -> TokenStream {
    if signature.asyncness.is_some() { quote!(#call.await) } else { call }
}

/// Makes an async body run as the agent `name`, so that the trace says who did what.
pub fn run_as_agent(name: &str, signature: &Signature, body: &mut Block) {
    let llm = parameters(signature)
        .find(|parameter| is_named(&parameter.ty, "Llm"))
        .and_then(|llm| name_of(llm).ok());
    let llm =
        llm.map_or(quote!(::core::option::Option::None), |llm| quote!(::core::option::Option::Some(&#llm)));
    let output = match &signature.output {
        ReturnType::Type(_, ty) => ty.to_token_stream(),
        ReturnType::Default => quote!(()),
    };
    *body = syn::parse_quote!({
        ::agentl::__private::Member::start(#name, #llm).run::<#output, _>(async move #body).await
    });
}
