//! Which specification a document follows.

use serde_json::Value;

use super::error::DocumentError;

/// How each spells a schema is read in all.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Version {
    Swagger2,
    OpenApi30,
    OpenApi31,
    OpenApi32,
}

impl Version {
    pub(super) fn of(document: &Value) -> Result<Self, DocumentError> {
        const FIELDS: [&str; 4] = ["openapi", "swagger", "swaggerVersion", "asyncapi"];
        if document.is_string() {
            return Err(DocumentError::NotParsed);
        }
        let Some((field, version)) = FIELDS.iter().find_map(|field| Some((*field, document.get(field)?))) else {
            return Err(DocumentError::NoVersion);
        };
        // Unquoted in YAML, `3.0` is a number.
        let version = version.as_str().map_or_else(|| version.to_string(), str::to_owned);
        let numbers: Vec<_> = version.trim().split('.').take(2).collect();
        match (field, &numbers[..]) {
            ("swagger", ["2"] | ["2", "0"]) => Ok(Self::Swagger2),
            ("openapi", ["3"] | ["3", "0"]) => Ok(Self::OpenApi30),
            ("openapi", ["3", "1"]) => Ok(Self::OpenApi31),
            ("openapi", ["3", "2"]) => Ok(Self::OpenApi32),
            _ => Err(DocumentError::UnknownVersion { field, version }),
        }
    }
}
