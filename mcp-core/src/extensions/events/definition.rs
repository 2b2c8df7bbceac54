//! The definition of a type of event, and the handlers that read its two kinds of source.

use std::sync::{Arc, Mutex};

use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::cursor;
use super::log::Log;
use super::page::{Batch, Occurrence, Page, Query, Row};
use super::replay::Verdict;
use crate::handler::context::{CallInfo, Context};
use crate::handler::error::{Error, HandlerResult};
use crate::handler::guard::Guard;
use crate::handler::output::{Output, ToolResult};
use crate::items::compile::Definition;
use crate::items::definition::common::{access_methods, listing_methods};
use crate::items::definition::{Arguments, Common};
use crate::items::group::Group;
use crate::support::json::{self, Finite};
use crate::support::util::{lock, opaque_debug};

/// Describes a type of event. Register it through [`Builder::event`](crate::Builder::event) or
/// [`Builder::event_source`](crate::Builder::event_source).
///
/// Its policy is applied whenever it is read for a subscriber, so one who loses access loses the subscription.
#[derive(Clone)]
#[must_use]
pub struct Event {
    common: Common,
}

opaque_debug!(Event);

impl Event {
    /// A type with a name such as `invoice.paid`, and a description that says when it happens.
    #[track_caller]
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            common: Common::new(name.into(), description.into()),
        }
    }

    access_methods!();
    listing_methods!();

    /// Scans a subscriber's arguments, after the server's own guards.
    pub fn guard(mut self, guard: impl Guard) -> Self {
        self.common.policy.guards.push(Arc::new(guard));
        self
    }

    /// Scans each payload, after the server's own output guards. One that is blocked is left out, as a gap.
    pub fn output_guard(mut self, guard: impl Guard) -> Self {
        self.common.policy.output_guards.push(Arc::new(guard));
        self
    }

    fn definition<A: JsonSchema, P: JsonSchema>(self, is_emitted: bool) -> Definition {
        Definition::Event {
            common: self.common,
            input: SchemaGenerator::subschema_for::<A>,
            payload: SchemaGenerator::subschema_for::<P>,
            is_emitted,
        }
    }
}

/// One read of a source. The handler finds it among its origin's extensions, and leaves the batch there.
pub(super) struct Reading {
    pub(super) log: Arc<Log>,
    pub(super) cursor: Option<String>,
    pub(super) limit: usize,
    pub(super) batch: Mutex<Option<Batch>>,
}

impl Reading {
    fn of(call: &CallInfo) -> Result<Arc<Self>, Error> {
        let reading = call.extensions().get().cloned();
        Ok(reading.ok_or("an event's source was run outside a read")?)
    }

    /// The handler's result is the list of the payloads, so that the hooks around it can see and change them.
    fn finish(&self, batch: Batch) -> Result<ToolResult, Error> {
        let events = batch.rows.iter().filter_map(|row| row.event.as_ref());
        let payloads: Vec<_> = events.map(|event| &event.data).collect();
        let mut result = ToolResult::new();
        result.structured = Some(serde_json::to_string(&payloads)?);
        *lock(&self.batch) = Some(batch);
        Ok(result)
    }
}

impl<S: Send + Sync + 'static> Group<S> {
    /// Adds a type of event that you emit.
    pub fn event<A, P, F>(self, event: Event, filter: F) -> Self
    where
        A: Arguments,
        P: Serialize + DeserializeOwned + JsonSchema + 'static,
        F: Fn(&A, &P, &Context<S>) -> bool + Send + Sync + 'static,
    {
        let filter = Arc::new(filter);
        let handler = move |arguments: A, cx: Context<S>| async move {
            let (reading, call) = (Reading::of(&cx)?, cx.call.clone());
            let judge = move |data: &RawValue| {
                Ok(match json::read::<P>(data.get()) {
                    // Written again, so that it has only the fields that its type has now.
                    Ok(payload) if filter(&arguments, &payload, &cx) => Verdict::Wanted(to_json(&payload)?),
                    Ok(_) => Verdict::Unwanted,
                    Err(_) => Verdict::Unreadable,
                })
            };
            let (name, cursor) = (call.name().unwrap_or_default(), reading.cursor.as_deref());
            let batch = reading.log.read(name, call.caller(), cursor, reading.limit, judge);
            reading.finish(batch.await?)
        };
        self.add(event.definition::<A, P>(true), handler, |result| {
            Ok(Output::Tool(result))
        })
    }

    /// Adds a type of event that `source` reads from your own table.
    pub fn event_source<A, P, C, F, Fut>(self, event: Event, source: F) -> Self
    where
        A: Arguments,
        P: Serialize + JsonSchema + 'static,
        C: Serialize + DeserializeOwned + 'static,
        F: FnOnce(A, Query<C>, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Page<P, C>, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        let handler = move |arguments: A, cx: Context<S>| async move {
            let reading = Reading::of(&cx)?;
            let paging = {
                let after = reading.cursor.as_deref().map(cursor::decode).transpose()?;
                source(
                    arguments,
                    Query {
                        after,
                        limit: reading.limit,
                    },
                    cx,
                )
            };
            let batch = erase(paging.await?, &reading)?;
            reading.finish(batch)
        };
        self.add(event.definition::<A, P>(false), handler, |result| {
            Ok(Output::Tool(result))
        })
    }
}

pub(super) fn to_json(payload: &impl Serialize) -> Result<Box<RawValue>, Error> {
    let json = to_raw_value(&Finite(payload))?;
    // Only a raw value can have a line break, which would end a frame of a stream.
    if json.get().contains(['\n', '\r']) {
        return Ok(RawValue::from_string(json.get().replace(['\n', '\r'], " "))?);
    }
    Ok(json)
}

fn erase<P: Serialize, C: Serialize>(page: Page<P, C>, reading: &Reading) -> Result<Batch, Error> {
    let mut batch = Batch::empty(cursor::encode(&page.start)?);
    if reading.cursor.is_none() {
        if !page.events.is_empty() {
            return Err(
                "a source gave events for a query with no position; give `Page::at` the latest position".into(),
            );
        }
        return Ok(batch);
    }
    batch.has_more = page.events.len() >= reading.limit || (page.follows_gap && page.events.is_empty());
    if page.follows_gap {
        batch.rows.push(Row::gap(format!("<{}", batch.end), batch.end.clone()));
    }
    for event in page.events.into_iter().take(reading.limit) {
        let cursor = cursor::encode(&event.position)?;
        if cursor == batch.end {
            return Err(
                "a source gave an event at the position before it; give only those after `Query::after`".into(),
            );
        }
        let id = match (event.id, serde_json::to_value(&event.position)?) {
            (Some(id), _) | (None, serde_json::Value::String(id)) => id,
            (None, position) => position.to_string(),
        };
        let (time, data) = (event.time, to_json(&event.payload)?);
        batch.rows.push(Row {
            key: cursor.clone(),
            cursor: cursor.clone(),
            event: Some(Occurrence { id, time, data }),
        });
        batch.end = cursor;
    }
    Ok(batch)
}
