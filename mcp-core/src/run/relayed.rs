//! Tells the model what became of a call that a tool passed on to another system.

use serde_json::Value;

use crate::handler::output::{Content, ToolResult};
use crate::items::definition::Clearing;
use crate::items::registry::{Entry, OutputContract};
use crate::schema::{Path, is_blank};
use crate::support::json;

/// How many dropped nulls a result names.
const MAX_NAMED: usize = 20;

/// Makes what can be sent of a result that breaks its schema.
///
/// Clients throw away a result that breaks the published schema, unless it is marked as an error.
pub(super) fn salvage(output: &OutputContract, is_write: bool, result: &mut ToolResult) {
    let succeeded = if is_write {
        "The request succeeded, so do not repeat it."
    } else {
        "The request succeeded."
    };
    spell_out(result);
    result.structured = result.structured.take().and_then(|json| mend(output, &json));
    if result.structured.is_none() {
        let notice = format!("{succeeded} Its response differs from the API's description, and follows as it came.\n");
        result.content.insert(0, Content::text(notice));
        result.is_error = true;
    }
}

/// The data without its near misses, such as a null for an optional field, if it then fits.
fn mend(output: &OutputContract, json: &str) -> Option<String> {
    let mended = output.contract.mend(json::parse(json).ok()?).to_string();
    output.contract.check(&mended).is_ok().then_some(mended)
}

/// Adds the text that a result with no blocks gets for its data, so that it can have other blocks too.
fn spell_out(result: &mut ToolResult) {
    if let Some(json) = &result.structured
        && result.content.is_empty()
    {
        result.content.push(Content::text(result.wrap.around(json)));
    }
}

pub(super) fn clearing(entry: &Entry) -> Option<&Clearing> {
    entry.tool()?.relay.as_ref()?.clearing.as_ref()
}

/// The arguments with a null in each field that they clear, so that a rule about that field sees it. `None` if they
/// clear nothing.
#[cold]
pub(super) fn with_cleared_fields(clearing: &Clearing, arguments: &str) -> Option<String> {
    let mut arguments = json::parse(arguments).ok()?;
    let list = arguments.get(&clearing.list)?.clone();
    (clearing.apply)(&mut arguments).then_some(())?;
    // A task admits them again, which drops the nulls.
    arguments[&clearing.list] = list;
    Some(arguments.to_string())
}

/// Names the nulls and blanks in the body that the model sent and that were not passed on.
#[cold]
pub(super) fn note_dropped_nulls(clearing: &Clearing, sent: &str, admitted: &str, result: &mut ToolResult) {
    // The last is an empty string in JSON that was itself sent inside a string.
    let may_have_blank = ["null", r#""""#, r#"\"\""#].iter().any(|blank| sent.contains(blank));
    if !may_have_blank {
        return;
    }
    let (Ok(sent), Ok(mut admitted)) = (json::parse(sent), json::parse(admitted)) else {
        return;
    };
    if !(clearing.apply)(&mut admitted) {
        return;
    }
    let Clearing { body, list, .. } = clearing;
    let sent = unquoted(&sent).unwrap_or(sent);
    let mut dropped = Vec::new();
    let path = Path::Field(&Path::Root, body);
    find_dropped(&sent[body], &admitted[body], &path, &mut dropped);
    if dropped.is_empty() {
        return;
    }
    if dropped.len() > MAX_NAMED {
        dropped.truncate(MAX_NAMED);
        dropped.push("and more".into());
    }
    spell_out(result);
    result.content.push(Content::text(format!(
        "\nOnly a field that is named in `{list}` is cleared. These were null or blank, so they were left out of the \
         request, and none was cleared: {}",
        dropped.join(", ")
    )));
}

fn find_dropped(sent: &Value, admitted: &Value, path: &Path<'_>, dropped: &mut Vec<String>) {
    match (sent, admitted) {
        (Value::Object(sent), Value::Object(admitted)) => {
            for (name, value) in sent {
                let path = Path::Field(path, name);
                match admitted.get(name) {
                    Some(kept) => find_dropped(value, kept, &path, dropped),
                    None if is_blank(value) && dropped.len() <= MAX_NAMED => dropped.push(path.to_string()),
                    None => {}
                }
            }
        }
        (Value::Array(sent), Value::Array(admitted)) => {
            for (index, (item, kept)) in sent.iter().zip(admitted).enumerate() {
                find_dropped(item, kept, &Path::Item(path, index), dropped);
            }
        }
        (Value::String(_), Value::Object(_) | Value::Array(_)) => {
            if let Some(sent) = unquoted(sent) {
                find_dropped(&sent, admitted, path, dropped);
            }
        }
        _ => {}
    }
}

/// The JSON that was sent inside a string, which repair reads too.
fn unquoted(value: &Value) -> Option<Value> {
    json::parse(value.as_str()?).ok()
}
