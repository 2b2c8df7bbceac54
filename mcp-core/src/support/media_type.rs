//! Whether the media type that a file's extension suggests can be that of text.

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

/// False of `video/mpeg`, which is what `go.mod` suggests. A file that holds text is then `text/plain`.
pub fn can_be_text(media_type: &str) -> bool {
    let last_part = media_type.rsplit(['/', '+']).next().unwrap_or_default();
    media_type.starts_with("text/") || TEXT_SUBTYPES.contains(&last_part)
}
