//! Tells text from bytes, and gives a file its media type.

use std::borrow::Cow;

/// The subtypes and suffixes of text whose type is not `text`. Some may be binary too.
const TEXT_SUBTYPES: [&str; 15] = [
    "javascript",
    "json",
    "pdf",
    "postscript",
    "rfc822",
    "rtf",
    "sql",
    "toml",
    "x-csh",
    "x-latex",
    "x-sh",
    "x-sql",
    "x-tex",
    "xml",
    "yaml",
];

/// How much of a file a listing reads, if its extension leaves its type in doubt.
pub(super) const HEAD_SIZE: u64 = 1024;

pub(super) fn as_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    (!has_errors && !text.contains('\0')).then_some(text)
}

/// Whether a file that begins like this is text. Its last character, of up to four bytes, may have been cut.
pub(super) fn begins_text(head: &[u8]) -> bool {
    let may_cut = if head.len() as u64 == HEAD_SIZE { 3 } else { 0 };
    (0..=may_cut).any(|cut| as_text(&head[..head.len() - cut]).is_some())
}

/// The extension decides, unless it suggests a binary format for text, as those of `a.ts` and `go.mod` do.
pub(crate) fn media_type(path: &str, is_text: impl FnOnce() -> bool) -> Option<&'static str> {
    let guess = mime_guess::from_path(path).first_raw()?;
    let last_part = guess.rsplit(['/', '+']).next().unwrap_or_default();
    let can_be_text = guess.starts_with("text/") || TEXT_SUBTYPES.contains(&last_part);
    Some(if can_be_text || !is_text() { guess } else { "text/plain" })
}
