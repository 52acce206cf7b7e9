//! Trainable values that are not prompts.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::resource::slot::{Domain, Slot, SlotKind, to_json};
use crate::scope::Scope;

/// A tunable value made at run time, as [`#[tunable]`](macro@crate::tunable) makes one in the source.
///
/// ```
/// let depth = agentl::Tunable::new("depth", 3).range(1..=10);
/// assert_eq!(depth.get(), 3);
/// ```
#[derive(Debug, Clone)]
pub struct Tunable<T> {
    slot: Arc<Slot>,
    value: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Tunable<T> {
    /// A value that can be set and loaded under `name`. It is searched once it has a range or choices.
    pub fn new(name: &str, seed: T) -> Self {
        Self { slot: Slot::tunable(name, seed, Domain::Fixed).into(), value: PhantomData }
    }

    /// Lets training try numbers in this range.
    pub fn range(self, range: RangeInclusive<T>) -> Self
    where
        T: Number,
    {
        let (low, high) = range.into_inner();
        self.searched(number_range(low, high))
    }

    /// Lets training try each of these.
    pub fn choices(self, choices: impl IntoIterator<Item = T>) -> Self {
        self.searched(Domain::Choices(choices.into_iter().map(to_json).collect()))
    }

    /// The value in the current rollout, or else the loaded one, or else the seed.
    pub fn get(&self) -> T {
        tuned(&self.slot)
    }

    fn searched(mut self, domain: Domain) -> Self {
        Arc::make_mut(&mut self.slot).kind = SlotKind::Value(domain);
        self
    }
}

/// A tunable's value here and now.
pub fn tuned<T: DeserializeOwned>(slot: &Arc<Slot>) -> T {
    let value = Scope::current().read(slot, |resource| T::deserialize(resource.as_value()?).ok());
    value.expect("a tunable's seed must survive being written as JSON, so it cannot be infinite or NaN")
}

/// A type that a `range` can hold.
#[diagnostic::on_unimplemented(
    message = "`range` needs a number, and this tunable is a `{Self}`",
    note = "list the values to try with `choices = [..]`"
)]
pub trait Number: Serialize {}

macro_rules! numbers {
    ($($number:ty)*) => { $(#[diagnostic::do_not_recommend] impl Number for $number {})* };
}
numbers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

/// The numbers from `low` to `high`.
pub fn number_range<T: Number>(low: T, high: T) -> Domain {
    match (to_json(low).as_number(), to_json(high).as_number()) {
        (Some(low), Some(high)) if low.as_f64() <= high.as_f64() => Domain::Range(low.clone(), high.clone()),
        _ => panic!("a tunable's range must be finite, and go from its lower end to its higher"),
    }
}
