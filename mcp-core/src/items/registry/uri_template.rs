//! Parses URI templates (RFC 6570), reads their placeholders out of a URI, and fills them in.

use std::cmp::Reverse;
use std::path::{Component, Path};
use std::sync::OnceLock;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode_byte, utf8_percent_encode};
use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value};

use super::uri::{self, is_uri};
use crate::handler::error::Error;
use crate::items::definition::ResourceTemplate;
use crate::support::json::Finite;

/// How `{name}`, `{+name}` and `{?name,other}` are written in a template's shape.
const ONE_SEGMENT: &str = "{}";
pub(super) const MANY_SEGMENTS: &str = "{+}";
const QUERY: &str = "{?}";

const NOT_IN_URIS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'{')
    .add(b'}');

/// Where a placeholder's value stands in a URI.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    OneSegment,
    ManySegments,
    Query,
}

/// A template that is malformed, or a value that it cannot be filled in with.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error("has a `{{` that is not closed; add the `}}`")]
    Unclosed,
    #[error("has `{{{0}}}`, which is not supported; use `{{name}}`, `{{+name}}` or `{{?name,other}}`")]
    Unsupported(String),
    #[error("has a query or text besides `{{{0}}}`; name all the parameters there, and put it last")]
    QueryNotLast(String),
    #[error("has nothing before `{{{0}}}` to show where it begins; add a separator")]
    NoSeparator(String),
    #[error("uses `{{{0}}}` twice; rename one")]
    RepeatedName(String),
    #[error("has no placeholder; register it with `resource`")]
    NoPlaceholder,
    #[error("is not a URI; begin it with a scheme, as in `order://{{id}}`, and percent-encode spaces")]
    NotAUri,
    #[error("cannot be filled in, because `{name}` {error}")]
    Value { name: String, error: ValueError },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ValueError {
    #[error("is not a string, number or boolean")]
    NotScalar,
    #[error("is missing")]
    Missing,
    #[error("is empty")]
    Empty,
    #[error("has a NUL, or a segment that is `.` or `..`")]
    UnsafeInPath,
    #[error("is an absolute path")]
    Absolute,
}

pub(crate) struct UriTemplate {
    /// The template with its names removed, as in `file:///{}/{+}`. Two with one shape match the same URIs.
    shape: String,
    /// The shape without its `{?}`, in the spelling that URIs are matched in.
    path_shape: String,
    /// Those of the query come last.
    names: Vec<String>,
    positions: Vec<Position>,
    matcher: OnceLock<Option<Regex>>,
}

impl UriTemplate {
    pub(crate) fn parse(template: &str) -> Result<Self, TemplateError> {
        let mut shape = String::new();
        let mut names = Vec::new();
        let mut positions = Vec::new();
        let mut rest = template;
        while let Some((literal, after)) = rest.split_once('{') {
            let (expression, after) = after.split_once('}').ok_or(TemplateError::Unclosed)?;
            shape.push_str(literal);
            let (listed, position, written) = match expression.split_at_checked(1) {
                Some(("+", name)) => (vec![name], Position::ManySegments, MANY_SEGMENTS),
                Some(("?", listed)) => (listed.split(',').collect(), Position::Query, QUERY),
                _ => (vec![expression], Position::OneSegment, ONE_SEGMENT),
            };
            if !listed.iter().all(|name| is_name(name)) {
                return Err(TemplateError::Unsupported(expression.to_owned()));
            }
            if position == Position::Query && (!after.is_empty() || shape.contains(['?', '#'])) {
                return Err(TemplateError::QueryNotLast(expression.to_owned()));
            }
            if position != Position::Query && literal.is_empty() && !names.is_empty() {
                return Err(TemplateError::NoSeparator(expression.to_owned()));
            }
            for name in listed {
                if names.iter().any(|earlier| earlier == name) {
                    return Err(TemplateError::RepeatedName(name.to_owned()));
                }
                names.push(name.to_owned());
                positions.push(position);
            }
            shape.push_str(written);
            rest = after;
        }
        shape.push_str(rest);
        if names.is_empty() {
            return Err(TemplateError::NoPlaceholder);
        }
        let path = shape.strip_suffix(QUERY).unwrap_or(&shape);
        // A percent sign may stand anywhere in a URI but in its scheme, and so may a placeholder.
        if !is_uri(&path.replace(ONE_SEGMENT, "%").replace(MANY_SEGMENTS, "%")) {
            return Err(TemplateError::NotAUri);
        }
        Ok(Self {
            path_shape: uri::normal(path),
            shape,
            names,
            positions,
            matcher: OnceLock::new(),
        })
    }

