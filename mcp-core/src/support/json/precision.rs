//! Undoes serde_json's feature `arbitrary_precision`, which any crate in a build can turn on for all of them.
//!
//! With it a tree holds a number as it was written. So `1.50` differs from `1.5`, and `1e999` is no error.

use std::sync::LazyLock;

use serde_json::{Number, Value};

/// Whether the feature is on.
pub(crate) fn keeps_digits() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| "1e999".parse::<Number>().is_ok());
    *IS_ON
}

/// Makes each number what it is without the feature: an integer of 64 bits, or else the nearest `f64`.
pub(crate) fn round_numbers(value: &mut Value) {
    if keeps_digits() {
        round_within(value);
    }
}

fn round_within(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(round_within),
        Value::Array(items) => items.iter_mut().for_each(round_within),
        Value::Number(number) => {
            let written = number.to_string();
            if !super::number::is_integer(&written)
                && let Ok(float) = written.parse::<f64>()
            {
                *value = float.clamp(f64::MIN, f64::MAX).into();
            }
        }
        _ => {}
    }
}
