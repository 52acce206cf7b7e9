//! The attribute macros of [agentl](https://docs.rs/agentl), which re-exports and documents them.

#![allow(missing_docs, reason = "documented where agentl re-exports them, so that the examples run")]

mod agent;
mod companion;
mod prompt;
mod reward;
mod signature;
mod tool;
mod tunable;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn lit_agent(options: TokenStream, item: TokenStream) -> TokenStream {
    agent::expand(options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn optimizable_prompt(options: TokenStream, item: TokenStream) -> TokenStream {
    companion::expand::<prompt::Options>(options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn reward(options: TokenStream, item: TokenStream) -> TokenStream {
    companion::expand::<reward::Options>(options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    companion::expand::<tool::Options>(options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn tunable(options: TokenStream, item: TokenStream) -> TokenStream {
    companion::expand::<tunable::Options>(options.into(), item.into()).into()
}
