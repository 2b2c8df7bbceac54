//! Reads valid JSON into its Rust type, and words the error if it does not fit.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::aliases::Repeating;
use super::formats;
use super::node::{Branch, Document, Node};
use super::path::Path;
use crate::support::json::{self, without_position};
use crate::support::util::cut;

/// A path or a message of serde's is cut to this many characters in an error.
const MAX_QUOTED_CHARS: usize = 200;

/// Why valid JSON did not fit its Rust type.
pub(crate) struct DecodeError {
    error: serde_json::Error,
    /// Reads the value again, to find where it fails. Tracking the path costs time, so the first reading does not.
    locate: fn(&Value) -> Option<serde_path_to_error::Path>,
    /// [`Repeating::find_alias`] for the type.
    pub(super) find_alias: fn(Repeating<'_>) -> Option<&'static str>,
}

pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T, DecodeError> {
    // Each type gets its own copy of this code, and that for a tree is smaller than that for text.
    let locate = |value: &Value| Some(serde_path_to_error::deserialize::<_, T>(value).err()?.path().clone());
    // With its digits kept, a float in text looks like a map to an enum or a flattened struct. One in a tree does not.
    let decoded = match json::keeps_digits().then(|| json::parse(text)) {
        Some(Ok(value)) => serde_path_to_error::deserialize(&value).map_err(|error| error.into_inner()),
        _ => serde_json::from_str(text),
    };
    decoded.map_err(|error| DecodeError {
        error,
        locate,
        find_alias: |value| value.find_alias::<T>(),
    })
}

impl DecodeError {
    /// The line that refuses `value`, which `schema` allows.
    pub(super) fn describe(&self, schema: &Value, value: &Value) -> String {
        let location = (self.locate)(value);
        let way: Vec<_> = location.iter().flatten().collect();
        let document = Document::new(schema);
        if let Some(line) = unusual_string(vec![document.root()], value, &Path::Root, &way) {
            return line;
        }
        let path = match &location {
            Some(location) if !way.is_empty() => location.to_string(),
            _ => Path::Root.to_string(),
        };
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

/// The line that refuses the first string that strays from its format, at or below the end of `way`.
///
/// A parser of dates says only `trailing input`, and serde loses its way inside a flattened struct or a tagged enum.
fn unusual_string(nodes: Vec<Node<'_>>, value: &Value, path: &Path<'_>, way: &[&Segment]) -> Option<String> {
    let nodes = applying(nodes, value);
    let further = way.get(1..).unwrap_or_default();
    match value {
        Value::String(text) => {
            let mut named = nodes.iter().filter_map(|node| node.get("format")?.as_str());
            let format = named.find(|format| formats::is_unusual(format, text))?;
            Some(format!("{path}: must be a valid {}", formats::describe(format)))
        }
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            if let Some(Segment::Map { key } | Segment::Enum { variant: key }) = way.first()
                && key != name
            {
                return None;
            }
            let inner = nodes.iter().filter_map(|node| node.field(name)).collect();
            unusual_string(inner, field, &Path::Field(path, name), further)
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| {
            if let Some(Segment::Seq { index }) = way.first()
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
            if let Branch::Only(branch) = node.branch_for(value) {
                pending.push(branch);
            }
        }
    }
    found
}
