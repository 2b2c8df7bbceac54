//! The four lists.

use std::borrow::Cow;

use super::shared::Exchange;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::guard;
use crate::handler::item::{ItemKind, ListedResource};
use crate::items::registry::Details;
use crate::protocol::paging::{self, Cursor, Row, bad_cursor};
use crate::protocol::{Cache, Envelope, Message, RpcError};
use crate::run::Target;
use crate::support::util::cut;

/// The section of the resources that templates list, which follow the fixed ones in order of URI.
const LISTED: &str = "listed";

const MAX_LOGGED_CHARS: usize = 200;

/// The field of the result that holds the list, which also names its section in a cursor.
fn field(kind: ItemKind) -> &'static str {
    match kind {
        ItemKind::Tool | ItemKind::Method | ItemKind::Event => "tools",
        ItemKind::Resource => "resources",
        ItemKind::ResourceTemplate => "resourceTemplates",
        ItemKind::Prompt => "prompts",
    }
}

/// The section of a catalog's items, which follow the fixed ones.
fn added_section(kind: ItemKind) -> &'static str {
    match kind {
        ItemKind::Tool | ItemKind::Method | ItemKind::Event => "+tools",
        ItemKind::Resource => "+resources",
        ItemKind::ResourceTemplate => "+resourceTemplates",
        ItemKind::Prompt => "+prompts",
    }
}

/// A list of nothing but registered items.
pub(super) fn fixed(exchange: &Exchange, envelope: &Envelope, kind: ItemKind) -> Result<Message, Error> {
    let cursor = Cursor::read(envelope)?;
    let inventory = exchange.inventory();
    let shelf = inventory.registry.fixed_shelf(kind);
    let cache = cache(exchange, !inventory.varies_by_caller(exchange.caller()));
    let is_one_page = cursor.is_none() && (1..=exchange.settings().page_size).contains(&shelf.entries.len());
    let is_whole_shelf = inventory.registry.added(kind).is_empty() && !inventory.registry.has_unlisted;
    if is_one_page && is_whole_shelf && !exchange.is_restricted() && !inventory.has_interceptors() {
        let mut reply = exchange.reply(64);
        reply
            .key(field(kind))
            .raw("[")
            .splice(shelf.joined())
            .raw("]")
            .cache(cache);
        return Ok(reply.finish());
    }
    let rows = registered(exchange, kind, cursor.as_ref())?;
    Ok(page(exchange, kind, &rows, cache))
}

pub(super) async fn resources(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    let cursor = Cursor::read(envelope)?;
    let inventory = exchange.inventory();
    let has_listers = inventory.registry.has_listers;
    let (mut rows, after) = match &cursor {
        Some(cursor) if cursor.section == LISTED && has_listers => (Vec::new(), cursor.key.as_str()),
        cursor => (registered(exchange, ItemKind::Resource, cursor.as_ref())?, ""),
    };
    let room = exchange.settings().page_size.saturating_add(1) - rows.len();
    let listed = if has_listers && room > 0 {
        listed(exchange, after, room).await?
    } else {
        Vec::new()
    };
    for resource in &listed {
        rows.push(Row {
            section: LISTED,
            key: &resource.uri,
            json: serde_json::to_string(resource)?.into(),
        });
    }
    let cache = cache(exchange, !has_listers && !inventory.varies_by_caller(exchange.caller()));
    Ok(page(exchange, ItemKind::Resource, &rows, cache))
}

