//! A tool's result that another MCP server gave.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Block, Content, Text, ToolResult, to_json};
use crate::handler::error::Error;
use crate::support::json;

/// The keys of `_meta` that are about the other server, or that would have the client sign in there.
const HOP_BY_HOP: [&str; 2] = ["io.modelcontextprotocol/", "mcp/www_authenticate"];

/// A block with all its fields, known or not. Its JSON is how a journal keeps it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct ForeignBlock {
    fields: Map<String, Value>,
    /// Its bytes in base64, which are kept apart since guards must see them decoded.
    base64: Option<String>,
    mime_type: Option<String>,
}

impl ToolResult {
    /// Another MCP server's result of `tools/call`, to return as it came. It takes JSON, or any client library's type
    /// that serializes to it.
    ///
    /// It passes the output guards and the schema as any result does. The keys of `_meta` that describe the other server
    /// or challenge its client are dropped.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// let theirs = serde_json::json!({ "content": [{ "type": "text", "text": "No such city." }], "isError": true });
    /// let result = mcp_tower::ToolResult::from_json(theirs)?;
    /// # Ok::<(), mcp_tower::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// An internal error if it is not a tool's finished result, as a question or a task's handle is not.
    pub fn from_json(result: impl Serialize) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Foreign {
            result_type: Option<String>,
            content: Option<Vec<Map<String, Value>>>,
            structured_content: Option<Box<serde_json::value::RawValue>>,
            is_error: Option<bool>,
            #[serde(rename = "_meta")]
            meta: Option<Map<String, Value>>,
        }

        // Serde's message could repeat what it read.
        let malformed = "the other server's result is not a tool's";
        let json = to_json(&result)?;
        json::vet(&json).map_err(|_| malformed)?;
        let foreign: Foreign = serde_json::from_str(&json).map_err(|_| malformed)?;
        if foreign.result_type.is_some_and(|kind| kind != "complete") {
            return Err(
                "the other server asked a question or started a task, which its client must see through".into(),
            );
        }
        if foreign.content.is_none() && foreign.structured_content.is_none() {
            return Err(malformed.into());
        }
        let mut meta = foreign.meta.unwrap_or_default();
        meta.retain(|key, _| !HOP_BY_HOP.iter().any(|prefix| key.starts_with(prefix)));
        let blocks = foreign.content.into_iter().flatten().map(ForeignBlock::new);
        let content = blocks.map(|block| Some(Content::new(Block::Foreign(Box::new(block?)))));
        Ok(Self {
            content: content.collect::<Option<_>>().ok_or(malformed)?,
            structured: foreign.structured_content.map(|json| json.get().to_owned()),
            is_error: foreign.is_error.unwrap_or(false),
            meta,
            ..Self::new()
        })
    }
}

/// The object in a block that would have its bytes, and the name of their field.
fn place_of_bytes(fields: &mut Map<String, Value>) -> Option<(&mut Map<String, Value>, &'static str)> {
    match fields.get("type")?.as_str()? {
        "image" | "audio" => Some((fields, "data")),
        "resource" => Some((fields.get_mut("resource")?.as_object_mut()?, "blob")),
        _ => None,
    }
}

impl ForeignBlock {
    fn new(mut fields: Map<String, Value>) -> Option<Self> {
        fields.get("type")?.as_str()?;
        let (mut base64, mut mime_type) = (None, None);
        if let Some((holder, name)) = place_of_bytes(&mut fields)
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

    /// The block as it is sent.
    pub(crate) fn whole(&self) -> Map<String, Value> {
        let mut fields = self.fields.clone();
        if let Some(((holder, name), base64)) = place_of_bytes(&mut fields).zip(self.base64.clone()) {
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