    pub(crate) fn shape(&self) -> &str {
        &self.shape
    }

    pub(super) fn path_shape(&self) -> &str {
        &self.path_shape
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// The names that every URI has a value for. The others are parameters of the query.
    pub(crate) fn path_names(&self) -> &[String] {
        &self.names[..self.positions.partition_point(|position| *position != Position::Query)]
    }

    fn query_names(&self) -> &[String] {
        &self.names[self.path_names().len()..]
    }

    pub(super) fn has_query(&self) -> bool {
        !self.query_names().is_empty()
    }

    /// The decoded placeholders of `uri`, as an object of strings. `uri` is in [normal](uri::normal) form.
    pub(super) fn bind(&self, uri: &str) -> Option<Map<String, Value>> {
        let (path, query) = match uri.split_once('?') {
            Some(parts) if self.has_query() && !uri.contains('#') => parts,
            _ => (uri, ""),
        };
        let matcher = self.matcher.get_or_init(|| Regex::new(&self.pattern()).ok());
        let captures = matcher.as_ref()?.captures(path)?;
        let mut values = Map::new();
        for (name, capture) in self.names.iter().zip(captures.iter().skip(1)) {
            values.insert(name.clone(), decode(capture?.as_str())?);
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let name = self.query_names().iter().find(|known| *known == name)?;
            // Clients that fill in a template escape a plus sign. Those that encode a form write one for a space.
            if values.insert(name.clone(), decode(&value.replace('+', " "))?).is_some() {
                return None;
            }
        }
        Some(values)
    }

    /// Whether a placeholder of the path has a value that would replace a folder to which it is joined.
    ///
    /// Such a URI still [binds](Self::bind), or a broader template would serve it without this one's policy.
    pub(super) fn has_absolute_value(&self, values: &Value) -> bool {
        let mut texts = self.path_names().iter().filter_map(|name| values[name].as_str());
        texts.any(is_absolute)
    }

    fn pattern(&self) -> String {
        let mut pattern = String::from("^");
        for (at, literal) in literals(&self.path_shape).enumerate() {
            pattern.push_str(&regex::escape(literal));
            pattern.push_str(match self.positions.get(at) {
                Some(Position::OneSegment) => "([^/?#]+)",
                Some(Position::ManySegments) => "([^?#]+)",
                Some(Position::Query) | None => "$",
            });
        }
        pattern
    }

    /// The URI that has these placeholders, with no more escaped than is needed.
    pub(super) fn usual_spelling(&self, values: &Value) -> String {
        let uri = self.fill(values, |at, c| match self.positions[at] {
            Position::OneSegment => "%?#/".contains(c),
            Position::ManySegments => "%?#".contains(c),
            Position::Query => "%#&+".contains(c),
        });
        utf8_percent_encode(&uri, NOT_IN_URIS).to_string()
    }

    /// The URI from which [`bind`](Self::bind) reads these values again.
    fn expand(&self, values: &Value) -> Result<String, TemplateError> {
        for (name, position) in self.names.iter().zip(&self.positions) {
            let value = &values[name];
            let error = match text_of(value) {
                _ if value.is_array() || value.is_object() => ValueError::NotScalar,
                None if *position != Position::Query => ValueError::Missing,
                Some(text) if text.is_empty() && *position != Position::Query => ValueError::Empty,
                Some(text) if is_unsafe_in_path(&text) => ValueError::UnsafeInPath,
                Some(text) if is_absolute(&text) && *position != Position::Query => ValueError::Absolute,
                _ => continue,
            };
            let name = name.clone();
            return Err(TemplateError::Value { name, error });
        }
        let literals: Vec<_> = literals(&self.path_shape).collect();
        Ok(self.fill(values, |at, c| {
            // An earlier placeholder takes as much as it can, so a value must not hold the text that ends that one.
            let earlier = &self.positions[..at];
            let is_separator = self.positions[at] != Position::Query
                && !earlier.is_empty()
                && literals[at].starts_with(c)
                && (earlier.contains(&Position::ManySegments) || !literals[at].contains('/'));
            let is_plain = c.is_ascii_alphanumeric() || "-._~".contains(c);
            is_separator || !(is_plain || (c == '/' && self.positions[at] == Position::ManySegments))
        }))
    }

    /// `is_escaped` is asked about each character of a value, with the position of its placeholder.
    fn fill(&self, values: &Value, is_escaped: impl Fn(usize, char) -> bool) -> String {
        let mut literals = literals(&self.shape);
        let mut uri = literals.next().unwrap_or_default().to_owned();
        let mut separator = '?';
        for (at, name) in self.names.iter().enumerate() {
            let text = text_of(&values[name]);
            if self.positions[at] == Position::Query && text.is_some() {
                uri.push(std::mem::replace(&mut separator, '&'));
                uri.extend([name.as_str(), "="]);
            }
            for c in text.unwrap_or_default().chars() {
                if is_escaped(at, c) {
                    uri.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
                } else {
                    uri.push(c);
                }
            }
            uri.extend(literals.next());
        }
        uri
    }

    /// Among templates that fit one URI, the least rank wins: fewer `{+…}`, then more literal text, then no query.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let many_segments = self
            .positions
            .iter()
            .filter(|position| **position == Position::ManySegments);
        let literal_bytes: usize = literals(&self.path_shape).map(str::len).sum();
        (many_segments.count(), Reverse(literal_bytes), self.has_query())
    }
}

