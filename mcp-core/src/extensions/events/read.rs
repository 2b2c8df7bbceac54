//! Reads a type of event for one subscriber, with all of the type's policy. Polls, streams and webhooks all do it so.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::HeaderMap;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::definition::{Reading, to_json};
use super::log::Log;
use super::page::{Batch, Row};
use super::store::LOG_TARGET;
use crate::handler::error::{BoxError, CallError, Error, Outcome, OutcomeKind};
use crate::handler::guard;
use crate::handler::item::ItemKind;
use crate::handler::origin::Origin;
use crate::handler::output::{Output, ToolResult};
use crate::items::catalogs::Catalogs;
use crate::items::registry::Entry;
use crate::protocol::Revision;
use crate::run::{Starter, Target, Turn};
use crate::support::json;
use crate::support::unwind::Panic;
use crate::support::util::lock;

/// The most events that are read at once.
pub(super) const PAGE: usize = 100;

const MAX_ID_BYTES: usize = 256;

/// With its other fields, a webhook's body is then within the 256 KiB that receivers take.
pub(super) const MAX_PAYLOAD_BYTES: usize = 250 << 10;

/// A batch ends with the event that takes it past this.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// How long the policy and the source may take together.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// How many pages of events that are too old a subscription passes over, before it starts from now instead.
const MAX_SKIPPED_PAGES: usize = 100;

pub(super) struct Reader<'a> {
    pub(super) log: &'a Arc<Log>,
    pub(super) catalogs: &'a Catalogs,
    /// Whom it reads for. Each read has an origin of its own like this one, so that none replays the steps of another.
    pub(super) origin: &'a Origin,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) routing_headers: Option<&'a HeaderMap>,
    /// Whether the next read is the one that a client's request is counted by.
    pub(super) is_first: bool,
}

/// Where a subscription begins.
pub(super) struct Start {
    pub(super) cursor: String,
    pub(super) truncated: bool,
}

/// Whether a read has failed on a type that the server does have, so that its subscriber has lost sight of it.
pub(super) fn is_hidden(error: &Error, catalogs: &Catalogs, name: &str) -> bool {
    matches!(error.inner(), CallError::Unknown) && catalogs.fixed.registry.find(ItemKind::Event, name).is_some()
}

struct MirrorCheck<'a>(Option<&'a HeaderMap>, Revision);

impl Starter for MirrorCheck<'_> {
    async fn admitted(&mut self, entry: &Entry, arguments: &str) -> Result<(), Error> {
        check_mirrored(entry, self.0, arguments, self.1)
    }
}

pub(super) fn check_mirrored(
    entry: &Entry,
    headers: Option<&HeaderMap>,
    arguments: &str,
    revision: Revision,
) -> Result<(), Error> {
    if let Some(headers) = headers.filter(|_| !entry.mirrored().is_empty()) {
        let arguments = json::parse(arguments)?;
        let mut mirrored = entry.mirrored().iter();
        mirrored.try_for_each(|mirrored| mirrored.check(headers, &arguments, revision))?;
    }
    Ok(())
}

