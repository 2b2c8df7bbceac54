//! Checks what a handler, or a hook around it, returned.

use super::admit::Run;
use super::{encode, relayed};
use crate::handler::error::{BoxError, CallError, Error};
use crate::handler::guard;
use crate::handler::item::ItemKind;
use crate::handler::output::{Output, ToolResult};
use crate::items::registry::Entry;
use crate::protocol::Recipient;
use crate::schema::Wrap;
use crate::support::unwind;

/// Gives an error its meaning, and holds the words that the client will read to the output guards.
#[cold]
pub(super) fn error(run: Run<'_>, error: Error) -> Error {
    let mut error = map_error(run, error);
    let words = error.inner_mut().own_words_mut();
    let blocked = words.and_then(|words| guard::review_all(&run.entry.policy.output_guards, words).err());
    blocked.unwrap_or(error)
}

/// Holds all that the client will read to the output guards and the schema.
pub(super) async fn output(run: Run<'_>, output: &mut Output) -> Result<(), Error> {
    // Each event of a page is reviewed by itself, so that one which is blocked holds up no other.
    if run.entry.item.kind == ItemKind::Event {
        return Ok(());
    }
    let mime_type = run.entry.contents().and_then(|contents| contents.mime_type.as_deref());
    guard::review_output(&run.entry.policy.output_guards, output, mime_type)?;
    if let (Some(bundle), Some(uri)) = (run.entry.bundle(), &run.target.name) {
        bundle.check(uri, output)?;
    }
    match (output, run.entry.item.kind) {
        (Output::Tool(result), ItemKind::Method) if result.structured.is_none() => {
            return Err("a method's reply has no data".into());
        }
        (Output::Tool(result), ItemKind::Tool | ItemKind::Method) => {
            let checked = run.entry.output().zip(result.structured.as_deref());
            if checked.is_some_and(|(output, json)| output.contract.is_slow(json)) {
                let (entry, mut taken) = (run.entry.clone(), std::mem::take(result));
                *result = run
                    .on_blocking_thread(move || hold_to_schema(&entry, &mut taken).map(|()| taken))
                    .await?;
            } else {
                hold_to_schema(run.entry, result)?;
            }
        }
        // The protocol forbids an empty list, which could mean either of two things.
        (Output::Resource(contents), ItemKind::Resource | ItemKind::ResourceTemplate) if contents.is_empty() => {
            return Err(Error::not_found());
        }
        (Output::Resource(_), ItemKind::Resource | ItemKind::ResourceTemplate)
        | (Output::Prompt(_), ItemKind::Prompt) => {}
        (_, kind) => return Err(format!("a hook returned a reply that is not a {}'s", kind.noun()).into()),
    }
    Ok(())
}

/// Fails as sending this output would, so that a hook can still undo its call.
pub(super) async fn rehearse(run: Run<'_>, mut output: Output) -> Result<(), Error> {
    self::output(run, &mut output).await?;
    if run.target.nesting.is_some() {
        return Ok(());
    }
    let (origin, limits) = (run.origin, run.origin.reply_limits);
    let to = Recipient {
        id: origin.id(),
        revision: origin.revision,
        // As long as the real one, and no shorter once it is escaped.
        server_info: &"\"".repeat(limits.server_info),
    };
    let uri = origin.envelope.as_ref().and_then(|envelope| envelope.target.as_deref());
    let reply = encode::output(to, run.entry, &output, uri.unwrap_or_default(), false);
    limits.check(&reply)?;
    origin.memory.make_room_for_reply(reply.own_size())
}

pub(super) fn map_error(run: Run<'_>, error: Error) -> Error {
    let rules = &run.target.inventory.rules;
    let (CallError::Internal, Some(cause)) = (error.inner(), error.cause()) else {
        return error;
    };
    let depth = if rules.maps_error_sources { usize::MAX } else { 1 };
    let map = |cause| rules.error_mappers.iter().find_map(|map| map(cause));
    let meaning = unwind::causes(cause).take(depth).find_map(map);
    match meaning {
        Some(meaning) => error.meaning(meaning),
        None => error,
    }
}

fn hold_to_schema(entry: &Entry, result: &mut ToolResult) -> Result<(), Error> {
    check_schema(entry, result).or_else(|cause| misfit(entry, result, &cause))
}

/// A result that breaks its schema is an internal error, unless another system gave it.
#[cold]
fn misfit(entry: &Entry, result: &mut ToolResult, cause: &BoxError) -> Result<(), Error> {
    let message = format!("the result does not fit its schema: {cause}");
    match (entry.tool().and_then(|tool| tool.relay.as_ref()), entry.output()) {
        (Some(relay), Some(output)) if relay.shows_misfits => {
            tracing::warn!(target: "mcp_tower::request", tool = entry.item.name(), "{message}");
            relayed::salvage(output, !entry.item.read_only, result);
            Ok(())
        }
        _ => Err(message.into()),
    }
}

/// Validates the structured result, and says how it becomes the object that the protocol requires.
fn check_schema(entry: &Entry, result: &mut ToolResult) -> Result<(), BoxError> {
    let Some(json) = &result.structured else {
        return match entry.output() {
            Some(_) if !result.is_error => Err("it has no structured content".into()),
            _ => Ok(()),
        };
    };
    let by_schema = entry.output().and_then(|output| output.wrap);
    result.wrap = by_schema.unwrap_or_else(|| Wrap::of_text(json));
    match entry.output() {
        Some(output) if by_schema.is_some() => Ok(output.contract.check(json)?),
        // An explicit schema describes the result as it is sent.
        Some(output) => Ok(output.contract.check(&result.wrap.around(json))?),
        None => Ok(()),
    }
}
