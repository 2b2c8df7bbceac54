//! Writes content blocks and a resource's contents. A block that the client's revision lacks, or that
//! no model can read, is sent as text.

use serde::Serialize;

use super::image::Image;
use crate::handler::output::{Block, Content, ResourceContents};
use crate::protocol::Writer;

pub(super) fn block(reply: &mut Writer<'_>, content: &Content) {
    #[derive(Serialize)]
    struct Link<T> {
        r#type: &'static str,
        #[serde(flatten)]
        resource: T,
    }

    // Each arm leaves the block's object open, for the annotations.
    match &content.block {
        Block::Text(text) => {
            open_text(reply, text);
        }
        Block::Media {
            kind: "audio",
            mime_type,
            ..
        } if !reply.revision().has_audio() => {
            open_text(reply, &in_place_of_audio(mime_type));
        }
        Block::Media {
            kind: "image",
            base64,
            mime_type,
        } => match Image::of(base64, mime_type) {
            Image::Block(mime_type) => open_media(reply, "image", base64, mime_type),
            Image::Text(text) => _ = open_text(reply, &text),
        },
        Block::Media {
            kind,
            base64,
            mime_type,
        } => open_media(reply, kind, base64, mime_type),
        Block::Link(link) if !reply.revision().has_resource_links() => {
            open_text(reply, &format!("{}: {}", link.listing.name, link.uri));
        }
        Block::Link(link) => {
            reply
                .value(&Link {
                    r#type: "resource_link",
                    resource: link,
                })
                .reopen();
        }
        Block::Encoded(fields) => {
            reply.value(fields).reopen();
        }
        Block::Foreign(block) => {
            match block.field("type") {
                "audio" if !reply.revision().has_audio() => {
                    open_text(reply, &in_place_of_audio(block.field("mimeType")))
                }
                "resource_link" if !reply.revision().has_resource_links() => {
                    open_text(reply, &format!("{}: {}", block.field("name"), block.field("uri")))
                }
                "image" => match Image::of(block.base64(), block.field("mimeType")) {
                    Image::Block(mime_type) => {
                        let mut fields = block.whole();
                        fields.insert("mimeType".into(), mime_type.into());
                        reply.value(&fields).reopen()
                    }
                    Image::Text(text) => open_text(reply, &text),
                },
                _ => reply.value(&block.whole()).reopen(),
            };
        }
        Block::Embedded(contents) => {
            reply.raw("{").key("type").value("resource");
            resource(reply.key("resource"), contents, "", None);
        }
    }
    if !content.annotations.is_empty() {
        reply.key("annotations").value(&content.annotations);
    }
    reply.raw("}");
}

fn open_media(reply: &mut Writer<'_>, kind: &str, base64: &str, mime_type: &str) {
    reply.raw("{").key("type").value(&kind);
    reply.key("data").text(base64).key("mimeType").value(&mime_type);
}

fn in_place_of_audio(mime_type: &str) -> String {
    format!("[{mime_type} audio, which this client's protocol revision cannot carry]")
}

pub(super) fn open_text<'a, 'b>(reply: &'a mut Writer<'b>, text: &str) -> &'a mut Writer<'b> {
    reply.raw(r#"{"type":"text","text":"#).text(text)
}

/// `uri` and `mime_type` apply unless the contents have their own.
pub(super) fn resource(reply: &mut Writer<'_>, contents: &ResourceContents, uri: &str, mime_type: Option<&str>) {
    let mime_type = contents
        .mime_type
        .as_deref()
        .or(mime_type)
        .unwrap_or(contents.form.mime_type());
    let field = if contents.text_body().is_some() { "text" } else { "blob" };
    reply.raw("{").key("uri").value(contents.uri.as_deref().unwrap_or(uri));
    reply.key("mimeType").value(mime_type);
    if !contents.meta.is_empty() {
        reply.key("_meta").value(&contents.meta);
    }
    reply.key(field).text(&contents.body).raw("}");
}
