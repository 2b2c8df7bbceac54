//! Finds a field that serde reads under a name that the schema does not have, such as an `alias`.
//!
//! Nothing lists those names once serde has buffered a value, as it does for `flatten` and for most enums. But a struct
//! refuses a field that is given twice, while a map takes it and an unknown field is ignored. So the value is read once
//! more, with each field that the schema does not list written twice.

use std::collections::HashSet;

use serde_json::Value;

use super::node::address;
use crate::support::json;

/// How much longer than a value its text may become. A field in a field that is repeated is repeated once more.
const MAX_GROWTH: usize = 16;
const MIN_LIMIT: usize = 1 << 20;

/// The text of `value`, which is about `length` bytes, with the fields whose values are at the addresses `unlisted`
/// written twice. `None` if that is too long.
pub(super) fn with_repeats(value: &Value, length: usize, unlisted: &HashSet<usize>) -> Option<String> {
    let mut writer = Writer {
        text: String::new(),
        limit: length.saturating_mul(MAX_GROWTH).max(MIN_LIMIT),
    };
    writer.value(value, unlisted)?;
    Some(writer.text)
}

struct Writer {
    text: String,
    limit: usize,
}

impl Writer {
    fn value(&mut self, value: &Value, unlisted: &HashSet<usize>) -> Option<()> {
        match value {
            Value::Object(fields) => {
                self.text.push('{');
                for (name, field) in fields {
                    if unlisted.contains(&address(field)) {
                        self.field(name, field, &HashSet::new())?;
                    }
                    self.field(name, field, unlisted)?;
                }
                self.close('}');
            }
            Value::Array(items) => {
                self.text.push('[');
                for item in items {
                    self.value(item, unlisted)?;
                    self.text.push(',');
                }
                self.close(']');
            }
            // serde could not buffer this, and would stop before it came to a repeated field.
            Value::Number(number) if number.is_f64() && json::keeps_digits() => {
                self.text += &(number.as_f64()?.ceil() as i64).to_string();
            }
            scalar => self.text += &scalar.to_string(),
        }
        (self.text.len() <= self.limit).then_some(())
    }

    fn field(&mut self, name: &str, value: &Value, unlisted: &HashSet<usize>) -> Option<()> {
        self.text += &Value::from(name).to_string();
        self.text.push(':');
        self.value(value, unlisted)?;
        self.text.push(',');
        Some(())
    }

    fn close(&mut self, bracket: char) {
        if self.text.ends_with(',') {
            self.text.pop();
        }
        self.text.push(bracket);
    }
}
