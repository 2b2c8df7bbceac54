//! A content block that another MCP server gave.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Text;

/// A block with all its fields, known or not. Its JSON is how a journal keeps it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct ForeignBlock {
    fields: Map<String, Value>,
    /// Its bytes in base64, which are kept apart since guards must see them decoded.
    base64: Option<String>,
    mime_type: Option<String>,
}

/// The object in a block that would have its bytes, and the name of their field.
fn bytes_field(fields: &mut Map<String, Value>) -> Option<(&mut Map<String, Value>, &'static str)> {
    match fields.get("type")?.as_str()? {
        "image" | "audio" => Some((fields, "data")),
        "resource" => Some((fields.get_mut("resource")?.as_object_mut()?, "blob")),
        _ => None,
    }
}

impl ForeignBlock {
    pub(super) fn new(mut fields: Map<String, Value>) -> Option<Self> {
        fields.get("type")?.as_str()?;
        let (mut base64, mut mime_type) = (None, None);
        if let Some((holder, name)) = bytes_field(&mut fields)
            && let Some(Value::String(bytes)) = holder.get_mut(name)
        {
            base64 = Some(std::mem::take(bytes));
            mime_type = holder.get("mimeType").and_then(Value::as_str).map(str::to_owned);
        }
        Some(Self {
            fields,
            base64,
            mime_type,
        })
    }

    /// One of its fields that is a string, or else nothing.
    pub(crate) fn field(&self, name: &str) -> &str {
        self.fields.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// Its bytes, or else nothing.
    pub(crate) fn base64(&self) -> &str {
        self.base64.as_deref().unwrap_or_default()
    }

    /// The block as it is sent.
    pub(crate) fn whole(&self) -> Map<String, Value> {
        let mut fields = self.fields.clone();
        if let Some(((holder, name), base64)) = bytes_field(&mut fields).zip(self.base64.clone()) {
            holder.insert(name.to_owned(), base64.into());
        }
        fields
    }

    pub(super) fn size(&self) -> usize {
        self.field("text").len() + self.base64.as_ref().map_or(0, String::len)
    }

    pub(super) fn texts(&mut self) -> Vec<Text<'_>> {
        let mime_type = self.mime_type.as_deref();
        let bytes = self.base64.as_mut().map(|base64| Text::Bytes { base64, mime_type });
        bytes.into_iter().chain([Text::Meta(&mut self.fields)]).collect()
    }
}
