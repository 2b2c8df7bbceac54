//! Content blocks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ForeignBlock, ResourceContents, Text};
use crate::handler::item::ListedResource;

/// Who speaks a message, or who a block is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

impl Role {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

/// One block of a tool's result or a prompt's message. A block that the client's revision lacks is sent as text.
#[derive(Clone, Debug)]
#[must_use]
pub struct Content {
    pub(crate) block: Block,
    pub(crate) annotations: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub(crate) enum Block {
    Text(String),
    Image(Media),
    Audio(Media),
    Link(Box<ListedResource>),
    Embedded(Box<ResourceContents>),
    /// A block of a task's stored result, which has been reviewed and encoded already.
    Encoded(Map<String, Value>),
    Foreign(Box<ForeignBlock>),
}

/// Its JSON is how a journal keeps it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Media {
    pub(crate) base64: String,
    pub(crate) mime_type: String,
}

impl Media {
    fn new(bytes: &[u8], mime_type: String) -> Self {
        Self {
            base64: STANDARD.encode(bytes),
            mime_type,
        }
    }
}

impl Content {
    pub(crate) fn new(block: Block) -> Self {
        Self {
            block,
            annotations: Map::new(),
        }
    }

    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Block::Text(text.into()))
    }

    /// An image, from its bytes. Models read only PNG, JPEG, GIF and WebP, so an SVG is sent as its text, and any other
    /// format as a line that names it.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::new(Block::Image(Media::new(bytes.as_ref(), mime_type.into())))
    }

    /// Audio, from its bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::new(Block::Audio(Media::new(bytes.as_ref(), mime_type.into())))
    }

    /// A resource's contents, in place.
    pub fn resource(uri: impl Into<String>, contents: ResourceContents) -> Self {
        Self::new(Block::Embedded(Box::new(contents.uri(uri))))
    }

    /// Hints that the block is meant only for the person, or only for the model.
    pub fn audience(mut self, role: Role) -> Self {
        self.annotations.insert("audience".into(), json!([role.as_str()]));
        self
    }

    /// Hints how much the block matters, from 0 (optional) to 1 (essential).
    pub fn priority(mut self, priority: f64) -> Self {
        let priority = if priority.is_nan() {
            0.0
        } else {
            priority.clamp(0.0, 1.0)
        };
        self.annotations.insert("priority".into(), priority.into());
        self
    }

    pub(super) fn texts(&mut self) -> Vec<Text<'_>> {
        match &mut self.block {
            Block::Text(text) => vec![Text::Plain(text)],
            Block::Image(media) | Block::Audio(media) => vec![Text::Bytes {
                base64: &mut media.base64,
                mime_type: Some(&media.mime_type),
            }],
            Block::Encoded(_) => Vec::new(),
            Block::Foreign(block) => block.texts(),
            Block::Embedded(contents) => contents.texts().collect(),
            Block::Link(resource) => {
                let listing = &mut resource.listing;
                let texts = [&mut resource.uri, &mut listing.name, &mut listing.description];
                texts
                    .into_iter()
                    .chain(&mut listing.title)
                    .map(Text::Plain)
                    .chain([Text::Meta(&mut listing.meta)])
                    .collect()
            }
        }
    }

    /// About how many bytes the block takes on the wire.
    pub(crate) fn size(&self) -> usize {
        64 + match &self.block {
            Block::Text(text) => text.len(),
            Block::Image(media) | Block::Audio(media) => media.base64.len(),
            Block::Embedded(contents) => contents.size(),
            Block::Foreign(block) => block.size(),
            Block::Link(_) | Block::Encoded(_) => 128,
        }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.block {
            Block::Text(text) => Some(text),
            Block::Foreign(block) if block.field("type") == "text" => Some(block.field("text")),
            _ => None,
        }
    }
}
