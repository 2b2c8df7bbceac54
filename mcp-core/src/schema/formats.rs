//! What each `format` of a string allows, and how it is put into words.
//!
//! schemars gives a type the nearest standard format, which is often narrower than the type. A `Url` can hold `|`, a
//! jiff `Span` can be negative, and a chrono year can have five digits.

use std::net::IpAddr;

/// The formats of JSON Schema 2020-12.
const STANDARD: [&str; 19] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// The formats under which clients pass every result that the server does.
const AGREED: [&str; 3] = ["ipv4", "ipv6", "uuid"];

type Check = (&'static str, fn(&str) -> bool);

/// Standard formats, widened to what the Rust types that have them take and give.
const WIDENED: [Check; 4] = [
    ("date", |text| after_date(text) == Some("")),
    ("date-time", is_instant),
    ("duration", is_duration),
    ("uri", is_url),
];

/// The formats that schemars made up. Their types do the checking, so these refuse only what none could take.
const MADE_UP: [Check; 4] = [
    ("ip", |text| text.contains(['.', ':'])),
    ("partial-date-time", has_digit),
    ("partial-time", has_digit),
    ("zoned-date-time", has_digit),
];

/// How a schema's formats are read.
#[derive(Clone, Copy)]
pub(super) enum Formats {
    /// As JSON Schema defines them.
    Standard,
    /// As the types that have them read their input.
    Taken,
    /// As those types write their output.
    Given,
}

impl Formats {
    /// The checks that replace the validator's own.
    pub(super) fn checks(self) -> impl Iterator<Item = Check> {
        let (widened, made_up): (&[Check], &[Check]) = match self {
            Self::Standard => (&[], &[]),
            Self::Taken => (&WIDENED, &MADE_UP),
            Self::Given => (&WIDENED, &[]),
        };
        widened.iter().chain(made_up).copied()
    }
}

pub(super) fn is_standard(format: &str) -> bool {
    STANDARD.contains(&format)
}

pub(super) fn is_agreed(format: &str) -> bool {
    AGREED.contains(&format)
}

/// The format in words, with an example if it is one that a model often gets nearly right.
pub(super) fn describe(format: &str) -> &str {
    match format {
        "date" => "date, such as 2030-01-31",
        "date-time" => "date-time with an offset, such as 2030-01-31T09:30:00Z",
        "duration" => "duration, such as PT1H30M",
        "ip" => "IP address, such as 192.0.2.1",
        "partial-date-time" => "date and time with no offset, such as 2030-01-31T09:30:00",
        "partial-time" => "time with no offset, such as 09:30:00",
        "time" => "time with an offset, such as 09:30:00Z",
        "uri" => "uri with a scheme, such as https://example.com/a",
        "zoned-date-time" => "date and time with a zone, such as 2030-01-31T09:30:00+01:00[Europe/Paris]",
        other => other,
    }
}

/// Whether `text` strays from the form that every type with this format takes.
pub(super) fn is_unusual(format: &str, text: &str) -> bool {
    let time = after_date(text).and_then(|rest| rest.strip_prefix('T'));
    let after_date_time = time.and_then(after_full_time);
    match format {
        "date-time" => after_date_time.and_then(after_offset) != Some(""),
        "ip" => text.parse::<IpAddr>().is_err(),
        "partial-date-time" => after_date_time != Some(""),
        "partial-time" => after_full_time(text) != Some(""),
        "zoned-date-time" => !after_date_time.is_some_and(|rest| rest.ends_with(']')),
        _ => false,
    }
}

/// The standard form of a UUID that has no hyphens, or is in braces or a URN.
pub(super) fn respell_uuid(text: &str) -> Option<String> {
    const DIGITS: usize = 32;
    if text.len() == DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Some([&text[..8], &text[8..12], &text[12..16], &text[16..20], &text[20..]].join("-"));
    }
    let braced = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
    let inner = braced.or_else(|| text.strip_prefix("urn:uuid:"))?;
    (inner.len() == DIGITS + 4).then(|| inner.to_owned())
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// A URL as browsers have them, where little needs escaping after the host.
fn is_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once(':') else {
        return false;
    };
    let authority = rest.trim_start_matches('/').split(['/', '?', '#']).next();
    // Parsers disagree on where a host with a backslash in it ends.
    let has_bad_host = rest.starts_with(['/', '\\']) && authority.is_some_and(|host| host.contains([' ', '\\']));
    crate::support::util::is_scheme(scheme) && !has_bad_host && !text.bytes().any(|byte| byte.is_ascii_control())
}