impl ResourceTemplate {
    /// The URI that this template serves with these values, which are percent-encoded.
    ///
    /// `values` is a struct, a map or a JSON object. A parameter of the query that it lacks, or has as `None`, is left
    /// out. It fails if another placeholder has no value, or if one has a value that the template would not match.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// let notes = mcp_tower::ResourceTemplate::new("notes:///{+path}{?page}", "notes");
    /// let uri = notes.expand(serde_json::json!({ "path": "help/How to #1.md" }))?;
    /// assert_eq!(uri, "notes:///help/How%20to%20%231.md");
    /// # Ok::<(), mcp_tower::Error>(())
    /// ```
    pub fn expand(&self, values: impl Serialize) -> Result<String, Error> {
        let values = serde_json::to_value(Finite(&values))?;
        let uri = UriTemplate::parse(&self.template).and_then(|template| template.expand(&values));
        Ok(uri.map_err(|error| format!("the template `{}` {error}", self.template))?)
    }
}

/// The text before, between and after the placeholders of a shape.
fn literals(shape: &str) -> impl Iterator<Item = &str> {
    shape.split(['{', '}']).step_by(2)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        // Written as Rust displays a float, so that `7.0` becomes `7`.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        other => Some(other.to_string()),
    }
}

fn decode(written: &str) -> Option<Value> {
    let value = percent_decode_str(written).decode_utf8().ok()?;
    // Such a value is harmless here, but the first thing that many handlers do is join it to a path.
    (!is_unsafe_in_path(&value)).then(|| value.into())
}

fn is_unsafe_in_path(value: &str) -> bool {
    value.contains('\0') || value.split(['/', '\\']).any(|part| part == "." || part == "..")
}

/// On Windows a drive such as `C:` counts too.
fn is_absolute(value: &str) -> bool {
    value.starts_with(['/', '\\']) || matches!(Path::new(value).components().next(), Some(Component::Prefix(_)))
}
