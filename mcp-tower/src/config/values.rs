//! Reads each kind of value as people write it.

use std::collections::BTreeMap;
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

/// Reads one kind of value. A variable's value arrives as a JSON string.
pub(super) type Reader<T> = fn(&Value) -> Result<T, ValueError>;

/// The text without the space around it, and without the quotes that `docker run --env-file` and `cmd` leave on.
fn unquote(text: &str) -> &str {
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
    unquote(text).split(SEPARATORS).all(|item| unquote(item).is_empty())
}

/// Whether a variable ends in a comment, which `docker run --env-file` leaves on. `read # not write` would be four scopes.
pub(super) fn has_comment(text: &str) -> bool {
    let text = text.trim();
    let is_enclosed = unquote(text) != text || (text.starts_with(['[', '{']) && text.ends_with([']', '}']));
    let is_comment = |word: &str| {
        let rest = word.strip_prefix('#');
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    !is_enclosed && text.split_whitespace().skip(1).any(is_comment)
}

/// An empty value is usually a substitution that failed, and taking it as absent could switch a protection off.
pub(super) fn text(value: &Value) -> Result<String, ValueError> {
    match value {
        Value::String(text) if !unquote(text).is_empty() => Ok(unquote(text).into()),
        Value::String(_) | Value::Null => Err(ValueError::Empty),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => Err(ValueError::Expected("a single value")),
    }
}

pub(super) fn flag(value: &Value) -> Result<bool, ValueError> {
    match text(value)?.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err(ValueError::Expected("`true` or `false`")),
    }
}

/// Zero is refused wherever it would stop all work, since people write it to mean no limit.
pub(super) fn count<T: TryFrom<u32>>(value: &Value) -> Result<T, ValueError> {
    match text(value)?.parse::<u32>() {
        Ok(count) if count > 0 => count.try_into().or(Err(ValueError::NotCount)),
        _ => Err(ValueError::NotCount),
    }
}

pub(super) fn count_or_zero(value: &Value) -> Result<usize, ValueError> {
    let count = text(value)?.parse();
    count.or(Err(ValueError::Expected("a whole number, in digits alone")))
}

/// An array, or text that is a JSON array or has commas or line breaks between its items.
pub(super) fn list<T>(read_item: Reader<T>) -> impl Fn(&Value) -> Result<Vec<T>, ValueError> {
    move |value| {
        let items = match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.clone(),
            Value::String(text) => split_list(unquote(text))?,
            _ => return Err(ValueError::Expected("a list")),
        };
        let read = |(number, item)| read_item(item).map_err(|error| ValueError::InItem(number, error.into()));
        (1..).zip(&items).map(read).collect()
    }
}

fn split_list(text: &str) -> Result<Vec<Value>, ValueError> {
    if looks_like_json(text) {
        return serde_json::from_str(text).map_err(|error| ValueError::NotJsonArray { column: error.column() });
    }
    let items = text.split(SEPARATORS).filter(|item| !unquote(item).is_empty());
    Ok(items.map(Value::from).collect())
}

fn looks_like_json(text: &str) -> bool {
    // A host such as `[::1]:8080` also opens with a bracket.
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let is_address = bracketed.is_some_and(|(inside, _)| inside.parse::<Ipv6Addr>().is_ok());
    text.starts_with(['[', '{']) && !is_address
}

/// A list of all that is allowed. An empty one could be meant as everything or as nothing, so it is refused.
pub(super) fn allow_list<T>(read_item: Reader<T>) -> impl Fn(&Value) -> Result<Vec<T>, ValueError> {
    move |value| match list(read_item)(value)? {
        items if items.is_empty() => Err(ValueError::EmptyAllowList),
        items => Ok(items),
    }
}

/// A list that may also have spaces between its items, as OAuth writes it.
pub(super) fn scopes(value: &Value) -> Result<Vec<String>, ValueError> {
    let items = list(text)(value)?;
    let scopes = items.iter().flat_map(|item| item.split_whitespace());
    Ok(scopes.map(String::from).collect())
}

