//! Writes values as the pairs of a query or a form.

use std::borrow::Cow;
use std::collections::HashSet;

use percent_encoding::{percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::error::ArgumentError;
use super::template::{Escape, RESERVED};

/// How a list is written in a query. An item that contains the style's separator is refused, as it would be read
/// as two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArrayStyle {
    /// `tag=a&tag=b`
    #[default]
    Repeat,
    /// `tag[]=a&tag[]=b`
    Brackets,
    /// `tag=a,b`
    Comma,
    /// `tag=a%20b`
    Space,
    /// `tag=a%7Cb`, which is `a|b`
    Pipe,
}

impl ArrayStyle {
    /// The separator, and how it is written.
    fn separator(self) -> Option<(char, &'static str)> {
        match self {
            Self::Repeat | Self::Brackets => None,
            Self::Comma => Some((',', ",")),
            Self::Space => Some((' ', "%20")),
            Self::Pipe => Some(('|', "%7C")),
        }
    }
}

/// How a parameter of a query, or a field of a form, is written.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "openapi"), expect(dead_code))]
pub(super) enum Style {
    /// What is nested is `name[key]=…`.
    Nested(ArrayStyle),
    /// An object's fields are pairs of their own or, if the style has a separator, a list of keys and values.
    Flat(ArrayStyle),
    /// As one piece of JSON.
    Json,
    /// A pair for each item of a list, as JSON.
    JsonItems,
    /// A pair for each item of a list: JSON if it is an object or a list, and otherwise its text.
    ByType,
}

impl Style {
    /// The text of each pair that `value` makes, with whether it is JSON. `None` for a style that is not by content.
    pub(super) fn contents(self, value: &Value) -> Option<Vec<(String, bool)>> {
        let items = match (self, value) {
            (Self::Nested(_) | Self::Flat(_), _) => return None,
            (Self::JsonItems | Self::ByType, Value::Array(items)) => items.as_slice(),
            (_, whole) => std::slice::from_ref(whole),
        };
        let content = |item: &Value| match scalar(item) {
            Some(text) if self == Self::ByType => Some((text, false)),
            None if self == Self::ByType && item.is_null() => None,
            _ => Some((item.to_string(), true)),
        };
        Some(items.iter().filter_map(content).collect())
    }
}

/// The names that the field of an exploded object must not have, since it would pass for another parameter.
#[derive(Clone, Default)]
pub(super) struct TakenNames(HashSet<String>);

impl TakenNames {
    pub(super) fn add(&mut self, name: &str) {
        self.0.insert(Self::normalize(name));
    }

    pub(super) fn check(&self, key: &str) -> Result<(), ArgumentError> {
        let normalized = Self::normalize(key);
        // Web frameworks take `_method` in place of the method.
        if normalized == "_method" || self.0.contains(&normalized) {
            return Err(ArgumentError::KeyTaken(key.into()));
        }
        Ok(())
    }

    /// Some servers ignore case, and some read `.` and a space as `_`.
    fn normalize(name: &str) -> String {
        let stem = name.split('[').next().unwrap_or_default();
        stem.trim().replace(['.', ' '], "_").to_lowercase()
    }
}

/// The text of a string, number or boolean.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

#[derive(Default)]
pub(super) struct Pairs(pub(super) String);

impl Pairs {
    /// Adds a parameter or a field in its style.
    pub(super) fn write(
        &mut self,
        name: &str,
        value: &Value,
        style: Style,
        escape: Escape,
        taken: &TakenNames,
    ) -> Result<(), ArgumentError> {
        match (style, value) {
            (Style::Flat(ArrayStyle::Repeat), Value::Object(fields)) => fields.iter().try_for_each(|(key, value)| {
                check_key(key)?;
                if key != name {
                    taken.check(key)?;
                }
                self.add(key, value, ArrayStyle::Repeat, escape)
            }),
            (Style::Flat(style), Value::Object(fields)) => {
                let mut items = Vec::new();
                for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    items.push(key.clone());
                    items.push(scalar(value).ok_or(ArgumentError::FieldNotScalar)?);
                }
                self.add_list(name, items, style, escape)
            }
            (Style::Flat(style) | Style::Nested(style), _) => self.add(name, value, style, escape),
            (Style::Json | Style::JsonItems | Style::ByType, _) => {
                let contents = style.contents(value).unwrap_or_default();
                contents.iter().try_for_each(|(text, _)| self.push(name, &encode(text)))
            }
        }
    }

    /// Adds a value. Null and an empty list add nothing, and what is nested is written as `name[key][0]`.
    fn add(&mut self, name: &str, value: &Value, style: ArrayStyle, escape: Escape) -> Result<(), ArgumentError> {
        match value {
            Value::Object(fields) => fields.iter().try_for_each(|(key, value)| {
                check_key(key)?;
                self.add(&format!("{name}[{key}]"), value, ArrayStyle::Brackets, escape)
            }),
            Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, item)| {
                    self.add(&format!("{name}[{index}]"), item, ArrayStyle::Brackets, escape)
                })
            }
            Value::Array(items) => self.add_list(name, items.iter().filter_map(scalar).collect(), style, escape),
            _ => scalar(value).map_or(Ok(()), |text| self.push(name, &escape.in_query(&text))),
        }
    }

    fn add_list(
        &mut self,
        name: &str,
        items: Vec<String>,
        style: ArrayStyle,
        escape: Escape,
    ) -> Result<(), ArgumentError> {
        if items.is_empty() {
            return Ok(());
        }
        let Some((separator, written)) = style.separator() else {
            let name = if style == ArrayStyle::Brackets {
                &format!("{name}[]")
            } else {
                name
            };
            return items
                .iter()
                .try_for_each(|item| self.push(name, &escape.in_query(item)));
        };
        if items.iter().any(|item| item.contains(separator)) {
            return Err(ArgumentError::SeparatorInItem(separator));
        }
        let escaped: Vec<_> = items.iter().map(|item| escape.in_query(item)).collect();
        self.push(name, &escaped.join(written))
    }

    fn push(&mut self, name: &str, encoded: &str) -> Result<(), ArgumentError> {
        if !self.0.is_empty() {
            self.0.push('&');
        }
        self.0.extend(utf8_percent_encode(name, RESERVED).chain(["=", encoded]));
        if self.0.len() > MAX_SIZE {
            Err(ArgumentError::TooLarge { max_bytes: MAX_SIZE })
        } else {
            Ok(())
        }
    }
}

/// A name is repeated for everything under it, so without these a small argument could make a huge request.
const MAX_KEY: usize = 256;
pub(super) const MAX_SIZE: usize = 16 << 20;

fn check_key(key: &str) -> Result<(), ArgumentError> {
    if key.is_empty() || key.len() > MAX_KEY || key.contains(['[', ']']) {
        return Err(ArgumentError::BadKey { max_bytes: MAX_KEY });
    }
    Ok(())
}

/// Each name and value of a query or a form, as the server will read them.
pub(super) fn decode(pairs: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    pairs.split('&').filter(|pair| !pair.is_empty()).map(move |pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (decode(name), decode(value))
    })
}

pub(super) fn encode(text: &str) -> String {
    Escape::All.in_query(text)
}