fn page(exchange: &Exchange, kind: ItemKind, rows: &[Row<'_>], cache: Cache) -> Message {
    let size = exchange.settings().page_size;
    paging::page(exchange.recipient(), size, field(kind), rows, cache)
}

fn cache(exchange: &Exchange, public: bool) -> Cache {
    Cache {
        ttl: exchange.settings().list_ttl,
        public,
    }
}

/// Up to one row more than a page, which shows whether there is another.
fn registered<'a>(exchange: &'a Exchange, kind: ItemKind, after: Option<&Cursor>) -> Result<Vec<Row<'a>>, RpcError> {
    let registry = &exchange.inventory().registry;
    let (shelf, added) = (registry.fixed_shelf(kind), registry.added(kind));
    let (section, added_section) = (field(kind), added_section(kind));
    let caller = exchange.caller();
    let (fixed, added) = match after.map(|cursor| (cursor, shelf.position(&cursor.key))) {
        None => (&shelf.entries[..], added),
        Some((cursor, _)) if cursor.section == added_section && registry.has_source => {
            let start = added.partition_point(|entry| *entry.key <= *cursor.key);
            (&[][..], &added[start..])
        }
        Some((cursor, Some(last))) if cursor.section == section && shelf.entries[last].is_visible_to(caller) => {
            (&shelf.entries[last + 1..], added)
        }
        Some(_) => return Err(bad_cursor()),
    };
    let entries = fixed
        .iter()
        .map(|entry| (section, entry))
        .chain(added.iter().map(|entry| (added_section, entry)));
    let visible = entries.filter(|(_, entry)| !entry.is_unlisted() && entry.is_visible_to(caller));
    let rows = visible.map(|(section, entry)| Row {
        section,
        key: &entry.key,
        json: Cow::Borrowed(&entry.listed),
    });
    Ok(rows.take(exchange.settings().page_size.saturating_add(1)).collect())
}

/// Listers are asked for at least this many, since the caller may be allowed few of them.
const MIN_ASKED: usize = 256;

/// The first `count` resources after the URI `after` that templates list and the caller may read.
async fn listed(exchange: &Exchange, after: &str, count: usize) -> Result<Vec<ListedResource>, Error> {
    let _permit = exchange.origin.take_permit(&exchange.settings().calls)?;
    let mut readable = Vec::new();
    let mut unserved = Vec::new();
    let mut next = Some(after.to_owned());
    // A lister that works a page at a time is asked again if the caller may not read some of what it gave.
    'pages: while let Some(after) = next {
        let found;
        (found, next) = from_listers(exchange, &after, count.max(MIN_ASKED)).await?;
        for resource in found {
            // Each is judged by the template that would serve it, which need not be the one that listed it.
            let target = Target::resource(exchange.inventory(), &resource.uri);
            let is_templates = target.entry.as_ref().is_some_and(|entry| entry.template().is_some());
            if is_templates && target.is_permitted(&exchange.origin).await? {
                readable.push(resource);
            } else if target.entry.is_none() {
                unserved.push(resource.uri);
            }
            if readable.len() == count {
                break 'pages;
            }
        }
    }
    if let Some(first) = unserved.first() {
        tracing::warn!(target: "mcp_tower::request",
            count = unserved.len(),
            first = &*cut(first, MAX_LOGGED_CHARS),
            "listed resources are left out, as no template serves their URIs; make each with `ResourceTemplate::expand`"
        );
    }
    Ok(readable)
}

/// The resources after the URI `after`, in order and with none missing, and the URI after which there may be more.
async fn from_listers(
    exchange: &Exchange,
    after: &str,
    count: usize,
) -> Result<(Vec<ListedResource>, Option<String>), Error> {
    let inventory = exchange.inventory();
    let caller = exchange.caller();
    let mut found = Vec::new();
    let mut stops = Vec::new();
    for entry in inventory.registry.entries(ItemKind::ResourceTemplate) {
        let Details::Template {
            lister: Some(lister),
            contents,
            ..
        } = &entry.details
        else {
            continue;
        };
        if !entry.is_visible_to(caller) || !entry.item.is_in_scope_of(Caller::or_anonymous(caller)) {
            continue;
        }
        let cx = Target::new(inventory, Some(entry), None).hook_context(&exchange.origin);
        let listed = lister(cx, after, count).await?;
        stops.extend(listed.stopped_at);
        for resource in listed.resources {
            if !resource.common.scopes.is_empty() || !resource.common.authorizers.is_empty() {
                return Err(
                    "a listed resource's scope or authorizer would protect nothing; put it on the template".into(),
                );
            }
            let mut resource = resource.into_listed();
            resource.mime_type = resource.mime_type.or_else(|| contents.mime_type.clone());
            if guard::review_listed(&entry.policy.output_guards, &mut resource) {
                found.push(resource);
            }
        }
    }
    let stop = stops.into_iter().min();
    found.retain(|resource| resource.uri.as_str() > after && stop.as_ref().is_none_or(|stop| resource.uri <= *stop));
    found.sort_by(|a, b| a.uri.cmp(&b.uri));
    found.dedup_by(|a, b| a.uri == b.uri);
    Ok((found, stop))
}
