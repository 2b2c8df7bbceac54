//! Decides how an image is sent.
//!
//! Models take only four formats. A host that passes on another, or one under the wrong name, has that request refused,
//! and every later one of the conversation with it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// Enough base64 for the longest signature, which has 12 bytes.
const SIGNATURE_CHARS: usize = 16;

pub(super) enum Image {
    /// An image block, with this media type.
    Block(&'static str),
    Text(String),
}

impl Image {
    pub(super) fn of(base64: &str, mime_type: &str) -> Self {
        let start = STANDARD.decode(base64.get(..SIGNATURE_CHARS).unwrap_or(base64));
        let essence = mime_type
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        match by_signature(&start.unwrap_or_default()).unwrap_or(&essence) {
            "image/png" => Self::Block("image/png"),
            "image/jpeg" | "image/jpg" => Self::Block("image/jpeg"),
            "image/gif" => Self::Block("image/gif"),
            "image/webp" => Self::Block("image/webp"),
            "image/svg+xml" => Self::Text(source(base64).unwrap_or_else(|| placeholder(&essence))),
            other => Self::Text(placeholder(other)),
        }
    }
}

fn by_signature<'a>(start: &[u8]) -> Option<&'a str> {
    Some(match start {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P'] => "image/webp",
        [b'I', b'I', b'*', 0, ..] | [b'M', b'M', 0, b'*', ..] => "image/tiff",
        [b'<', b's', b'v', b'g', ..] => "image/svg+xml",
        _ => return None,
    })
}

fn source(base64: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(base64).ok()?).ok()
}

fn placeholder(mime_type: &str) -> String {
    format!("[{mime_type:.100} image, which is left out because models read only PNG, JPEG, GIF and WebP]")
}