impl Reader<'_> {
    /// Up to `limit` events after the cursor. Without one, no events and the latest cursor.
    pub(super) async fn read(&mut self, cursor: Option<&str>, limit: usize) -> Result<Batch, Error> {
        let reading = Arc::new(Reading {
            log: self.log.clone(),
            cursor: cursor.map(str::to_owned),
            limit,
            batch: Mutex::default(),
        });
        let origin = self.origin_of(&reading);
        let inventory = self.catalogs.choose(&origin).await?;
        let target =
            Target::named(&inventory, ItemKind::Event, self.name).with_arguments(self.arguments.to_owned().into());
        origin.control.allow(TIMEOUT);
        let mut starter = MirrorCheck(self.routing_headers, origin.revision);
        let result = match timeout(TIMEOUT, Panic::catch_future(target.run(&origin, &mut starter))).await {
            Ok(Ok(turn)) => turn.and_then(|turn| reviewed(&target, &reading, turn)),
            Ok(Err(panic)) => Err(CallError::Panic(panic).into()),
            Err(_elapsed) => Err(CallError::TimedOut {
                after: TIMEOUT,
                still_running: false,
            }
            .into()),
        };
        let (batch, error) = match result {
            Ok(batch) => (Some(batch), None),
            Err(error) => (None, Some(error)),
        };
        let outcome = Outcome {
            kind: error.as_ref().map_or(OutcomeKind::Ok, Error::kind),
            duration: origin.control.elapsed(),
            error,
            is_final: std::mem::take(&mut self.is_first),
        };
        target.tell_interceptors(origin, &outcome);
        batch.ok_or_else(|| outcome.error.unwrap_or_else(|| "a read had no outcome".into()))
    }

    /// Passes over what is gone, and what is older than `floor`.
    pub(super) async fn start(&mut self, cursor: Option<&str>, floor: u64) -> Result<Start, Error> {
        let mut start = Start {
            cursor: cursor.unwrap_or_default().to_owned(),
            truncated: false,
        };
        for _ in (0..MAX_SKIPPED_PAGES).filter(|_| cursor.is_some()) {
            let mut batch = self.read(Some(&start.cursor), PAGE).await?;
            batch.skip_before(floor);
            for row in batch.rows {
                if row.event.is_some() {
                    return Ok(start);
                }
                (start.cursor, start.truncated) = (row.cursor, true);
            }
            start.cursor = batch.end;
            if !batch.has_more || floor == 0 {
                return Ok(start);
            }
        }
        Ok(Start {
            cursor: self.read(None, PAGE).await?.end,
            truncated: cursor.is_some(),
        })
    }

    fn origin_of(&self, reading: &Arc<Reading>) -> Arc<Origin> {
        let like = self.origin;
        let mut origin = Origin::unattended(like.caller.clone());
        origin.memory.owner = like.owner().clone();
        origin.revision = like.revision;
        origin.envelope.clone_from(&like.envelope);
        origin.uri.clone_from(&like.uri);
        origin.headers.clone_from(&like.headers);
        origin.extensions.clone_from(&like.extensions);
        origin.extensions.insert(reading.clone());
        Arc::new(origin)
    }
}

/// The batch with the payloads as the hooks have left them, each held to the output guards and the schema.
fn reviewed(target: &Target, reading: &Reading, turn: Turn) -> Result<Batch, Error> {
    const REPLACED: &str = "a hook replaced a page of events; it may change their payloads, but must read the source";
    let (Some(entry), Some(mut batch), Turn::Finished(Output::Tool(result))) =
        (&target.entry, lock(&reading.batch).take(), turn)
    else {
        return Err(REPLACED.into());
    };
    let payloads: Vec<&RawValue> =
        serde_json::from_str(result.structured.as_deref().unwrap_or_default()).map_err(|_| REPLACED)?;
    let rows: Vec<_> = batch.rows.iter_mut().filter(|row| row.event.is_some()).collect();
    if rows.len() != payloads.len() {
        return Err(REPLACED.into());
    }
    for (row, payload) in rows.into_iter().zip(payloads) {
        let Some(event) = &mut row.event else { continue };
        match review(entry, &event.id, payload) {
            Ok(data) => event.data = data,
            Err(error) => {
                let (event, cause) = (entry.item.name(), error.reason());
                tracing::warn!(target: LOG_TARGET, event, %cause, "an event is left out");
                row.event = None;
            }
        }
    }
    let mut bytes = 0;
    let is_last = |row: &Row| {
        bytes += row.size();
        bytes >= MAX_BATCH_BYTES
    };
    if let Some(last) = batch.rows.iter().position(is_last) {
        batch.truncate(last + 1);
    }
    Ok(batch)
}

fn review(entry: &Entry, id: &str, payload: &RawValue) -> Result<Box<RawValue>, Error> {
    let mut result = ToolResult::new();
    result.structured = Some(payload.get().to_owned());
    let mut output = Output::Tool(result);
    guard::review_output(&entry.policy.output_guards, &mut output, None)?;
    let Output::Tool(ToolResult {
        structured: Some(json), ..
    }) = output
    else {
        return Err("a guard took a payload away".into());
    };
    check_event(Some(entry), id, &json)?;
    to_json(&RawValue::from_string(json)?)
}

/// Holds an event to the limits, and to its type's schema if that is known.
pub(super) fn check_event(entry: Option<&Entry>, id: &str, payload: &str) -> Result<(), BoxError> {
    if !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(format!("an event's id must have 1 to {MAX_ID_BYTES} bytes").into());
    }
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(format!(
            "the payload has {} bytes, and may have {MAX_PAYLOAD_BYTES}",
            payload.len()
        )
        .into());
    }
    if !payload.starts_with('{') {
        return Err("the payload is not an object".into());
    }
    match entry.and_then(|entry| entry.event()?.payload.as_ref()) {
        Some(schema) => Ok(schema
            .check(payload)
            .map_err(|cause| format!("the payload does not fit its schema: {cause}"))?),
        None => Ok(()),
    }
}
