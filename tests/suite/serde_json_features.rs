//! The tests that depend on how serde_json holds numbers and keys.
//!
//! `.ci/run serde_json_features` runs them with `arbitrary_precision` and `preserve_order`, which any crate in an
//! application's build can turn on.

#[allow(dead_code, reason = "the rest of the suite uses the others")]
mod fixtures;
mod json;
mod properties;
mod questions;
mod schema;

mod testing {
    mod contract;
}