/// An object that gives each scope's meaning, or a list of scopes that have none.
pub(super) fn described_scopes(value: &Value) -> Result<BTreeMap<String, String>, ValueError> {
    let described = match value {
        Value::Object(_) => serde_json::from_value(value.clone()),
        Value::String(text) if unquote(text).starts_with('{') => serde_json::from_str(unquote(text)),
        _ => Ok(scopes(value)?.into_iter().map(|scope| (scope, String::new())).collect()),
    };
    described.or(Err(ValueError::Expected(
        "a list of scopes, or an object that gives the meaning of each",
    )))
}

fn is_host(text: &str) -> bool {
    text.parse::<Authority>().is_ok() && !text.contains(['*', '@', ';', '\''])
}

pub(super) fn host(value: &Value) -> Result<String, ValueError> {
    let host = text(value)?;
    if !is_host(&host) {
        return Err(ValueError::Expected(
            "a host such as `example.com:8080`, with no scheme or wildcard",
        ));
    }
    Ok(host)
}

pub(super) fn origin(value: &Value) -> Result<String, ValueError> {
    let origin = text(value)?;
    let host = origin.split_once("://").map(|(_, host)| host.trim_end_matches('/'));
    if origin == "*" || host.is_some_and(is_host) {
        return Ok(origin);
    }
    Err(ValueError::Expected(
        "`*`, or an origin such as `https://app.example.com` with no path or wildcard",
    ))
}

pub(super) fn guard(value: &Value) -> Result<Named, ValueError> {
    Ok(text(value)?.parse()?)
}

/// A number of bytes.
pub(super) fn size(value: &Value) -> Result<usize, ValueError> {
    if let Ok(size) = text(value)?.parse::<ByteSize>()
        && let Ok(bytes) = usize::try_from(size.as_u64())
        && bytes > 0
    {
        return Ok(bytes);
    }
    Err(ValueError::Expected(
        "a size above zero, such as `4MiB`, `500 kB` or `65536`",
    ))
}

/// A duration that is shown as people write it.
#[derive(Clone, Copy)]
pub(super) struct Period(pub(super) Duration);

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

/// A duration that may be zero.
pub(super) fn period(value: &Value) -> Result<Period, ValueError> {
    match humantime::parse_duration(&text(value)?) {
        Ok(period) if period <= MAX_DURATION => Ok(Period(period)),
        _ => Err(ValueError::Expected(
            "a duration of up to 30 days with its unit, such as `500ms`, `30s` or `5m`",
        )),
    }
}

/// A duration above zero.
pub(super) fn timeout(value: &Value) -> Result<Period, ValueError> {
    match period(value)? {
        Period(time) if time.is_zero() => Err(ValueError::Expected("above zero")),
        timeout => Ok(timeout),
    }
}

/// So many requests in a window, or `off`.
#[derive(Clone, Copy)]
pub(super) struct Rate(pub(super) Option<(u64, Duration)>);

pub(super) fn rate(value: &Value) -> Result<Rate, ValueError> {
    let text = text(value)?;
    match parse_rate(&text) {
        None if !text.eq_ignore_ascii_case("off") => Err(ValueError::Expected(
            "requests per window, both above zero, such as `60/60s` or `1000/hour`; or `off`",
        )),
        rate => Ok(Rate(rate)),
    }
}

fn parse_rate(text: &str) -> Option<(u64, Duration)> {
    let (requests, window) = text.split_once('/')?;
    // A unit alone, as in `1000/hour`, stands for one of it.
    let is_unit = window.trim().starts_with(char::is_alphabetic);
    let number = if is_unit { "1" } else { "" };
    let Period(window) = timeout(&format!("{number}{window}").into()).ok()?;
    Some((count(&requests.into()).ok()?, window))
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
