//! Reads valid JSON into its Rust type, and words the error if it does not fit.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::formats;
use super::node::{Document, Node, narrow};
use super::path::Path;
use super::probe::{Probe, Read};
use crate::support::json::{self, Step, without_position};
use crate::support::util::cut;

/// A path or a message of serde's is cut to this many characters in an error.
const MAX_QUOTED_CHARS: usize = 200;

/// Why valid JSON did not fit its Rust type.
pub(crate) struct DecodeError {
    error: serde_json::Error,
    /// Reads the value again. Tracking the path costs time, so the first reading does not.
    pub(super) read: Read,
}

pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T, DecodeError> {
    // With its digits kept, a float in text looks like a map to an enum or a flattened struct. One in a tree does not.
    let decoded = if json::KEEPS_DIGITS
        && let Ok(value) = json::parse(text)
    {
        T::deserialize(&value)
    } else {
        serde_json::from_str(text)
    };
    decoded.map_err(|error| DecodeError {
        error,
        read: |probe| probe.read::<T>(),
    })
}

impl DecodeError {
    /// The line that refuses `value`, which `schema` allows.
    pub(super) fn describe(&self, schema: &Value, value: &Value) -> String {
        let steps = Probe::locate(value, self.read);
        let document = Document::new(schema);
        if let Some(line) = unusual_string(vec![document.root()], value, &Path::Root, &steps) {
            return line;
        }
        let path = Path::Root.below(&steps);
        let message = without_position(&self.error);
        // These messages of serde's name Rust types. Any other was written for people.
        let names_types = [
            "invalid type",
            "invalid value",
            "invalid length",
            "data did not match",
            "no variant of",
        ];
        let is_generic = names_types.iter().any(|start| message.starts_with(start));
        let message = if is_generic {
            "this value is out of range or of the wrong form"
        } else {
            &message
        };
        format!("{}: {}", cut(&path, MAX_QUOTED_CHARS), cut(message, MAX_QUOTED_CHARS))
    }
}

/// The line that refuses the first string that strays from its format, at or below `steps` (innermost first).
///
/// A parser of dates says only `trailing input`, and serde loses its way inside a flattened struct or a tagged enum.
fn unusual_string(nodes: Vec<Node<'_>>, value: &Value, path: &Path<'_>, steps: &[Step]) -> Option<String> {
    let nodes = applying(nodes, value);
    let further = &steps[..steps.len().saturating_sub(1)];
    match value {
        Value::String(text) => {
            let mut named = nodes.iter().filter_map(|node| node.get("format")?.as_str());
            let format = named.find(|format| formats::is_unusual(format, text))?;
            Some(format!("{path}: must be a valid {}", formats::describe(format)))
        }
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            if let Some(Step::Field(key)) = steps.last()
                && key != name
            {
                return None;
            }
            let inner = nodes.iter().filter_map(|node| node.field(name)).collect();
            unusual_string(inner, field, &Path::Field(path, name), further)
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| {
            if let Some(Step::Item(index)) = steps.last()
                && *index != at
            {
                return None;
            }
            let inner = nodes.iter().filter_map(|node| node.item(at)).collect();
            unusual_string(inner, item, &Path::Item(path, at), further)
        }),
        _ => None,
    }
}

/// Every subschema that `value` is certain to be held to, if it is held to `pending`.
fn applying<'a>(mut pending: Vec<Node<'a>>, value: &Value) -> Vec<Node<'a>> {
    let mut found = Vec::new();
    while let Some(next) = pending.pop() {
        for node in next.conjuncts() {
            if found.contains(&node) {
                continue;
            }
            found.push(node);
            if let Ok(&[branch]) = narrow(node.branches(), value).as_deref() {
                pending.push(branch);
            }
        }
    }
    found
}
