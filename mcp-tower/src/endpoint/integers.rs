//! Keeps the digits of integers that are too long for a parser, such as an id of 128 bits.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// An integer with fewer digits always fits 64 bits.
const LONG: usize = 19;

/// `json` with quotes around each integer that would be read with other digits, if it has any. It must be valid.
pub(super) fn quote_inexact(json: &str) -> Option<String> {
    static STRING_OR_NUMBER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).ok());

    let mut runs = json.as_bytes().split(|byte| !byte.is_ascii_digit());
    runs.find(|digits| digits.len() >= LONG)?;
    let quoted = STRING_OR_NUMBER
        .as_ref()?
        .replace_all(json, |token: &Captures<'_>| match &token[0] {
            number if is_inexact(number) => format!("\"{number}\""),
            other => other.to_owned(),
        });
    (quoted.len() > json.len()).then(|| quoted.into_owned())
}

fn is_inexact(token: &str) -> bool {
    let is_integer = token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    // JavaScript writes floats up to 10^21 as integers, and those lose nothing.
    let is_float = || token.parse::<f64>().is_ok_and(|float| float.to_string() == token);
    is_integer && token.parse::<u64>().is_err() && token.parse::<i64>().is_err() && !is_float()
}
