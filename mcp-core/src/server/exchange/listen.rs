//! Delivers changes: on a modern `subscriptions/listen`, or on a legacy session's stream.

use std::collections::HashSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::outbox::Post;
use super::request::Host;
use super::session::{NotSubscribed, Session};
use super::state::{Answered, Exchange};
use super::{handshake, tasks};
use crate::backend::changes::{Change, Interest, Subscription};
use crate::extensions::tasks::{Task, View};
use crate::handler::caller::Caller;
use crate::handler::context::{Items, Origin};
use crate::handler::error::{CallError, Error, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::protocol::{AdmissionError, Envelope, Message, Op, RpcError};
use crate::run::{Inventory, Target};
use crate::support::limits::{Displaced, Permit};
use crate::support::util::{BoxFuture, join_all};

/// How many resources one listener or session may follow.
const MAX_URIS: usize = 256;
/// Each is kept for as long as it is followed.
const MAX_URI_BYTES: usize = 2048;

/// A listen has no timeout, and keeps its request for as long as it lasts.
const MAX_LISTEN_BYTES: usize = 128 * 1024;

const LISTS: [(Change, ItemKind); 3] = [
    (Change::Tools, ItemKind::Tool),
    (Change::Prompts, ItemKind::Prompt),
    (Change::Resources, ItemKind::Resource),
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
    resource_subscriptions: Option<Vec<String>>,
    /// Read apart, and only on a server with tasks.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    task_ids: Vec<String>,
}

#[derive(Default, Serialize)]
struct Params<'a> {
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notifications: Option<&'a Filter>,
    #[serde(flatten)]
    task: Option<View<'a>>,
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
    id: &'a RawValue,
}

fn notification(exchange: &Exchange, method: &str, params: Params<'_>) -> Message {
    let id = exchange.id().and_then(|id| serde_json::from_str(id).ok());
    Message::notification(
        method,
        &Params {
            meta: id.map(|id| Meta { id }),
            ..params
        },
    )
}

fn notify(exchange: &Exchange, method: &str, params: Params<'_>) {
    exchange.post(Post::Essential, notification(exchange, method, params));
}

fn over_limit() -> Error {
    let limits =
        format!("at most {MAX_URIS} resources can be followed, each by a URI of at most {MAX_URI_BYTES} bytes");
    RpcError::invalid_params(limits).into()
}

/// A stream has no timeout, so its authorizers are given that of a call.
async fn may_follow(exchange: &Arc<Exchange>, inventory: &Arc<Inventory>, uri: &str) -> Result<bool, Error> {
    let target = Target::resource(inventory, uri);
    let after = target.timeout();
    let is_permitted = exchange
        .clock()
        .within(after, target.is_permitted(&exchange.origin()))
        .await;
    is_permitted.unwrap_or_else(|| Err(format!("an authorizer did not answer within {after:?}").into()))
}

pub(super) async fn listen(exchange: &Arc<Exchange>, envelope: &Envelope) -> Result<Message, Error> {
    #[derive(Deserialize)]
    struct Listen {
        notifications: Filter,
    }

    if envelope.text().len() > MAX_LISTEN_BYTES {
        return Err(RpcError::invalid_params(format!("a listen may take at most {MAX_LISTEN_BYTES} bytes")).into());
    }
    let Listen { notifications: asked } = envelope.params("the object `notifications`")?;
    let asked = if handshake::sends_changes(exchange) {
        asked
    } else {
        Filter::default()
    };
    let inventory = exchange.choose_inventory().await?;
    let permit = exchange.take_permit(&exchange.settings().listeners)?;
    let mut granted = grant(exchange, &inventory, asked).await?;
    let followed = grant_tasks(exchange, envelope, &inventory).await?;
    granted.task_ids = followed.iter().map(|(id, _)| id.clone()).collect();
    let saw_any = LISTS.map(|(_, kind)| sees_any(exchange, &inventory, kind));
    drop(inventory);

    // Subscribed before it is acknowledged, so that nothing announced after the acknowledgement is missed.
    let changes = granted.changes();
    let mut subscription = None;
    if !changes.is_empty() {
        subscription = subscribe_to(exchange, Box::new(move |change| changes.contains(change)))?;
    }
    if !exchange.request.reply_only {
        let params = Params {
            notifications: Some(&granted),
            ..Params::default()
        };
        notify(exchange, "notifications/subscriptions/acknowledged", params);
    }
    let mut relays: Vec<BoxFuture<'_, _>> = Vec::new();
    if let Some(subscription) = &subscription {
        relays.push(Box::pin(relay(exchange, subscription, saw_any)));
    }
    for (id, items) in followed {
        relays.push(Box::pin(relay_task(exchange, id, items)));
    }
    until_displaced(permit, async { join_all(relays).await.map(drop) }).await?;
    Ok(closing(exchange))
}

