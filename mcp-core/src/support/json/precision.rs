//! Undoes serde_json's feature `arbitrary_precision`, which any crate in a build can turn on for all of them.
//!
//! With it a tree holds a number as it was written. So `1.50` differs from `1.5`, and `1e999` is no error.

use serde_json::{Number, Value};

/// Whether the feature is on, in which case a number owns its text. As a constant, it spares other builds the code for that.
pub(crate) const KEEPS_DIGITS: bool = std::mem::needs_drop::<Number>();

/// Makes each number what it is without the feature: an integer of 64 bits, or else the nearest `f64`.
pub(crate) fn round_numbers(value: &mut Value) {
    if KEEPS_DIGITS {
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
