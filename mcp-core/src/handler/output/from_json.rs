//! A tool's result that another MCP server gave.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Block, Content, ForeignBlock, ToolResult, to_json};
use crate::handler::error::Error;
use crate::support::json;

/// The keys of `_meta` that are about the other server, or that would have the client sign in there.
const HOP_BY_HOP: [&str; 2] = ["io.modelcontextprotocol/", "mcp/www_authenticate"];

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