/// A date, a time and an offset, perhaps followed by a zone in brackets (RFC 9557).
fn is_instant(text: &str) -> bool {
    let time = after_date(text).and_then(|rest| rest.strip_prefix(['T', 't', ' ']));
    let rest = time.and_then(after_time).and_then(after_offset);
    rest.is_some_and(|zone| zone.is_empty() || (zone.starts_with('[') && zone.ends_with(']')))
}

/// ISO 8601 with a sign and fractions, or words such as `1h 30m`.
fn is_duration(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let Some(amounts) = unsigned.strip_prefix(['P', 'p']) else {
        let words = unsigned.strip_suffix(" ago").unwrap_or(unsigned);
        return after_full_time(words) == Some("") || humantime::parse_duration(&words.replace(", ", " ")).is_ok();
    };
    let rest = after_amounts(amounts, "YMWD");
    match rest.strip_prefix(['T', 't']) {
        Some(time) => !time.is_empty() && after_amounts(time, "HMS").is_empty(),
        None => !amounts.is_empty() && rest.is_empty(),
    }
}

// Each function below reads the start of a text, and returns the rest.

fn after_amounts<'a>(mut text: &'a str, units: &str) -> &'a str {
    for unit in units.chars() {
        let after_number = after_digits(text).map(after_fraction);
        let after_unit = after_number.and_then(|rest| rest.strip_prefix([unit, unit.to_ascii_lowercase()]));
        text = after_unit.unwrap_or(text);
    }
    text
}

fn after_date(text: &str) -> Option<&str> {
    let (year, rest) = match text.strip_prefix(['+', '-']) {
        Some(unsigned) => (4..=6).rev().find_map(|digits| number(unsigned, digits))?,
        None => number(text, 4)?,
    };
    let (month, rest) = number(rest.strip_prefix('-')?, 2)?;
    let (day, rest) = number(rest.strip_prefix('-')?, 2)?;
    let days = match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    (1..=days).contains(&day).then_some(rest)
}

fn after_minutes(text: &str) -> Option<&str> {
    after_at_most(59, after_at_most(23, text)?.strip_prefix(':')?)
}

/// The sixtieth second is a leap second.
fn after_full_time(text: &str) -> Option<&str> {
    after_at_most(60, after_minutes(text)?.strip_prefix(':')?).map(after_fraction)
}

fn after_time(text: &str) -> Option<&str> {
    after_full_time(text).or_else(|| after_minutes(text))
}

fn after_offset(text: &str) -> Option<&str> {
    let text = text.strip_prefix(' ').unwrap_or(text);
    if let Some(rest) = text.strip_prefix(['Z', 'z']).or_else(|| text.strip_prefix("UTC")) {
        return Some(rest);
    }
    // chrono rounds an offset of just under a day up to 24:00.
    let mut rest = after_at_most(24, text.strip_prefix(['+', '-'])?)?;
    for _minutes_and_seconds in 0..2 {
        rest = after_at_most(59, rest.strip_prefix(':').unwrap_or(rest)).unwrap_or(rest);
    }
    Some(rest)
}

fn after_fraction(text: &str) -> &str {
    text.strip_prefix(['.', ',']).and_then(after_digits).unwrap_or(text)
}

fn after_digits(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    (rest.len() < text.len()).then_some(rest)
}

/// Reads two digits.
fn after_at_most(limit: u32, text: &str) -> Option<&str> {
    let (value, rest) = number(text, 2)?;
    (value <= limit).then_some(rest)
}

fn number(text: &str, digits: usize) -> Option<(u32, &str)> {
    let (written, rest) = text.split_at_checked(digits)?;
    let value = written
        .chars()
        .try_fold(0, |value, c| Some(value * 10 + c.to_digit(10)?))?;
    Some((value, rest))
}
