//! A tool's result as a journal keeps it. Unlike the result on the wire, it reads back as the value that it was.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::content::Media;
use super::resource::Form;
use super::{Block, Content, ForeignBlock, ResourceContents, ToolResult};
use crate::handler::item::{ListedResource, Listing};

#[derive(Deserialize, Serialize)]
pub(crate) struct StoredResult {
    content: Vec<(StoredBlock, Map<String, Value>)>,
    /// JSON text.
    structured: Option<String>,
    meta: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum StoredBlock {
    Text(String),
    Image(Media),
    Audio(Media),
    Link {
        uri: String,
        name: String,
        title: Option<String>,
        description: String,
        icons: Vec<Value>,
        meta: Map<String, Value>,
        mime_type: Option<String>,
        size: Option<u64>,
    },
    Embedded(#[serde(with = "StoredContents")] ResourceContents),
    Encoded(Map<String, Value>),
    Foreign(Box<ForeignBlock>),
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "ResourceContents")]
struct StoredContents {
    body: String,
    form: Form,
    mime_type: Option<String>,
    uri: Option<String>,
    meta: Map<String, Value>,
}

impl From<ToolResult> for StoredResult {
    fn from(result: ToolResult) -> Self {
        let stored = |content: Content| (content.block.into(), content.annotations);
        Self {
            content: result.content.into_iter().map(stored).collect(),
            structured: result.structured,
            meta: result.meta,
        }
    }
}

impl From<StoredResult> for ToolResult {
    fn from(stored: StoredResult) -> Self {
        let content = |(block, annotations): (StoredBlock, _)| Content {
            block: block.into(),
            annotations,
        };
        Self {
            content: stored.content.into_iter().map(content).collect(),
            structured: stored.structured,
            meta: stored.meta,
            ..Self::new()
        }
    }
}

impl From<Block> for StoredBlock {
    fn from(block: Block) -> Self {
        match block {
            Block::Text(text) => Self::Text(text),
            Block::Image(media) => Self::Image(media),
            Block::Audio(media) => Self::Audio(media),
            Block::Link(link) => Self::Link {
                uri: link.uri,
                name: link.listing.name,
                title: link.listing.title,
                description: link.listing.description,
                icons: link.listing.icons,
                meta: link.listing.meta,
                mime_type: link.mime_type,
                size: link.size,
            },
            Block::Embedded(contents) => Self::Embedded(*contents),
            Block::Encoded(fields) => Self::Encoded(fields),
            Block::Foreign(block) => Self::Foreign(block),
        }
    }
}

impl From<StoredBlock> for Block {
    fn from(stored: StoredBlock) -> Self {
        match stored {
            StoredBlock::Text(text) => Self::Text(text),
            StoredBlock::Image(media) => Self::Image(media),
            StoredBlock::Audio(media) => Self::Audio(media),
            StoredBlock::Link {
                uri,
                name,
                title,
                description,
                icons,
                meta,
                mime_type,
                size,
            } => Self::Link(Box::new(ListedResource {
                uri,
                listing: Listing {
                    name,
                    title,
                    description,
                    icons,
                    meta,
                },
                mime_type,
                size,
            })),
            StoredBlock::Embedded(contents) => Self::Embedded(Box::new(contents)),
            StoredBlock::Encoded(fields) => Self::Encoded(fields),
            StoredBlock::Foreign(block) => Self::Foreign(block),
        }
    }
}
