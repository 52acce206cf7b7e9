//! The manual's Rust blocks, as doc tests. `.ci/newcomer` builds the README's.

#![cfg(doctest)]

#[doc = include_str!("../../docs/data.md")]
#[doc = include_str!("../../docs/dsl.md")]
#[doc = include_str!("../../docs/models.md")]
#[doc = include_str!("../../docs/rewards.md")]
struct Manual;
