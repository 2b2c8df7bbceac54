//! Finds the strings in JSON text, with no tree and at any depth.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2};

/// How many bytes are compared at once, as one integer.
const WORD: usize = size_of::<u64>();

/// Most keys and values end within this many words, sooner than a vectorised search pays off.
const FEW_WORDS: usize = 8;

/// A string as it is written in JSON text.
#[derive(Clone, Copy)]
pub(crate) struct Literal<'a> {
    text: &'a str,
    start: usize,
    /// Just past the closing quote.
    pub(super) end: usize,
    pub(super) has_escapes: bool,
}

impl<'a> Literal<'a> {
    /// The string whose opening quote is at `start`, unless it is malformed. What follows a `\u` is not checked.
    #[inline(always)]
    pub(super) fn at(text: &'a str, start: usize) -> Option<Self> {
        let content = &text.as_bytes()[start + 1..];
        let (length, has_escapes) = match measure_short(content) {
            Some(length) => (length, false),
            None => measure(content)?,
        };
        Some(Self {
            text,
            start,
            end: start + length + 2,
            has_escapes,
        })
    }

    /// Where it is in the text, quotes included.
    pub(crate) fn span(self) -> Range<usize> {
        self.start..self.end
    }

    pub(crate) fn is_key(self) -> bool {
        self.text[self.end..].trim_ascii_start().starts_with(':')
    }

    #[inline(always)]
    pub(crate) fn value(self) -> serde_json::Result<Cow<'a, str>> {
        if self.has_escapes {
            unescape(&self.text[self.span()]).map(Cow::Owned)
        } else {
            Ok(Cow::Borrowed(&self.text[self.start + 1..self.end - 1]))
        }
    }
}

/// How many bytes come before the closing quote, if they are few and have no escapes.
#[inline(never)]
fn measure_short(content: &[u8]) -> Option<usize> {
    let mut passed = 0;
    while passed < FEW_WORDS * WORD {
        let word = u64::from_le_bytes(*content.get(passed..)?.first_chunk()?);
        let marks = mark_equal(b'"', word) | mark_equal(b'\\', word) | mark_below(b' ', word);
        if marks != 0 {
            let length = passed + (marks.trailing_zeros() / u8::BITS) as usize;
            return (content[length] == b'"').then_some(length);
        }
        passed += WORD;
    }
    None
}

/// How many bytes come before the closing quote, and whether they have escapes.
#[inline(never)]
fn measure(content: &[u8]) -> Option<(usize, bool)> {
    let mut length = 0;
    let mut has_escapes = false;
    loop {
        length += memchr2(b'"', b'\\', &content[length..])?;
        match content[length..] {
            [b'"', ..] => break,
            [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u', ..] => length += 2,
            _ => return None,
        }
        has_escapes = true;
    }
    // Unlike a search that stops at the first control character, this is vectorised.
    let lowest = content[..length].iter().copied().fold(u8::MAX, u8::min);
    (lowest >= b' ').then_some((length, has_escapes))
}

/// Sets the top bit of the lowest byte in `word` that is less than `bound`, and no bit below it. Zero if there is none.
#[inline(always)]
fn mark_below(bound: u8, word: u64) -> u64 {
    const TOP_BITS: u64 = u64::from_le_bytes([0x80; WORD]);

    // Only such a byte gains its top bit when the bound is taken from it.
    word.wrapping_sub(u64::from_le_bytes([bound; WORD])) & !word & TOP_BITS
}

/// Like [`mark_below`], for a byte that equals `byte`.
#[inline(always)]
fn mark_equal(byte: u8, word: u64) -> u64 {
    mark_below(1, word ^ u64::from_le_bytes([byte; WORD]))
}

#[inline(never)]
pub(super) fn unescape(written: &str) -> serde_json::Result<String> {
    serde_json::from_str(written)
}

/// Every string in well-formed `text`, keys included, in the order they are written.
pub(crate) fn strings(text: &str) -> impl Iterator<Item = Literal<'_>> {
    let first_from = |from: usize| Literal::at(text, from + memchr(b'"', &text.as_bytes()[from..])?);
    std::iter::successors(first_from(0), move |previous| first_from(previous.end))
}
