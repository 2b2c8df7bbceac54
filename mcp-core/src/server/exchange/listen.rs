//! Delivers changes: on a modern `subscriptions/listen`, or on a legacy session's stream.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::handshake;
use super::shared::{Answered, Exchange};
use crate::backend::changes::{Change, Interest, Subscription};
use crate::extensions::{Host, Incoming};
use crate::handler::caller::Caller;
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::handler::origin::Post;
use crate::items::inventory::Inventory;
use crate::protocol::{AdmissionError, Envelope, Message, Op, RpcError};
use crate::run::Target;
use crate::server::sessions::Session;
use crate::support::limits::{Displaced, Permit};
use crate::support::util::BoxFuture;

/// How many resources one listener or session may follow.
const MAX_URIS: usize = 256;
/// A listener keeps each for as long as it is followed.
const MAX_URI_BYTES: usize = 2048;

/// A listen has no timeout, and keeps its request for as long as it lasts.
const MAX_LISTEN_BYTES: usize = 128 * 1024;

const LISTS: [(Change, ItemKind); 4] = [
    (Change::Tools, ItemKind::Tool),
    (Change::Prompts, ItemKind::Prompt),
    (Change::Resources, ItemKind::Resource),
    (Change::Events, ItemKind::Event),
];

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    tools_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompts_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_subscriptions: Option<Vec<String>>,
    /// What extensions have granted. Each reads its own part of the filter.
    #[serde(flatten, skip_deserializing)]
    of_extensions: Map<String, Value>,
}

fn notify(exchange: &Exchange, method: &str, params: &Value) {
    let origin = &exchange.origin;
    origin.post(Post::Essential, Message::on_stream(origin.id(), method, params));
}

fn over_limit() -> Error {
    let limits =
        format!("at most {MAX_URIS} resources can be followed, each by a URI of at most {MAX_URI_BYTES} bytes");
    RpcError::invalid_params(limits).into()
}

async fn may_follow(exchange: &Exchange, inventory: &Arc<Inventory>, uri: &str) -> Result<bool, Error> {
    let target = Target::resource(inventory, uri);
    target.in_time(target.is_permitted(&exchange.origin)).await
}

pub(super) async fn listen(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    #[derive(Deserialize)]
    struct Listen {
        notifications: Filter,
    }

    expect_small(envelope)?;
    let Listen { notifications: asked } = envelope.params("the object `notifications`")?;
    let asked = if handshake::sends_changes(exchange) {
        asked
    } else {
        Filter::default()
    };
    let inventory = exchange.choose_inventory().await?;
    let permit = exchange.origin.take_permit(&exchange.settings().listeners)?;
    let mut granted = grant(exchange, &inventory, asked).await?;
    let mut relays: Vec<BoxFuture<'_, _>> = Vec::new();
    for extension in &exchange.server.extensions {
        let request = Incoming {
            inventory: &inventory,
            ..exchange.for_extension(envelope)
        };
        if let Some(feed) = extension.clone().listen(request).await? {
            let (field, value) = feed.granted;
            granted.of_extensions.insert(field.to_owned(), value);
            relays.push(feed.relay);
        }
    }
    let saw_any = LISTS.map(|(_, kind)| sees_any(exchange, &inventory, kind));
    drop(inventory);

    // Subscribed before it is acknowledged, so that nothing announced after the acknowledgement is missed.
    let changes = granted.changes();
    if !changes.is_empty()
        && let Some(subscription) = subscribe_to(exchange, Box::new(move |change| changes.contains(change))).await?
    {
        relays.push(Box::pin(relay(exchange, subscription, saw_any)));
    }
    if !exchange.origin.is_reply_only {
        notify(
            exchange,
            "notifications/subscriptions/acknowledged",
            &json!({ "notifications": granted }),
        );
    }
    until_ended(exchange, permit, async { try_join_all(relays).await.map(drop) }).await?;
    Ok(closing(exchange))
}

