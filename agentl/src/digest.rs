//! Names for values, derived from their contents and the same on every machine.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

/// The hash of a value's JSON.
pub(crate) fn digest(value: &(impl Serialize + ?Sized)) -> u64 {
    xxh3_64(&serde_json::to_vec(value).expect("our own types serialise"))
}

/// The same hash, for files and people.
pub(crate) fn hex_digest(value: &(impl Serialize + ?Sized)) -> String {
    format!("{:016x}", digest(value))
}
