//! Turns the value that a run ended in into the bytes of a reply, for the client's revision.

mod content;
mod error;
mod image;

use std::time::Duration;

use serde_json::Value;

pub(crate) use error::{Challenger, ErrorReply, Requested, task_error};

use crate::handler::error::Error;
use crate::handler::item::ItemKind;
use crate::handler::output::{Output, PromptMessage, ResourceContents, ToolResult};
use crate::items::registry::Entry;
use crate::protocol::{Cache, Message, Recipient, Revision, Writer};

/// Escaping a longer text reserves its own room, and would only copy a buffer that had been made for it.
const SMALL_RESULT_BYTES: usize = 256;

/// `uri` is the one that was read, as the client wrote it. Contents that depend on answers are not worth keeping.
pub(crate) fn output(to: Recipient<'_>, entry: &Entry, output: &Output, uri: &str, has_answers: bool) -> Message {
    match output {
        Output::Tool(result) if entry.item.kind == ItemKind::Method => method_result(to, result),
        Output::Tool(result) => tool_result(to, result),
        Output::Resource(parts) => {
            let mime_type = entry.contents().and_then(|contents| contents.mime_type.as_deref());
            let ttl = entry
                .contents()
                .filter(|_| !has_answers)
                .map_or(Duration::ZERO, |contents| contents.ttl);
            resource(to, parts, uri, mime_type, ttl)
        }
        Output::Prompt(messages) => prompt(to, messages, entry.item.description()),
    }
}

pub(crate) fn tool_result(to: Recipient<'_>, result: &ToolResult) -> Message {
    let mut reply = to.reply(SMALL_RESULT_BYTES);
    tool_fields(&mut reply, result);
    if result.meta.is_empty() {
        return reply.finish();
    }
    reply.finish_with("complete", members(&Value::Object(result.meta.clone()).to_string()))
}

/// A tool's result as an object by itself, without the fields that a modern reply adds, for a task to store.
pub(crate) fn bare_tool_result(revision: Revision, result: &ToolResult) -> Result<String, Error> {
    let mut object = Writer::bare(revision);
    tool_fields(&mut object, result);
    if !result.meta.is_empty() {
        object.key("_meta").value(&result.meta);
    }
    Ok(object.finish_bare()?)
}

fn tool_fields(reply: &mut Writer<'_>, result: &ToolResult) {
    let structured = result.structured.as_deref().map(|json| result.wrap.around(json));
    reply.raw(r#""content":["#);
    for block in &result.content {
        content::block(reply.separate(), block);
    }
    if let Some(json) = &structured
        && result.content.is_empty()
    {
        content::open_text(reply, json);
        reply.raw("}");
    }
    reply.raw("]");
    if let Some(json) = &structured {
        reply.key("structuredContent").raw(json);
    }
    if result.is_error {
        reply.key("isError").raw("true");
    }
}

/// A method's data is the result itself.
#[inline(never)]
fn method_result(to: Recipient<'_>, result: &ToolResult) -> Message {
    let object = result.wrap.around(result.structured.as_deref().unwrap_or("{}"));
    let mut reply = to.reply(object.len());
    reply.raw(members(&object));
    reply.finish()
}

#[inline(never)]
fn resource(
    to: Recipient<'_>,
    contents: &[ResourceContents],
    uri: &str,
    mime_type: Option<&str>,
    ttl: Duration,
) -> Message {
    let mut reply = to.reply(contents.iter().map(ResourceContents::size).sum());
    reply.key("contents").raw("[");
    for contents in contents {
        content::resource(reply.separate(), contents, uri, mime_type);
    }
    reply.raw("]").cache(Cache { ttl, public: false });
    reply.finish()
}

#[inline(never)]
fn prompt(to: Recipient<'_>, messages: &[PromptMessage], description: &str) -> Message {
    let mut reply = to.reply(messages.iter().map(|message| message.content.size()).sum());
    reply.key("description").value(description).key("messages").raw("[");
    for message in messages {
        reply.separate().raw("{").key("role").value(message.role.as_str());
        content::block(reply.key("content"), &message.content);
        reply.raw("}");
    }
    reply.raw("]");
    reply.finish()
}

/// The text of a JSON object without its braces.
pub(crate) fn members(object: &str) -> &str {
    let object = object.trim();
    object[1..object.len() - 1].trim()
}
