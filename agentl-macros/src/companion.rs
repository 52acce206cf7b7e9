//! What the macros share: each leaves its function callable, and adds a struct of the same name.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Error, Expr, ExprLit, Ident, Item, ItemFn, Lit, Result, Visibility};

/// One attribute macro for functions, as its options.
pub trait Attribute: Default {
    const NAME: &str;
    /// The options beside `name`, for a message.
    const OPTIONS: &str;

    /// Takes one option, or returns `false` for an unknown one.
    fn option(&mut self, option: &ParseNestedMeta) -> Result<bool>;

    fn expand(self, function: ItemFn, companion: &Companion) -> Result<TokenStream>;

    /// What to emit beside an error, so that code which uses the function gives no further errors.
    fn fallback(function: ItemFn, companion: &Companion) -> TokenStream;
}

/// The struct that carries what a macro generates. Braces keep it out of the function's namespace.
pub struct Companion {
    pub ident: Ident,
    visibility: Visibility,
    function: Ident,
}

pub fn expand<A: Attribute>(options: TokenStream, item: TokenStream) -> TokenStream {
    let function = match syn::parse2(item.clone()) {
        Ok(Item::Fn(function)) => function,
        Ok(_) => {
            return with_error(
                Error::new(proc_macro2::Span::call_site(), format!("`#[{}]` goes on a function", A::NAME)),
                item,
            );
        }
        Err(_) => return item,
    };
    if let Some(receiver) = function.sig.receiver() {
        let fix = match A::NAME {
            "lit_agent" => "for an agent with state, move `#[lit_agent]` to the `impl` block".into(),
            name => format!("`#[{name}]` goes on a free function; move this one out of its `impl` block"),
        };
        let mut function = function.clone();
        function.block = syn::parse_quote!({ ::core::unreachable!() });
        return with_error(Error::new_spanned(receiver, fix), quote!(#[allow(unused)] #function));
    }
    let mut name = None;
    let options = parse::<A>(options, &mut name);
    let (visibility, ident) = (function.vis.clone(), function.sig.ident.clone());
    let companion = Companion { ident: name.unwrap_or(ident.clone()), visibility, function: ident };
    let expansion = options.and_then(|options| options.expand(function.clone(), &companion));
    expansion.unwrap_or_else(|error| with_error(error, A::fallback(function, &companion)))
}

pub fn parse<A: Attribute>(tokens: TokenStream, name: &mut Option<Ident>) -> Result<A> {
    let (mut options, mut seen) = (A::default(), Vec::new());
    let parser = syn::meta::parser(|option| {
        let key = option.path.to_token_stream().to_string();
        if seen.contains(&key) {
            return Err(option.error(format!("`{key}` is given twice")));
        }
        if key == "name" {
            let without_quotes =
                |error: Error| Error::new(error.span(), "write the name without quotes: `name = other`");
            *name = Some(option.value()?.parse().map_err(without_quotes)?);
        } else if !options.option(&option)? {
            return Err(option.error(format!(
                "`#[{}]` has no option `{key}`; it takes {} and `name`",
                A::NAME,
                A::OPTIONS
            )));
        }
        seen.push(key);
        Ok(())
    });
    if let Some(proc_macro2::TokenTree::Literal(value)) = tokens.clone().into_iter().next() {
        return Err(Error::new(
            value.span(),
            format!("name this option; `#[{}]` takes {} and `name`", A::NAME, A::OPTIONS),
        ));
    }
    parser.parse2(tokens)?;
    Ok(options)
}

pub fn with_error(error: Error, item: TokenStream) -> TokenStream {
    let error = error.into_compile_error();
    quote!(#error #item)
}

pub fn is_string_literal(expression: &Expr) -> bool {
    matches!(expression, Expr::Lit(ExprLit { lit: Lit::Str(_), .. }))
}

impl Companion {
    /// The name in traces, breakdowns and prompt files.
    pub fn key(&self) -> String {
        self.ident.unraw().to_string()
    }

    pub fn definition(&self) -> TokenStream {
        let Self { ident, visibility, .. } = self;
        quote! {
            #[doc(hidden)]
            #[allow(non_camel_case_types, dead_code)]
            #visibility struct #ident {}
        }
    }

    /// The struct, with a constant of its own type.
    pub fn definition_with(&self, constant: &str) -> TokenStream {
        let (ident, definition) = (&self.ident, self.definition());
        let constant = quote::format_ident!("{constant}");
        quote! {
            #definition
            impl #ident {
                #[allow(dead_code, missing_docs)]
                pub const #constant: Self = Self {};
            }
        }
    }

    /// The struct, with a registered slot that `seed` completes: a method call on a `Declaration`.
    pub fn definition_of_slot(&self, frozen: bool, seed: TokenStream) -> TokenStream {
        let (ident, definition, key) = (&self.ident, self.definition(), self.key());
        let function = self.function.unraw().to_string();
        let place = quote_spanned!(self.function.span()=> ::core::file!(), ::core::line!());
        quote! {
            #definition
            impl ::agentl::__private::Declared for #ident {
                fn slot() -> &'static ::std::sync::Arc<::agentl::Slot> {
                    static SLOT: ::std::sync::OnceLock<::std::sync::Arc<::agentl::Slot>> = ::std::sync::OnceLock::new();
                    SLOT.get_or_init(|| {
                        let folder = ::core::option_env!("CARGO_MANIFEST_DIR").unwrap_or_default();
                        ::agentl::__private::Declaration { name: #key, frozen: #frozen, source: (folder, #place, #function) }.#seed
                    })
                }
            }
            ::agentl::__private::inventory::submit! {
                ::agentl::__private::Registration(<#ident as ::agentl::__private::Declared>::slot)
            }
        }
    }

    pub fn slot(&self) -> TokenStream {
        let ident = &self.ident;
        quote!(<#ident as ::agentl::__private::Declared>::slot())
    }

    /// A function whose body is data, and its slot, both emptied after an error.
    pub fn emptied(&self, mut function: ItemFn) -> TokenStream {
        function.block = syn::parse_quote!({ ::core::unreachable!() });
        let definition = self.definition_of_slot(true, quote!(tool("")));
        quote!(#[allow(unused)] #function #definition)
    }
}