/// A stream that an extension fills. It counts as a listener, and not as a call.
pub(super) async fn stream(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    let mut extensions = exchange.server.extensions.iter();
    let relay = extensions.find_map(|extension| extension.stream(exchange.for_extension(envelope)));
    let relay = relay.ok_or_else(|| RpcError::unknown_method(&envelope.method, exchange.origin.revision))?;
    expect_small(envelope)?;
    let permit = exchange.origin.take_permit(&exchange.settings().listeners)?;
    until_ended(exchange, permit, relay).await?;
    Ok(closing(exchange))
}

fn expect_small(envelope: &Envelope) -> Result<(), RpcError> {
    if envelope.text().len() > MAX_LISTEN_BYTES {
        return Err(RpcError::invalid_params(format!(
            "a listen may take at most {MAX_LISTEN_BYTES} bytes"
        )));
    }
    Ok(())
}

impl Filter {
    fn changes(&self) -> HashSet<Change> {
        let lists = [
            (self.tools_list_changed, Change::Tools),
            (self.prompts_list_changed, Change::Prompts),
            (self.resources_list_changed, Change::Resources),
            (self.events_list_changed, Change::Events),
        ];
        let lists = lists
            .into_iter()
            .filter(|(wanted, _)| *wanted == Some(true))
            .map(|(_, change)| change);
        let resources = self
            .resource_subscriptions
            .iter()
            .flatten()
            .cloned()
            .map(Change::Resource);
        lists.chain(resources).collect()
    }
}

/// Whether the caller follows every list, since a catalog may bring its first item.
fn may_gain_items(exchange: &Exchange) -> bool {
    exchange.has_source() && !exchange.is_restricted()
}

/// The part of a filter that exists and that the caller may follow.
async fn grant(exchange: &Exchange, inventory: &Arc<Inventory>, asked: Filter) -> Result<Filter, Error> {
    let list = |asked: Option<bool>, kind| {
        let mut family = inventory.registry.family(kind);
        let exists = may_gain_items(exchange) || family.any(|entry| entry.item.public || !exchange.is_restricted());
        let is_granted = asked == Some(true) && exists;
        is_granted.then_some(true)
    };
    let asked_uris = asked.resource_subscriptions.unwrap_or_default();
    if asked_uris.len() > MAX_URIS || asked_uris.iter().any(|uri| uri.len() > MAX_URI_BYTES) {
        return Err(over_limit());
    }
    let mut uris = Vec::new();
    for uri in asked_uris {
        if !uris.contains(&uri) && may_follow(exchange, inventory, &uri).await? {
            uris.push(uri);
        }
    }
    Ok(Filter {
        tools_list_changed: list(asked.tools_list_changed, ItemKind::Tool),
        prompts_list_changed: list(asked.prompts_list_changed, ItemKind::Prompt),
        resources_list_changed: list(asked.resources_list_changed, ItemKind::Resource),
        events_list_changed: list(asked.events_list_changed, ItemKind::Event)
            .filter(|_| inventory.registry.offers_events),
        resource_subscriptions: Some(uris).filter(|uris| !uris.is_empty()),
        of_extensions: Map::new(),
    })
}