/// The tasks that the caller may follow, each with no more of the catalog than its tool.
async fn grant_tasks(
    exchange: &Arc<Exchange>,
    envelope: &Envelope,
    inventory: &Arc<Inventory>,
) -> Result<Vec<(String, Arc<dyn Items>)>, Error> {
    let mut followed = Vec::new();
    for id in tasks::grant(exchange, envelope).await? {
        let mut items: Arc<dyn Items> = inventory.clone();
        if let Some(engine) = exchange.server.tasks.as_ref().filter(|_| exchange.has_source()) {
            let task = match engine.get(&id, &exchange.origin(), &items).await {
                Ok(task) => task,
                Err(error) if matches!(error.kind(), OutcomeKind::Invalid | OutcomeKind::Denied) => continue,
                Err(error) => return Err(error),
            };
            items = Arc::new(Inventory {
                registry: inventory.registry.with_only(task.tool()),
                rules: inventory.rules.clone(),
            });
        }
        followed.push((id, items));
    }
    Ok(followed)
}

/// Sends the task's status now and whenever it changes, until it has ended or the stream must.
async fn relay_task(exchange: &Arc<Exchange>, id: String, items: Arc<dyn Items>) -> Result<(), Error> {
    let engine = exchange.server.tasks.as_ref().ok_or("the server has no tasks")?;
    let mut last_sent = None;
    let must_end =
        || exchange.server.is_shutting_down() || exchange.request.session.as_ref().is_some_and(Session::is_closed);
    let has_room = || exchange.outbox.waiting() < tasks::MAX_FOLLOWED;
    let is_behind = AtomicBool::new(false);
    let must_look = || must_end() || (is_behind.load(Relaxed) && has_room());
    let look = |task: &Task| {
        if must_end() {
            return Ok(Some(()));
        }
        let view = View::of(&id, task)?;
        let status = Some(view.summary());
        // A slow client misses a status, and gets the latest when it has caught up.
        is_behind.store(status != last_sent, Relaxed);
        if status != last_sent && has_room() {
            let mut message = notification(
                exchange,
                "notifications/tasks",
                Params {
                    task: Some(view),
                    ..Params::default()
                },
            );
            if exchange.memory.cover(&mut message) {
                exchange.post(Post::Essential, message);
                last_sent = status;
                is_behind.store(false, Relaxed);
                return Ok(task.has_ended().then_some(()));
            }
        }
        Ok(None)
    };
    engine.follow(&id, &exchange.origin(), &items, must_look, look).await
}

