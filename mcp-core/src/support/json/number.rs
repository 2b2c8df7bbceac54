//! Tells the numbers that every reader takes alike from those that need a closer look.

use super::{JsonError, JsonErrorKind};

/// An integer written in this many bytes always fits 64 bits.
const SHORT_INTEGER: usize = 19;

/// A float keeps every digit of a decimal that is written in this many bytes.
const SHORT_DECIMAL: usize = 15;

/// The most troublesome kind of number in a text.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Numbers {
    /// Integers of up to 64 bits, and fractions.
    Plain,
    /// A float that may stand for an integer, as `3.0` does.
    WholeFloats,
    /// An integer that is held as a float, which is how JavaScript writes floats from 2^64 to 10^21.
    WideIntegers,
}

/// What becomes of an integer that a tree would hold with other digits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    Allowed,
    Refused,
}

/// Reads the number that `text` starts with, and returns its length and its kind.
#[inline(always)]
pub(super) fn read(text: &str, rounding: Rounding) -> Result<(usize, Numbers), JsonError> {
    let bytes = text.as_bytes();
    let digits = count_digits(bytes);
    let is_plain = matches!(digits, 1..=SHORT_INTEGER)
        && (digits == 1 || bytes[0] != b'0')
        && !matches!(bytes.get(digits), Some(b'.' | b'e' | b'E'));
    if is_plain {
        Ok((digits, Numbers::Plain))
    } else {
        read_other(text, rounding)
    }
}

#[inline(always)]
fn count_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

#[inline(never)]
fn read_other(text: &str, rounding: Rounding) -> Result<(usize, Numbers), JsonError> {
    let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
    let written = &text[..text.bytes().take_while(is_part).count()];
    if is_short_fraction(written) {
        return Ok((written.len(), Numbers::Plain));
    }
    // Unlike a `Number`, an `f64` has the same range whatever features serde_json has.
    let float: f64 = serde_json::from_str(written)?;
    if float.fract() != 0.0 || is_integer(written) {
        return Ok((written.len(), Numbers::Plain));
    }
    if rounding == Rounding::Allowed || written.len() <= SHORT_INTEGER || written.contains(['.', 'e', 'E']) {
        return Ok((written.len(), Numbers::WholeFloats));
    }
    // The digits must be the float's own, either the shortest that name it or all of them.
    if float.to_string() != written && format!("{float:.0}") != written {
        return Err(JsonErrorKind::InexactInteger.into());
    }
    Ok((written.len(), Numbers::WideIntegers))
}

/// Whether a tree holds this number as an integer.
pub(super) fn is_integer(written: &str) -> bool {
    written.parse::<u64>().is_ok() || written.parse::<i64>().is_ok_and(|integer| integer != 0)
}

/// Whether this is a number like `-19.95`, which is known to be a fraction without being parsed.
fn is_short_fraction(written: &str) -> bool {
    let unsigned = written.strip_prefix('-').unwrap_or(written).as_bytes();
    let (whole, rest) = unsigned.split_at(count_digits(unsigned));
    let [b'.', fraction @ ..] = rest else { return false };
    written.len() <= SHORT_DECIMAL
        && matches!(whole, [_] | [b'1'..=b'9', ..])
        && count_digits(fraction) == fraction.len()
        && fraction.iter().any(|digit| *digit != b'0')
}
