//! A resource's contents.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Json, Text, sealed, to_json};
use crate::handler::error::Error;

/// What a resource's body is.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    Text,
    Json,
    Binary,
}

impl Form {
    /// The MIME type when no other is set.
    pub(crate) const fn mime_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain",
            Self::Json => "application/json",
            Self::Binary => "application/octet-stream",
        }
    }
}

/// What a resource's handler can return inside its `Ok`.
///
/// | Type | MIME type, unless the definition sets one |
/// |---|---|
/// | `String`, `&'static str` | `text/plain` |
/// | [`Json<T>`] | `application/json` |
/// | `Vec<u8>`, [`Bytes`] | `application/octet-stream` |
/// | [`ResourceContents`], `Vec<ResourceContents>` | as set on each |
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    note = "return text as a `String`, data as `Json(..)`, and binary contents as a `Vec<u8>`"
)]
pub trait ResourceOutput: sealed::Resource {}

/// Contents whose MIME type or URI is known only when they are read.
#[derive(Clone, Debug)]
#[must_use]
pub struct ResourceContents {
    /// The text, or the bytes in base64.
    pub(crate) body: String,
    pub(crate) form: Form,
    pub(crate) mime_type: Option<String>,
    pub(crate) uri: Option<String>,
    pub(crate) meta: Map<String, Value>,
}

impl ResourceContents {
    fn new(body: String, form: Form) -> Self {
        Self {
            body,
            form,
            mime_type: None,
            uri: None,
            meta: Map::new(),
        }
    }

    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(text.into(), Form::Text)
    }

    /// Bytes.
    pub fn binary(bytes: impl AsRef<[u8]>) -> Self {
        Self::new(STANDARD.encode(bytes), Form::Binary)
    }

    /// Sets the MIME type.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.mime_type = Some(mime_type.into());
        self
    }

    /// Sets the URI, which is otherwise the one that was read.
    pub fn uri(mut self, uri: impl Into<String>) -> Self {
        self.uri = Some(uri.into());
        self
    }

    /// Sets one key of the `_meta` that is sent with the contents.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.meta.insert(key.into(), value.into());
        self
    }

    pub(super) fn texts(&mut self) -> impl Iterator<Item = Text<'_>> {
        let body = match self.form {
            Form::Text => Text::Plain(&mut self.body),
            Form::Json => Text::Json(&mut self.body),
            Form::Binary => Text::Bytes {
                base64: &mut self.body,
                mime_type: self.mime_type.as_deref(),
            },
        };
        std::iter::once(body)
            .chain(self.uri.as_mut().map(Text::Plain))
            .chain([Text::Meta(&mut self.meta)])
    }

    pub(crate) fn size(&self) -> usize {
        self.body.len() + 128
    }

    pub(crate) fn text_body(&self) -> Option<&str> {
        (self.form != Form::Binary).then_some(&self.body)
    }
}

impl<T: Serialize> ResourceOutput for Json<T> {}

impl<T: Serialize> sealed::Resource for Json<T> {
    const MIME_TYPE: Option<&'static str> = Some(Form::Json.mime_type());

    fn into_contents(self) -> Result<Vec<ResourceContents>, Error> {
        Ok(vec![ResourceContents::new(to_json(&self.0)?, Form::Json)])
    }
}

macro_rules! resource_output {
    ($($type:ty, $mime_type:expr => |$value:ident| $contents:expr;)*) => {$(
        impl ResourceOutput for $type {}

        impl sealed::Resource for $type {
            const MIME_TYPE: Option<&'static str> = $mime_type;

            fn into_contents(self) -> Result<Vec<ResourceContents>, Error> {
                let $value = self;
                Ok($contents)
            }
        }
    )*};
}

resource_output! {
    String, Some(Form::Text.mime_type()) => |text| vec![ResourceContents::text(text)];
    &'static str, Some(Form::Text.mime_type()) => |text| vec![ResourceContents::text(text)];
    Vec<u8>, Some(Form::Binary.mime_type()) => |bytes| vec![ResourceContents::binary(bytes)];
    Bytes, Some(Form::Binary.mime_type()) => |bytes| vec![ResourceContents::binary(bytes)];
    ResourceContents, None => |contents| vec![contents];
    Vec<ResourceContents>, None => |contents| contents;
}
