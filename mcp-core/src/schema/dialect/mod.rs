//! The dialects of regular expressions.
//!
//! Patterns are written for Rust, for JavaScript without its `u` flag, or for whatever served an imported API. Clients
//! compile them with JavaScript's `u` flag or Python's `re`, and hosts with RE2. One that fails can hide every tool.

mod print;
mod size;
mod speed;
mod strict;

use serde_json::Value;

pub(super) use self::size::count_states;
pub(super) use self::speed::Speed;
use self::strict::Strict;
use super::portable::Use;
use super::walk;

/// `source` in a form that every client and host compiles and reads as the validator does, if it has one.
pub(super) fn portable(source: &str) -> Option<String> {
    let strict = Strict::of(source);
    // `\b` knows only ASCII in JavaScript, so a client and the validator would disagree on `é`.
    if strict.backtracks || strict.has_word_boundary {
        return None;
    }
    if strict.is_standard() {
        return Some(strict.text);
    }
    // This is the validator's own reading, so what is printed from it means what is enforced.
    let translated = jsonschema_regex::to_rust_regex(&strict.text).ok()?;
    print::print(&regex_syntax::parse(&translated).ok()?, source.len())
}

/// Whether `source` compiles as written for all who read it. Hosts pass only an input's schema on to a model.
pub(super) fn compiles_everywhere(source: &str, usage: Use) -> bool {
    let strict = Strict::of(source);
    strict.text == source && strict.is_standard() && (usage == Use::Output || !strict.backtracks)
}

/// Respells each pattern in `schema` for the validator, which refuses much that JavaScript tolerates.
pub(super) fn make_strict(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    for (keyword, value) in schema {
        match (keyword.as_str(), &mut *value) {
            ("pattern", Value::String(source)) => *source = Strict::of(source).text,
            ("patternProperties", Value::Object(named)) => {
                for source in named.keys().cloned().collect::<Vec<_>>() {
                    let strict = Strict::of(&source).text;
                    if !named.contains_key(&strict)
                        && let Some(field) = named.remove(&source)
                    {
                        named.insert(strict, field);
                    }
                }
            }
            _ => {}
        }
        walk::within_mut(keyword, value).for_each(make_strict);
    }
}
