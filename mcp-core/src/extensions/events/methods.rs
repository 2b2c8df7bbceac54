//! Answers the requests that have one reply.

use serde_json::json;

use super::engine::Engine;
use super::error::for_request;
use super::key::dialect_of;
use super::params::{Params, suggested};
use super::read::PAGE;
use crate::extensions::Incoming;
use crate::handler::error::Error;
use crate::handler::item::ItemKind;
use crate::protocol::paging::{Cursor, Row, bad_cursor, page};
use crate::protocol::{Cache, Message};
use crate::support::time::millis;

pub(crate) const METHODS: [&str; 4] = ["events/list", "events/poll", "events/subscribe", "events/unsubscribe"];

/// The field of the list, which also names its section in a cursor.
const EVENTS: &str = "events";

pub(super) async fn answer(engine: &Engine, request: Incoming<'_>) -> Result<Message, Error> {
    let method = &*request.envelope.method;
    if method == "events/list" {
        return list(engine, request);
    }
    let _permit = request.origin.take_permit(request.calls)?;
    let params = Params::of(request)?;
    let reply = match method {
        "events/poll" => poll(engine, request, &params).await,
        "events/subscribe" => Box::pin(engine.subscribe(request, &params)).await,
        _ => engine.unsubscribe(request, &params).await,
    };
    reply.map_err(|error| for_request(error, dialect_of(request, &params)))
}

fn list(engine: &Engine, request: Incoming<'_>) -> Result<Message, Error> {
    let after = match Cursor::read(request.envelope)? {
        None => String::new(),
        Some(cursor) if cursor.section == EVENTS => cursor.key,
        Some(_) => return Err(bad_cursor().into()),
    };
    let origin = request.origin;
    let modes = [
        Some("poll"),
        (origin.revision.is_modern() && !origin.is_reply_only).then_some("push"),
        engine.sender_for(request).map(|_| "webhook"),
    ];
    let delivery = json!(modes.into_iter().flatten().collect::<Vec<_>>());
    let entries = request.inventory.registry.entries(ItemKind::Event);
    let mut entries: Vec<_> = entries
        .filter(|entry| *entry.key > *after && entry.is_visible_to(origin.caller()))
        .collect();
    entries.sort_by_key(|entry| &entry.key);
    let rows = entries
        .into_iter()
        .take(request.page_size.saturating_add(1))
        .map(|entry| Row {
            section: EVENTS,
            key: &entry.key,
            json: format!(r#"{{"delivery":{delivery},{}"#, &entry.listed[1..]).into(),
        });
    let cache = Cache {
        ttl: request.list_ttl,
        public: false,
    };
    Ok(page(
        request.recipient,
        request.page_size,
        EVENTS,
        &rows.collect::<Vec<_>>(),
        cache,
    ))
}

async fn poll(engine: &Engine, request: Incoming<'_>, params: &Params<'_>) -> Result<Message, Error> {
    let limit = suggested(params.max_events.as_ref()).map_or(PAGE, |asked| asked.clamp(1, PAGE as u64) as usize);
    let mut batch = params.reader(engine, request).read(params.cursor(), limit).await?;
    batch.skip_before(params.floor());
    let events = batch.rows.iter().filter_map(|row| row.event.as_ref());
    let events: Vec<_> = events.map(|event| event.view(&params.name, None)).collect();
    let mut reply = request.recipient.reply(256);
    reply.key(EVENTS).value(&events);
    reply.key("cursor").value(&batch.end);
    reply.key("truncated").value(&(events.len() < batch.rows.len()));
    reply.key("hasMore").value(&batch.has_more);
    reply.key("nextPollMs").value(&millis(engine.limits.poll_interval));
    Ok(reply.finish())
}