/// The reply that tells a listener that its stream ended on purpose.
pub(super) fn closing(exchange: &Exchange) -> Message {
    let id = exchange.origin.id().unwrap_or("null");
    exchange
        .reply(64)
        .finish_with("complete", &format!(r#""io.modelcontextprotocol/subscriptionId":{id}"#))
}

/// Delivers the changes of every list once the session is initialized, and those of the resources that it follows.
pub(super) async fn session_stream(exchange: &Exchange) -> Result<Answered, Error> {
    if let Some(session) = exchange.session.clone()
        && handshake::sends_changes(exchange)
    {
        let permit = exchange.origin.take_permit(&exchange.settings().listeners)?;
        let follower = session.clone();
        let is_wanted = move |change: &Change| match change.uri() {
            Some(uri) => follower.is_subscribed(uri),
            None => follower.is_initialized() && *change != Change::Events,
        };
        if let Some(subscription) = subscribe_to(exchange, Box::new(is_wanted)).await? {
            session.announce_stream().await?;
            let saw_any = LISTS.map(|(_, kind)| sees_any(exchange, exchange.inventory(), kind));
            until_ended(exchange, permit, relay(exchange, subscription, saw_any)).await?;
        }
    }
    Ok(Answered::SILENTLY)
}

/// `resources/subscribe` and `resources/unsubscribe`.
pub(super) async fn subscribe(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    if let (Some(session), Some(uri)) = (&exchange.session, &envelope.target) {
        if envelope.op == Op::Unsubscribe {
            session.unsubscribe(uri).await?;
        } else {
            Target::resource(exchange.inventory(), uri)
                .permit(&exchange.origin)
                .await?;
            if uri.len() > MAX_URI_BYTES || !session.subscribe(uri, MAX_URIS).await? {
                return Err(over_limit());
            }
        }
    }
    Ok(exchange.reply(0).finish())
}

async fn subscribe_to(exchange: &Exchange, interest: Interest) -> Result<Option<Subscription>, Error> {
    let Some(notifier) = &exchange.settings().notifier else {
        return Ok(None);
    };
    if exchange.host == Host::Serverless && notifier.is_per_process() {
        let cause = "this server's notifier is in memory, so a listener would hear no change from another instance: \
                     give the server a backend, or use `Notifier::with_broadcast`";
        tracing::error!(target: "mcp_tower::request", "{cause}");
        return Err(RpcError::internal(cause).into());
    }
    notifier.follow().await;
    // Over stdio a legacy client has no way to ask again, so its stream sits out an outage.
    let can_resubscribe = exchange.is_http || exchange.is_modern();
    let caller = Caller::or_anonymous(exchange.caller()).clone();
    let subscription = notifier.listeners().subscribe(caller, interest, can_resubscribe);
    let subscription = subscription.ok_or(CallError::Refused(AdmissionError::Unavailable))?;
    Ok(Some(subscription))
}

/// A stream also ends when the server shuts down, its session closes, or it gives way to another caller's.
async fn until_ended(
    exchange: &Exchange,
    mut permit: Permit<'_>,
    relay: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let mut is_shut_down = exchange.server.lifecycle.is_shut_down.subscribe();
    tokio::select! {
        biased;
        _ = async { is_shut_down.wait_for(|is_shut_down| *is_shut_down).await.is_ok() } => Ok(()),
        () = exchange.origin.control.until(|| exchange.session.as_ref().is_some_and(Session::is_closed)) => Ok(()),
        relayed = permit.while_idle(relay) => relayed.unwrap_or_else(|Displaced| Ok(())),
    }
}

fn sees_any(exchange: &Exchange, inventory: &Inventory, kind: ItemKind) -> bool {
    let mut family = inventory.registry.family(kind);
    family.any(|entry| entry.is_visible_to(exchange.caller()))
}

/// `saw_any` says, for each of [`LISTS`], whether the caller could see any item when the stream began.
async fn relay(exchange: &Exchange, subscription: Subscription, mut saw_any: [bool; LISTS.len()]) -> Result<(), Error> {
    let origin = &exchange.origin;
    // The catalog may have changed since the stream began.
    let current = || exchange.server.catalogs.choose(origin);
    loop {
        // Until the last message is taken, changes pile up in the subscription, where repeats merge.
        origin.control.until(|| origin.mailbox.waiting() == 0).await;
        let Some(change) = subscription.next().await else {
            return Ok(());
        };
        let mut may_hear = false;
        if let Some(uri) = change.uri() {
            may_hear = may_follow(exchange, &current().await?, uri).await?;
        } else if may_gain_items(exchange) {
            may_hear = true;
        } else if let Some(list) = LISTS.iter().position(|(list, _)| *list == change) {
            let sees_now = sees_any(exchange, &*current().await?, LISTS[list].1);
            // Losing sight of the last item is a change too.
            may_hear = sees_now || saw_any[list];
            saw_any[list] = sees_now;
        }
        if may_hear {
            notify(
                exchange,
                change.method(),
                &change.uri().map_or(json!({}), |uri| json!({ "uri": uri })),
            );
        }
    }
}
