//! `#[tunable]`

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprRange, ItemFn, RangeLimits, Result, ReturnType, Stmt, Type};

use crate::companion::{Attribute, Companion, is_string_literal};
use crate::signature::is_reference;

#[derive(Default)]
pub struct Options {
    frozen: bool,
    domain: Option<Domain>,
}

enum Domain {
    Range(Box<Expr>, Box<Expr>),
    Choices(Vec<Expr>),
    Subset(Vec<Expr>),
}

impl Attribute for Options {
    const NAME: &str = "tunable";
    const OPTIONS: &str = "`range = 0.0..=1.0`, `choices = [..]`, `subset = [..]`, `frozen`";

    fn option(&mut self, option: &ParseNestedMeta) -> Result<bool> {
        let value = || option.value()?.parse::<Expr>();
        let domain = match option.path.to_token_stream().to_string().as_str() {
            "range" | "choices" | "subset" if self.domain.is_some() => {
                return Err(option.error("give only one of `range`, `choices` and `subset`"));
            }
            "range" => range(value()?)?,
            "choices" => Domain::Choices(items(value()?)?),
            "subset" => Domain::Subset(items(value()?)?),
            other => {
                self.frozen = other == "frozen";
                return Ok(self.frozen);
            }
        };
        self.domain = Some(domain);
        Ok(true)
    }

    fn expand(self, mut function: ItemFn, companion: &Companion) -> Result<TokenStream> {
        let signature = &function.sig;
        if let Some(keyword) = signature.asyncness {
            return Err(Error::new_spanned(keyword, "remove `async`: a tunable is only a value"));
        }
        if let Some(parameter) = signature.inputs.first() {
            return Err(Error::new_spanned(
                parameter,
                "a tunable is one value for every task, so it takes no parameters",
            ));
        }
        let ty = match &signature.output {
            ReturnType::Type(_, ty) if is_reference(ty) => {
                return Err(Error::new_spanned(
                    ty,
                    "return an owned type, such as `String` or `Vec<String>`",
                ));
            }
            ReturnType::Type(_, ty) => &**ty,
            ReturnType::Default => {
                return Err(Error::new_spanned(&signature.ident, "add the value's type, such as `-> f64`"));
            }
        };
        let seed = match &function.block.stmts[..] {
            [Stmt::Expr(value, None)] => converted(value),
            _ => function.block.to_token_stream(),
        };
        let domain =
            self.domain.map_or(quote!(::agentl::__private::Domain::Fixed), |domain| domain.expand(ty));
        let body: String =
            function.block.stmts.iter().map(|statement| statement.to_token_stream().to_string()).collect();
        let definition =
            companion.definition_of_slot(self.frozen, quote!(tunable::<#ty>(#seed, #body, #domain)));
        let slot = companion.slot();
        function.block = syn::parse_quote!({ ::agentl::__private::tuned(#slot) });
        Ok(quote!(#function #definition))
    }

    fn fallback(function: ItemFn, companion: &Companion) -> TokenStream {
        companion.emptied(function)
    }
}

impl Domain {
    fn expand(self, ty: &Type) -> TokenStream {
        match self {
            Self::Range(low, high) => {
                quote_spanned!(ty.span()=> ::agentl::__private::number_range::<#ty>(#low, #high))
            }
            Self::Choices(choices) => {
                let choices = choices.iter().map(converted);
                quote!(::agentl::__private::Domain::Choices(
                    ::std::vec![#(::agentl::__private::to_json::<#ty>(#choices)),*]
                ))
            }
            Self::Subset(items) => {
                let items = items.iter().map(converted);
                quote_spanned!(ty.span()=> ::agentl::__private::subset({ let all: #ty = ::std::vec![#(#items),*]; all }))
            }
        }
    }
}

/// Lets a string literal stand for a `String`.
fn converted(value: &Expr) -> TokenStream {
    match is_string_literal(value) {
        true => quote_spanned!(value.span()=> ::core::convert::Into::into(#value)),
        false => value.to_token_stream(),
    }
}

fn range(range: Expr) -> Result<Domain> {
    let Expr::Range(ExprRange { start: Some(low), limits: RangeLimits::Closed(_), end: Some(high), .. }) =
        &range
    else {
        return Err(Error::new_spanned(
            range,
            "write a range with both ends included, such as `0.0..=1.0` or `1..=10`",
        ));
    };
    let number = |end: &Expr| end.to_token_stream().to_string().replace([' ', '_'], "").parse::<f64>().ok();
    if number(low).zip(number(high)).is_some_and(|(low, high)| low >= high) {
        return Err(Error::new_spanned(range, "this range has nothing to search; put its lower end first"));
    }
    Ok(Domain::Range(low.clone(), high.clone()))
}

fn items(list: Expr) -> Result<Vec<Expr>> {
    match list {
        Expr::Array(array) if !array.elems.is_empty() => Ok(array.elems.into_iter().collect()),
        other => Err(Error::new_spanned(
            other,
            "list the values to try in brackets, such as `[\"short\", \"long\"]`",
        )),
    }
}
