//! The path of a value in the arguments, as an error names it.

use std::fmt::{self, Display};

use serde_json::Value;

use super::error::ArgumentsError;
use crate::support::json::{JsonError, Step};
use crate::support::util::cut;

/// A field's name is cut to this many characters.
pub(super) const MAX_NAME_CHARS: usize = 64;

pub(crate) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("arguments"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
            Self::Field(parent, name) => {
                if !matches!(parent, Self::Root) {
                    write!(f, "{parent}.")?;
                }
                let is_word = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-$@".contains(c));
                if is_word {
                    f.write_str(&cut(name, MAX_NAME_CHARS))
                } else {
                    write!(f, "{:?}", cut(name, MAX_NAME_CHARS))
                }
            }
        }
    }
}

impl Path<'_> {
    /// The path with `*` for each name that is not known.
    pub(super) fn masked(&self, is_known: &impl Fn(&str) -> bool) -> String {
        let shown = |name| if is_known(name) { name } else { "*" };
        match self {
            Self::Root => self.to_string(),
            Self::Field(Self::Root, name) => shown(name).to_owned(),
            Self::Field(parent, name) => format!("{}.{}", parent.masked(is_known), shown(name)),
            Self::Item(parent, index) => format!("{}[{index}]", parent.masked(is_known)),
        }
    }

    /// Locates an error in the text at this path.
    pub(super) fn locate(&self, error: JsonError) -> ArgumentsError {
        ArgumentsError::Json {
            path: self.below(error.steps()),
            kind: error.into_kind(),
        }
    }

    /// The path of the first string in `value` that equals `text`, where `value` is at this path.
    pub(super) fn find(&self, value: &Value, text: &str) -> Option<String> {
        match value {
            Value::String(found) if found == text => Some(self.to_string()),
            Value::Object(fields) => fields
                .iter()
                .find_map(|(name, field)| Path::Field(self, name).find(field, text)),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .find_map(|(index, item)| Path::Item(self, index).find(item, text)),
            _ => None,
        }
    }

    pub(super) fn below(&self, steps: &[Step]) -> String {
        match steps {
            [] => self.to_string(),
            [inner @ .., Step::Field(name)] => Path::Field(self, name).below(inner),
            [inner @ .., Step::Item(index)] => Path::Item(self, *index).below(inner),
        }
    }
}
