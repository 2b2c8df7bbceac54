//! Scans the text that goes into and comes out of handlers.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use crate::handler::error::{CallError, Error};
use crate::handler::item::{ListedResource, Listing};
use crate::handler::output::{Output, Text};
use crate::support::json;

/// Judges one string at a time: every string that comes in or goes out, keys included.
///
/// Arguments and the answers to questions come in. Results, errors, questions, progress reports, log messages and a
/// task's status go out. So does what a template lists. A blocked progress message, log message or listed resource is
/// left out, and its call goes on. Bytes count as text if they have no NUL, or if their MIME type is `text/*`.
///
/// A closure from `&str` to [`Verdict`] is a guard.
pub trait Guard: Send + Sync + 'static {
    /// Judges one string.
    fn check(&self, text: &str) -> Verdict;

    /// Guards with a higher priority run first, and equal ones in the order they were added.
    fn priority(&self) -> i32 {
        0
    }
}

impl<F: Fn(&str) -> Verdict + Send + Sync + 'static> Guard for F {
    fn check(&self, text: &str) -> Verdict {
        self(text)
    }
}

/// A guard's judgement of one string.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Let it pass.
    Allow,
    /// Fail the call with `Blocked: ` and this reason, which should not repeat the text.
    Block(String),
    /// Send this in its place. Arguments and text that is not UTF-8 are never altered, so there it blocks the call.
    Redact(String),
}

/// The guards for each direction, in the order they run.
#[derive(Clone, Default)]
pub(crate) struct Guards {
    pub(crate) input: Vec<Arc<dyn Guard>>,
    pub(crate) output: Vec<Arc<dyn Guard>>,
}

impl Guards {
    /// Adds those of `outer` that are not here yet.
    #[inline(never)]
    pub(crate) fn extend(&mut self, outer: &Self) {
        for (own, outer) in [(&mut self.input, &outer.input), (&mut self.output, &outer.output)] {
            for guard in outer {
                if !own.iter().any(|other| Arc::ptr_eq(other, guard)) {
                    own.push(guard.clone());
                }
            }
        }
    }
}

/// The server's guards and one item's, in the order they run.
pub(crate) fn in_order(server: &[Arc<dyn Guard>], item: Vec<Arc<dyn Guard>>) -> Vec<Arc<dyn Guard>> {
    let mut guards: Vec<_> = server.iter().cloned().chain(item).collect();
    guards.sort_by_key(|guard| std::cmp::Reverse(guard.priority()));
    guards
}

/// Shows each guard every string in the JSON text `arguments`.
#[inline]
pub(crate) fn scan_arguments(guards: &[Arc<dyn Guard>], arguments: &str) -> Result<(), Error> {
    scan(guards, arguments, "an argument")
}

pub(crate) fn scan_answer(guards: &[Arc<dyn Guard>], answer: &str) -> Result<(), Error> {
    scan(guards, answer, "an answer")
}

#[inline]
fn scan(guards: &[Arc<dyn Guard>], json: &str, what: &str) -> Result<(), Error> {
    for guard in guards {
        for string in json::strings(json) {
            if judge(&**guard, &string.value()?)?.is_some() {
                return Err(CallError::Blocked(format!("{what} holds text that is not allowed")).into());
            }
        }
    }
    Ok(())
}

/// The replacement, if the guard wants one.
fn judge(guard: &dyn Guard, text: &str) -> Result<Option<String>, Error> {
    match guard.check(text) {
        Verdict::Allow => Ok(None),
        Verdict::Block(reason) => Err(CallError::Blocked(reason).into()),
        Verdict::Redact(replacement) => Ok(Some(replacement)),
    }
}

/// `default_type` is the MIME type of contents that have none of their own.
pub(crate) fn review_output(
    guards: &[Arc<dyn Guard>],
    output: &mut Output,
    default_type: Option<&str>,
) -> Result<(), Error> {
    for guard in guards {
        for text in output.texts() {
            match text {
                Text::Plain(text) => review_text(&**guard, text)?,
                Text::Meta(fields) => review_fields(&**guard, fields)?,
                Text::Json(text) => review_json(&**guard, text)?,
                Text::Bytes { base64, mime_type } => {
                    let bytes = STANDARD.decode(&*base64)?;
                    if let Some(replacement) = judge_bytes(&**guard, &bytes, mime_type.or(default_type))? {
                        *base64 = STANDARD.encode(replacement);
                    }
                }
            }
        }
    }
    Ok(())
}

