//! What an operation answers.

use std::ops::RangeInclusive;

use http::{HeaderName, Method};
use mediatype::names;
use serde_json::Value;

use super::error::ImportError;
use super::signature::{Media, Signature};
use crate::endpoint::payload::{is_json, is_text};
use crate::endpoint::reference::{entries, resolve};

/// The schemas of the successful responses. Empty unless each of them is JSON, since a tool that has an output schema
/// must always return a structured result.
pub(super) fn schemas<'a>(signature: &Signature<'a>, method: &Method) -> Result<Vec<&'a Value>, ImportError> {
    let responses = resolve(signature.document, signature.responses)?;
    let has = |start: &str| entries(responses).any(|(status, _)| status.starts_with(start));
    let redirects = entries(responses).any(|(status, _)| status.starts_with('3') && status != "304");
    if redirects && !has("2") && !has("default") {
        return Err(ImportError::OnlyRedirects);
    }
    let mut contents = Vec::new();
    for (_, response) in entries(responses).filter(|(status, _)| status.starts_with('2')) {
        contents.push(signature.content(resolve(signature.document, response)?)?);
    }
    if method == Method::HEAD {
        return Ok(Vec::new());
    }
    let only_binary = |content: &Vec<Media<'_>>| !content.is_empty() && content.iter().all(is_binary);
    if !contents.is_empty() && contents.iter().all(only_binary) {
        return Err(ImportError::OnlyFiles);
    }
    let mut schemas = Vec::new();
    for content in &contents {
        let mut json = content.iter().filter(|media| is_json(&media.kind));
        match json.find_map(|media| media.definition.get("schema")) {
            Some(schema) if !is_file(signature, schema) => schemas.push(schema),
            _ => return Ok(Vec::new()),
        }
    }
    schemas.dedup();
    Ok(schemas)
}

/// Such a schema describes a response's bytes, and not the JSON in them.
fn is_file(signature: &Signature<'_>, schema: &Value) -> bool {
    resolve(signature.document, schema).is_ok_and(|schema| schema["format"] == "binary")
}

/// The headers that the successful responses are documented to have.
pub(super) fn headers<'a>(signature: &Signature<'a>) -> Vec<HeaderName> {
    let fields = |value: &'a Value| resolve(signature.document, value).ok().and_then(Value::as_object);
    let statuses = fields(signature.responses).into_iter().flatten();
    let successes = statuses.filter(|(status, _)| status.starts_with('2') || *status == "default");
    let headers = successes.filter_map(|(_, response)| fields(fields(response)?.get("headers")?));
    headers.flatten().filter_map(|(name, _)| name.parse().ok()).collect()
}

/// The redirects that the operation documents, and if asked its 5xx statuses, each with its description. The most
/// specific come first.
pub(super) fn error_statuses(
    signature: &Signature<'_>,
    with_server_errors: bool,
) -> Result<Vec<(RangeInclusive<u16>, String)>, ImportError> {
    let responses = resolve(signature.document, signature.responses)?;
    let mut errors = Vec::new();
    for (status, response) in entries(responses) {
        let statuses = match status.parse() {
            Ok(code @ (300..=303 | 305..=399)) => code..=code,
            _ if status.eq_ignore_ascii_case("3XX") => 300..=399,
            _ if !with_server_errors => continue,
            Ok(code @ 500..=599) => code..=code,
            _ if status.eq_ignore_ascii_case("5XX") || status == "default" => 500..=599,
            _ => continue,
        };
        // An operation is of use without this description.
        let response = resolve(signature.document, response).unwrap_or(&Value::Null);
        let description = response["description"].as_str().unwrap_or_default();
        errors.push((statuses, description.trim().to_owned()));
    }
    errors.sort_by_key(|(statuses, _)| statuses.end() - statuses.start());
    Ok(errors)
}

/// Whether a tool can never return this type. A log is often `application/octet-stream` with `format: binary`, so
/// neither of those says so.
fn is_binary(Media { kind, .. }: &Media<'_>) -> bool {
    const PICTURES: [&str; 6] = ["*", "gif", "jpeg", "jpg", "png", "webp"];
    const ENDINGS: [&str; 9] = [
        "-compressed",
        "bzip2",
        "msword",
        "parquet",
        "pdf",
        "protobuf",
        "tar",
        "zip",
        "zstd",
    ];
    let subtype = kind.subty.as_str().to_ascii_lowercase();
    if is_text(kind) || is_json(kind) {
        false
    } else if kind.ty == names::IMAGE {
        !PICTURES.contains(&&*subtype)
    } else {
        [names::VIDEO, names::FONT].contains(&kind.ty)
            || subtype.starts_with("vnd.openxmlformats")
            || ENDINGS.iter().any(|ending| subtype.ends_with(ending))
    }
}
