//! How a parameter or the field of a form is to be written.

use mediatype::MediaType;
use serde_json::Value;

use super::error::ImportError;
use super::version::Version;
use crate::endpoint::body::Field;
use crate::endpoint::payload::is_json;
use crate::endpoint::query::{ArrayStyle, Style};
use crate::endpoint::shape::has_any;
use crate::endpoint::template::Escape;

/// Reads the `style` and `explode` of a Parameter Object or an Encoding Object.
pub(super) fn style(name: &str, declared: &Value) -> Result<Style, ImportError> {
    let list = match (
        declared["style"].as_str().unwrap_or("form"),
        declared["explode"].as_bool(),
    ) {
        ("deepObject", _) => return Ok(Style::Nested(ArrayStyle::Brackets)),
        ("form", None) | ("form" | "spaceDelimited" | "pipeDelimited", Some(true)) => ArrayStyle::Repeat,
        ("form", _) => ArrayStyle::Comma,
        ("spaceDelimited", _) => ArrayStyle::Space,
        ("pipeDelimited", _) => ArrayStyle::Pipe,
        (style, _) => {
            return Err(ImportError::QueryStyle {
                name: name.into(),
                style: style.into(),
            });
        }
    };
    Ok(Style::Flat(list))
}

pub(super) fn escape(declared: &Value) -> Escape {
    if declared["allowReserved"] == true {
        Escape::AllowReserved
    } else {
        Escape::All
    }
}

/// Reads an Encoding Object, which is null if the field has none. Without a style, its content type decides.
pub(super) fn field(name: &str, encoding: &Value, version: Version, is_multipart: bool) -> Result<Field, ImportError> {
    let has_style = has_any(encoding, &["style", "explode", "allowReserved"]);
    // In 3.0 they are only for `application/x-www-form-urlencoded`.
    if has_style && !(is_multipart && version == Version::OpenApi30) {
        return Ok(Field {
            style: style(name, encoding)?,
            escape: escape(encoding),
            content_type: None,
        });
    }
    let offered = encoding["contentType"].as_str().unwrap_or_default().split(',');
    let mut offered = offered.filter_map(|kind| MediaType::parse(kind.trim()).ok());
    let kind = offered.find(|kind| kind.ty != "*" && kind.subty != "*");
    let style = match &kind {
        // Since 3.2 the content type of a list is that of each item.
        Some(kind) if is_json(kind) && version == Version::OpenApi32 => Style::JsonItems,
        Some(kind) if is_json(kind) => Style::Json,
        _ => Style::ByType,
    };
    Ok(Field {
        style,
        escape: Escape::All,
        content_type: kind.map(|kind| kind.essence().to_string()),
    })
}
