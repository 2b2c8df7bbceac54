//! Reads each kind of value as people write it.

use std::borrow::Cow;
use std::net::Ipv6Addr;
use std::time::Duration;

use bytesize::ByteSize;
use http::uri::Authority;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::error::ValueError;
use crate::guards::Named;

/// The longest duration. It is just under a month, so that `1M`, a month to `humantime`, cannot pass for a minute.
const MAX_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);

/// What may stand between the items of a list.
const SEPARATORS: [char; 3] = [',', '\n', '\r'];

/// A type that a setting can have. A variable's value arrives as a JSON string.
pub(super) trait Setting: Sized {
    fn read(value: &Value) -> Result<Self, ValueError>;
}

/// The text without the space around it, and without the quotes that `docker run --env-file` and `cmd` leave on.
fn bare(text: &str) -> &str {
    let text = text.trim();
    for quote in ['"', '\''] {
        if let Some(rest) = text.strip_prefix(quote)
            && let Some(inside) = rest.strip_suffix(quote)
            && !inside.contains(quote)
        {
            return inside.trim();
        }
    }
    text
}

/// Whether a variable is what a template leaves when it has no values to put in.
pub(super) fn is_blank(text: &str) -> bool {
    bare(text).split(SEPARATORS).all(|item| bare(item).is_empty())
}

/// Whether a variable ends in a comment, which `docker run --env-file` leaves on. `read # not write` would be four scopes.
pub(super) fn has_comment(text: &str) -> bool {
    let text = text.trim();
    let is_enclosed = bare(text) != text || (text.starts_with(['[', '{']) && text.ends_with([']', '}']));
    let is_comment = |word: &str| {
        let rest = word.strip_prefix('#');
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    !is_enclosed && text.split_whitespace().skip(1).any(is_comment)
}

/// An empty value is usually a substitution that failed, and taking it as absent could switch a protection off.
fn text(value: &Value) -> Result<Cow<'_, str>, ValueError> {
    match value {
        Value::String(text) if !bare(text).is_empty() => Ok(bare(text).into()),
        Value::String(_) | Value::Null => Err(ValueError::Empty),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string().into()),
        Value::Array(_) | Value::Object(_) => Err(ValueError::Expected("a single value")),
    }
}

impl Setting for String {
    fn read(value: &Value) -> Result<Self, ValueError> {
        text(value).map(Cow::into_owned)
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Result<Self, ValueError> {
        match text(value)?.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => Ok(true),
            "false" | "0" | "no" | "off" => Ok(false),
            _ => Err(ValueError::Expected("`true` or `false`")),
        }
    }
}

/// Zero is refused wherever it would stop all work, since people write it to mean no limit.
impl Setting for u32 {
    fn read(value: &Value) -> Result<Self, ValueError> {
        match text(value)?.parse() {
            Ok(count) if count > 0 => Ok(count),
            _ => Err(ValueError::NotCount),
        }
    }
}

impl Setting for usize {
    fn read(value: &Value) -> Result<Self, ValueError> {
        u32::read(value).map(|count| count as usize)
    }
}

/// An array, or text that is a JSON array or has commas or line breaks between its items.
impl<T: Setting> Setting for Vec<T> {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let items = match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.clone(),
            Value::String(text) => split_list(bare(text))?,
            _ => return Err(ValueError::Expected("a list")),
        };
        let mut list = Vec::new();
        for (number, item) in (1..).zip(&items) {
            let item = T::read(item).map_err(|error| ValueError::InItem(number, error.into()))?;
            list.push(item);
        }
        Ok(list)
    }
}

fn split_list(text: &str) -> Result<Vec<Value>, ValueError> {
    if looks_like_json(text) {
        return serde_json::from_str(text).map_err(|error| ValueError::NotJsonArray { column: error.column() });
    }
    let items = text.split(SEPARATORS).filter(|item| !bare(item).is_empty());
    Ok(items.map(Value::from).collect())
}

fn looks_like_json(text: &str) -> bool {
    // A host such as `[::1]:8080` also opens with a bracket.
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let is_address = bracketed.is_some_and(|(inside, _)| inside.parse::<Ipv6Addr>().is_ok());
    text.starts_with(['[', '{']) && !is_address
}

/// A list of all that is allowed. An empty one could be meant as everything or as nothing, so it is refused.
#[derive(Clone, Serialize)]
pub(super) struct AllowList<T>(pub(super) Vec<T>);

impl<T: Setting> Setting for AllowList<T> {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let items = Vec::read(value)?;
        if items.is_empty() {
            return Err(ValueError::EmptyAllowList);
        }
        Ok(Self(items))
    }
}

/// A list that may also have spaces between its items, as OAuth writes it.
#[derive(Clone, Serialize)]
pub(super) struct Scopes(pub(super) Vec<String>);