impl Filter {
    fn changes(&self) -> HashSet<Change> {
        let lists = [
            (self.tools_list_changed, Change::Tools),
            (self.prompts_list_changed, Change::Prompts),
            (self.resources_list_changed, Change::Resources),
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
async fn grant(exchange: &Arc<Exchange>, inventory: &Arc<Inventory>, asked: Filter) -> Result<Filter, Error> {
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
        resource_subscriptions: Some(uris).filter(|uris| !uris.is_empty()),
        task_ids: Vec::new(),
    })
}

/// The reply that tells a listener that its stream ended on purpose.
pub(super) fn closing(exchange: &Exchange) -> Message {
    let id = exchange.id().unwrap_or("null");
    exchange
        .reply(64)
        .finish_with("complete", &format!(r#""io.modelcontextprotocol/subscriptionId":{id}"#))
}

/// Delivers the changes of every list once the session is initialized, and those of the resources that it follows.
pub(super) async fn session_stream(exchange: &Arc<Exchange>) -> Result<Answered, Error> {
    if let Some(session) = exchange.request.session.clone()
        && handshake::sends_changes(exchange)
    {
        let permit = exchange.take_permit(&exchange.settings().listeners)?;
        let is_wanted = move |change: &Change| match change.uri() {
            Some(uri) => session.is_subscribed(uri),
            None => session.is_initialized(),
        };
        if let Some(subscription) = subscribe_to(exchange, Box::new(is_wanted))? {
            let saw_any = LISTS.map(|(_, kind)| sees_any(exchange, exchange.inventory(), kind));
            until_displaced(permit, relay(exchange, &subscription, saw_any)).await?;
        }
    }
    Ok(Answered::SILENTLY)
}

/// `resources/subscribe` and `resources/unsubscribe`.
pub(super) async fn subscribe(exchange: &Arc<Exchange>, envelope: &Envelope) -> Result<Message, Error> {
    if let (Some(session), Some(uri)) = (&exchange.request.session, &envelope.target) {
        if envelope.op == Op::Unsubscribe {
            session.unsubscribe(uri, &exchange.memory);
        } else {
            Target::resource(exchange.inventory(), uri)
                .permit(&exchange.origin())
                .await?;
            if uri.len() > MAX_URI_BYTES {
                return Err(over_limit());
            }
            session
                .subscribe(uri, MAX_URIS, &exchange.memory)
                .map_err(|cause| match cause {
                    NotSubscribed::TooMany => over_limit(),
                    NotSubscribed::NoMemory => CallError::Refused(AdmissionError::Unavailable).into(),
                })?;
        }
    }
    Ok(exchange.reply(0).finish())
}

fn subscribe_to(exchange: &Exchange, interest: Interest) -> Result<Option<Subscription>, Error> {
    let Some(notifier) = &exchange.settings().notifier else {
        return Ok(None);
    };
    if matches!(exchange.request.host, Host::Fleeting) && notifier.is_per_process() {
        let cause = "this server's notifier is in memory, so a listener would hear no change from another instance: \
                     use `Redis::notifier` or `Notifier::with_broadcast`";
        tracing::error!(target: "mcp_tower::request", "{cause}");
        return Err(RpcError::internal(cause).into());
    }
    // Over stdio a legacy client has no way to ask again, so its stream sits out an outage.
    let can_resubscribe = exchange.request.is_http || exchange.is_modern();
    match notifier.listeners().subscribe(
        Caller::or_anonymous(exchange.caller()).clone(),
        interest,
        can_resubscribe,
    ) {
        Some(subscription) => Ok(Some(subscription)),
        None => Err(CallError::Refused(AdmissionError::Unavailable).into()),
    }
}

/// A displaced stream ends as it does at shutdown.
async fn until_displaced(mut permit: Permit<'_>, relay: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    permit.while_idle(relay).await.unwrap_or_else(|Displaced| Ok(()))
}

fn sees_any(exchange: &Exchange, inventory: &Inventory, kind: ItemKind) -> bool {
    let mut family = inventory.registry.family(kind);
    family.any(|entry| entry.is_visible_to(exchange.caller()))
}

/// `saw_any` says, for each of [`LISTS`], whether the caller could see any item when the stream began.
async fn relay(exchange: &Arc<Exchange>, subscription: &Subscription, mut saw_any: [bool; 3]) -> Result<(), Error> {
    let origin = exchange.origin();
    // The catalog may have changed since the stream began.
    let current = || exchange.server.catalogs.choose(&origin);
    while let Some(change) = next_change(exchange, subscription).await {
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
                Params {
                    uri: change.uri(),
                    ..Params::default()
                },
            );
        }
    }
    Ok(())
}

/// Waits for the last message to be taken first, so that changes pile up in the subscription, where repeats merge.
async fn next_change(exchange: &Exchange, subscription: &Subscription) -> Option<Change> {
    poll_fn(|cx| {
        if exchange.request.session.as_ref().is_some_and(Session::is_closed) {
            Poll::Ready(None)
        } else if exchange.outbox.waiting() == 0 {
            subscription.poll_next(cx.waker())
        } else {
            // Whoever takes that message polls the call again.
            Poll::Pending
        }
    })
    .await
}
