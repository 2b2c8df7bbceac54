//! Writes an argument as a request's body.

use std::collections::HashMap;
use std::fmt::Write;

use http::HeaderValue;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::credentials::Credentials;
use super::error::ArgumentError;
use super::query::{ArrayStyle, MAX_SIZE, Pairs, Style, TakenNames, decode, encode, scalar};
use super::reference::entries;
use super::template::Escape;

/// How many bytes of a digest make a multipart boundary. Each is written as two digits.
const BOUNDARY_BYTES: usize = 20;

pub(super) struct Body {
    pub(super) format: Format,
    pub(super) content_type: HeaderValue,
}

#[cfg_attr(not(feature = "openapi"), expect(dead_code))]
pub(super) enum Format {
    Json,
    Text,
    Form(Fields),
    Multipart(Fields),
}

/// The fields that a form declares, by name.
pub(super) type Fields = HashMap<String, Field>;

pub(super) struct Field {
    pub(super) style: Style,
    pub(super) escape: Escape,
    /// The type of its part in a multipart body, if that is not the default.
    pub(super) content_type: Option<String>,
}

impl Format {
    /// The names at the top of the body that `value` becomes.
    pub(super) fn keys<'a>(&self, value: &'a Value) -> Vec<&'a String> {
        let is_exploded = |name: &str| match self {
            Self::Json | Self::Text => false,
            Self::Form(fields) | Self::Multipart(fields) => {
                (fields.get(name)).is_some_and(|field| field.style == Style::Flat(ArrayStyle::Repeat))
            }
        };
        let mut keys = Vec::new();
        for (name, value) in entries(value) {
            match value {
                Value::Object(inner) if is_exploded(name) => keys.extend(inner.keys()),
                _ => keys.push(name),
            }
        }
        keys
    }

    /// Whether a field at the top of such a body is a credential.
    pub(super) fn is_credential(&self, credentials: &Credentials, field: &str) -> bool {
        match self {
            Self::Json | Self::Text => credentials.in_json(field),
            Self::Form(_) | Self::Multipart(_) => credentials.in_form(field),
        }
    }
}

impl Body {
    /// The content type and the text.
    pub(super) fn write(&self, value: &Value) -> Result<(HeaderValue, String), ArgumentError> {
        let text = match &self.format {
            Format::Json => value.to_string(),
            Format::Text => scalar(value).ok_or(ArgumentError::Expected("a string"))?,
            Format::Form(fields) => {
                let mut form = Pairs::default();
                write_form(fields, value, TakenNames::default(), &mut form)?;
                form.0
            }
            Format::Multipart(fields) => return multipart(fields, value),
        };
        Ok((self.content_type.clone(), text))
    }

    /// Adds to a query what would otherwise be a body.
    pub(super) fn write_query(
        &self,
        value: &Value,
        taken: &TakenNames,
        query: &mut Pairs,
    ) -> Result<(), ArgumentError> {
        if let Format::Form(fields) = &self.format {
            for name in object(value)?.keys().filter(|name| !fields.contains_key(*name)) {
                taken.check(name)?;
            }
            return write_form(fields, value, taken.clone(), query);
        }
        if !query.0.is_empty() {
            query.0.push('&');
        }
        query.0.push_str(&encode(&self.write(value)?.1));
        Ok(())
    }
}

fn object(value: &Value) -> Result<&Map<String, Value>, ArgumentError> {
    value.as_object().ok_or(ArgumentError::Expected("an object"))
}

fn with_names(mut taken: TakenNames, fields: &Fields) -> TakenNames {
    fields.keys().for_each(|name| taken.add(name));
    taken
}

fn write_form(fields: &Fields, value: &Value, taken: TakenNames, form: &mut Pairs) -> Result<(), ArgumentError> {
    let taken = with_names(taken, fields);
    for (name, value) in object(value)? {
        let unlisted = (Style::Nested(ArrayStyle::Repeat), Escape::All);
        let (style, escape) = fields.get(name).map_or(unlisted, |field| (field.style, field.escape));
        form.write(name, value, style, escape, &taken)?;
    }
    Ok(())
}

/// A `multipart/form-data` body (RFC 7578) that has no files.
fn multipart(fields: &Fields, value: &Value) -> Result<(HeaderValue, String), ArgumentError> {
    // No text can be made to contain its own digest.
    let digest = Sha256::digest(value.to_string());
    let boundary: String = digest[..BOUNDARY_BYTES]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let mut body = String::new();
    let mut add_part = |name: &str, content_type: Option<&str>, text: &str| {
        let name = name.replace('"', "%22").replace('\\', "%5C");
        let name = name.replace('\r', "%0D").replace('\n', "%0A");
        // Writing to a string cannot fail.
        let _ = write!(
            body,
            "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n"
        );
        if let Some(content_type) = content_type {
            let _ = write!(body, "Content-Type: {content_type}\r\n");
        }
        let _ = write!(body, "\r\n{text}\r\n");
        if body.len() > MAX_SIZE {
            return Err(ArgumentError::TooLarge { max_bytes: MAX_SIZE });
        }
        Ok(())
    };
    let taken = with_names(TakenNames::default(), fields);
    for (name, value) in object(value)? {
        let field = fields.get(name);
        let style = field.map_or(Style::ByType, |field| field.style);
        let declared_type = field.and_then(|field| field.content_type.as_deref());
        if let Some(contents) = style.contents(value) {
            for (text, is_json) in contents {
                add_part(name, declared_type.or(is_json.then_some("application/json")), &text)?;
            }
        } else {
            let mut pairs = Pairs::default();
            pairs.write(name, value, style, Escape::All, &taken)?;
            decode(&pairs.0).try_for_each(|(name, text)| add_part(&name, None, &text))?;
        }
    }
    let _ = write!(body, "--{boundary}--\r\n");
    let content_type = format!("multipart/form-data; boundary={boundary}");
    Ok((content_type.try_into()?, body))
}
