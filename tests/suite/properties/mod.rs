//! What holds for every input, tried on seeded random ones.

mod arguments;
mod definitions;
mod documents;
mod effects;
mod messages;
mod policy;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// JSON whose field names and strings are mostly these words, so that much of it means something.
fn json_of(names: &'static [&str], words: &'static [&str]) -> impl Strategy<Value = Value> {
    let numbers = vec![
        json!(0),
        json!(1),
        json!(-1),
        json!(3.0),
        json!(0.5),
        json!(256),
        json!(u64::MAX),
        json!(1e300),
    ];
    let leaf = prop_oneof![
        4 => select(words).prop_map(Value::from),
        3 => select(numbers),
        1 => select(vec![json!(null), json!(true), json!({}), json!([])]),
        1 => ".{0,4}".prop_map(Value::from),
    ];
    let object = move |value| prop::collection::vec((select(names), value), 0..3).prop_map(Value::from_iter);
    object(
        leaf.prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                object(inner)
            ]
        })
        .boxed(),
    )
}
