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

    let revision = reply.revision();
    // Each arm leaves the block's object open, for the annotations.
    match &content.block {
        Block::Text(text) => open_text(reply, text),
        Block::Image(image) => match Image::of(&image.base64, &image.mime_type) {
            Image::Block(mime_type) => open_media(reply, "image", &image.base64, mime_type),
            Image::Text(text) => open_text(reply, &text),
        },
        Block::Audio(audio) if revision.has_audio() => open_media(reply, "audio", &audio.base64, &audio.mime_type),
        Block::Audio(audio) => open_text(reply, &in_place_of_audio(&audio.mime_type)),
        Block::Link(resource) if revision.has_resource_links() => open_object(
            reply,
            &Link {
                r#type: "resource_link",
                resource,
            },
        ),
        Block::Link(link) => open_text(reply, &format!("{}: {}", link.listing.name, link.uri)),
        Block::Encoded(fields) => open_object(reply, fields),
        Block::Foreign(block) => match block.field("type") {
            "audio" if !revision.has_audio() => open_text(reply, &in_place_of_audio(block.field("mimeType"))),
            "resource_link" if !revision.has_resource_links() => {
                open_text(reply, &format!("{}: {}", block.field("name"), block.field("uri")));
            }
            "image" => match Image::of(block.base64(), block.field("mimeType")) {
                Image::Block(mime_type) => {
                    let mut fields = block.whole();
                    fields.insert("mimeType".into(), mime_type.into());
                    open_object(reply, &fields);
                }
                Image::Text(text) => open_text(reply, &text),
            },
            _ => open_object(reply, &block.whole()),
        },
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

fn open_object(reply: &mut Writer<'_>, object: &impl Serialize) {
    reply.value(object).reopen();
}

fn open_media(reply: &mut Writer<'_>, kind: &str, base64: &str, mime_type: &str) {
    reply.raw("{").key("type").value(&kind);
    reply.key("data").text(base64).key("mimeType").value(&mime_type);
}

fn in_place_of_audio(mime_type: &str) -> String {
    format!("[{mime_type} audio, which this client's protocol revision cannot carry]")
}

pub(super) fn open_text(reply: &mut Writer<'_>, text: &str) {
    reply.raw(r#"{"type":"text","text":"#).text(text);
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