/// Shows the guard whatever a reader could take for text, so that one stray byte does not hide a whole file from it.
pub(crate) fn judge_bytes(guard: &dyn Guard, bytes: &[u8], mime_type: Option<&str>) -> Result<Option<String>, Error> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains('\0')
    {
        return judge(guard, text);
    }
    let kind = mime_type.and_then(|mime_type| Some(mime_type.split_once('/')?.0));
    if bytes.contains(&0) && !kind.is_some_and(|kind| kind.eq_ignore_ascii_case("text")) {
        return Ok(None);
    }
    // Without its NULs, ASCII in UTF-16 reads as it does in UTF-8.
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    match judge(guard, &text)?.filter(|replacement| *replacement != text) {
        Some(_) => Err(CallError::Blocked("text in an unknown encoding cannot be redacted".into()).into()),
        None => Ok(None),
    }
}

/// Works on the text that the client will get, so nothing in it goes unseen and only what is redacted changes.
fn review_json(guard: &dyn Guard, text: &mut String) -> Result<(), Error> {
    let mut redacted = String::new();
    let mut copied = 0;
    let mut has_new_keys = false;
    for string in json::strings(text) {
        if let Some(replacement) = judge(guard, &string.value()?)? {
            redacted.push_str(&text[copied..string.span().start]);
            redacted.push_str(&serde_json::to_string(&replacement)?);
            copied = string.span().end;
            has_new_keys |= string.is_key();
        }
    }
    if copied == 0 {
        return Ok(());
    }
    redacted.push_str(&text[copied..]);
    if has_new_keys {
        json::vet(&redacted).map_err(|error| match error.kind() {
            json::JsonErrorKind::RepeatedKey(_) => merged_fields(),
            _ => error.into(),
        })?;
    }
    *text = redacted;
    Ok(())
}

fn merged_fields() -> Error {
    CallError::Blocked("redacting the result would merge two of its fields".into()).into()
}

pub(crate) fn review_all(guards: &[Arc<dyn Guard>], text: &mut String) -> Result<(), Error> {
    guards.iter().try_for_each(|guard| review_text(&**guard, text))
}

/// The text as it may be sent, or `None` if it is blocked.
pub(crate) fn reviewed(guards: &[Arc<dyn Guard>], mut text: String) -> Option<String> {
    review_all(guards, &mut text).ok().map(|()| text)
}

/// Returns whether the resource may be listed. Its URI cannot be redacted, since it would then name another.
pub(crate) fn review_listed(guards: &[Arc<dyn Guard>], resource: &mut ListedResource) -> bool {
    let Listing {
        name,
        title,
        description,
        meta,
        ..
    } = &mut resource.listing;
    guards.iter().all(|guard| {
        let mut texts = [&mut *name, description].into_iter().chain(title.as_mut());
        guard.check(&resource.uri) == Verdict::Allow
            && texts.all(|text| review_text(&**guard, text).is_ok())
            && review_fields(&**guard, meta).is_ok()
    })
}

pub(crate) fn review_tree(guards: &[Arc<dyn Guard>], value: &mut Value) -> Result<(), Error> {
    guards.iter().try_for_each(|guard| review_value(&**guard, value))
}

fn review_text(guard: &dyn Guard, text: &mut String) -> Result<(), Error> {
    if let Some(replacement) = judge(guard, text)? {
        *text = replacement;
    }
    Ok(())
}

fn review_value(guard: &dyn Guard, value: &mut Value) -> Result<(), Error> {
    match value {
        Value::String(text) => review_text(guard, text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| review_value(guard, item)),
        Value::Object(fields) => review_fields(guard, fields),
        _ => Ok(()),
    }
}

fn review_fields(guard: &dyn Guard, fields: &mut Map<String, Value>) -> Result<(), Error> {
    for (mut key, mut value) in std::mem::take(fields) {
        review_text(guard, &mut key)?;
        review_value(guard, &mut value)?;
        if fields.insert(key, value).is_some() {
            return Err(merged_fields());
        }
    }
    Ok(())
}