impl Setting for Scopes {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let items = Vec::<String>::read(value)?;
        let scopes = items.iter().flat_map(|item| item.split_whitespace());
        Ok(Self(scopes.map(String::from).collect()))
    }
}

/// An object that gives each scope's meaning, or a list of scopes that have none.
#[derive(Clone, Serialize)]
pub(super) struct DescribedScopes(pub(super) std::collections::BTreeMap<String, String>);

impl Setting for DescribedScopes {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let described = match value {
            Value::Object(_) => serde_json::from_value(value.clone()),
            Value::String(text) if bare(text).starts_with('{') => serde_json::from_str(bare(text)),
            _ => Ok(Scopes::read(value)?
                .0
                .into_iter()
                .map(|scope| (scope, String::new()))
                .collect()),
        };
        described.map(Self).or(Err(ValueError::Expected(
            "a list of scopes, or an object that gives the meaning of each",
        )))
    }
}

#[derive(Clone, Serialize)]
pub(super) struct Host(pub(super) String);

fn is_host(text: &str) -> bool {
    text.parse::<Authority>().is_ok() && !text.contains(['*', '@', ';', '\''])
}

impl Setting for Host {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let host = String::read(value)?;
        if !is_host(&host) {
            return Err(ValueError::Expected(
                "a host such as `example.com:8080`, with no scheme or wildcard",
            ));
        }
        Ok(Self(host))
    }
}

#[derive(Clone, Serialize)]
pub(super) struct Origin(pub(super) String);

impl Setting for Origin {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let origin = String::read(value)?;
        let host = origin.split_once("://").map(|(_, host)| host.trim_end_matches('/'));
        if origin == "*" || host.is_some_and(is_host) {
            return Ok(Self(origin));
        }
        Err(ValueError::Expected(
            "`*`, or an origin such as `https://app.example.com` with no path or wildcard",
        ))
    }
}

impl Setting for Named {
    fn read(value: &Value) -> Result<Self, ValueError> {
        Ok(text(value)?.parse()?)
    }
}

/// A count that may be zero.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Workers(pub(super) usize);

impl Setting for Workers {
    fn read(value: &Value) -> Result<Self, ValueError> {
        text(value)?
            .parse()
            .map(Self)
            .map_err(|_| ValueError::Expected("a whole number, in digits alone"))
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Size(pub(super) usize);

impl Setting for Size {
    fn read(value: &Value) -> Result<Self, ValueError> {
        if let Ok(size) = text(value)?.parse::<ByteSize>()
            && let Ok(bytes) = usize::try_from(size.as_u64())
            && bytes > 0
        {
            return Ok(Self(bytes));
        }
        Err(ValueError::Expected(
            "a size above zero, such as `4MiB`, `500 kB` or `65536`",
        ))
    }
}

/// A duration that may be zero.
#[derive(Clone, Copy)]
pub(super) struct Period(pub(super) Duration);

impl Setting for Period {
    fn read(value: &Value) -> Result<Self, ValueError> {
        match humantime::parse_duration(&text(value)?) {
            Ok(period) if period <= MAX_DURATION => Ok(Self(period)),
            _ => Err(ValueError::Expected(
                "a duration of up to 30 days with its unit, such as `500ms`, `30s` or `5m`",
            )),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

/// A duration above zero.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Timeout(Period);

impl Timeout {
    pub(super) fn get(self) -> Duration {
        self.0.0
    }
}

impl Setting for Timeout {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let timeout = Self(Period::read(value)?);
        if timeout.get().is_zero() {
            Err(ValueError::Expected("above zero"))
        } else {
            Ok(timeout)
        }
    }
}

/// So many requests in a window, or `off`.
#[derive(Clone, Copy)]
pub(super) struct Rate(pub(super) Option<(u64, Duration)>);

impl Setting for Rate {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let text = text(value)?;
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        match parse_rate(&text) {
            Some(rate) => Ok(Self(Some(rate))),
            None => Err(ValueError::Expected(
                "requests per window, both above zero, such as `60/60s` or `1000/hour`; or `off`",
            )),
        }
    }
}

fn parse_rate(text: &str) -> Option<(u64, Duration)> {
    let (requests, window) = text.split_once('/')?;
    let requests = u32::read(&requests.into()).ok()?;
    // A unit alone, as in `1000/hour`, stands for one of it.
    let is_unit = window.trim().starts_with(char::is_alphabetic);
    let window = if is_unit {
        format!("1{window}")
    } else {
        window.to_owned()
    };
    let window = Timeout::read(&window.into()).ok()?;
    Some((requests.into(), window.get()))
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some((requests, window)) => {
                serializer.collect_str(&format_args!("{requests}/{}", humantime::format_duration(window)))
            }
            None => serializer.serialize_str("off"),
        }
    }
}
