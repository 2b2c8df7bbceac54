//! Sends a listener the status of the tasks that it follows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Deserialize;
use tokio::time::sleep;

use super::client::{Client, Opened};
use super::engine::Engine;
use super::view::{has_extension, missing_extension};
use crate::backend::Status;
use crate::extensions::{Feed, Incoming};
use crate::handler::error::{Error, OutcomeKind};
use crate::handler::origin::{Origin, Post};
use crate::items::inventory::Inventory;
use crate::protocol::{Message, RpcError};
use crate::support::limits::Hold;

/// How many tasks one listener may follow.
const MAX_FOLLOWED: usize = 64;

/// How often a listener that is behind is looked at. Nothing announces that it has caught up.
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(250);

/// Follows the tasks that a listen names and that its caller may follow.
pub(super) async fn grant(engine: Arc<Engine>, request: Incoming<'_>) -> Result<Option<Feed>, Error> {
    #[derive(Deserialize)]
    struct Params {
        notifications: Filter,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Filter {
        task_ids: Option<BTreeSet<String>>,
    }

    let Incoming { origin, inventory, .. } = request;
    let params: Params = request
        .envelope
        .params("`notifications`, whose `taskIds` is a list of strings")?;
    let asked = params.notifications.task_ids.unwrap_or_default();
    if !asked.is_empty() && !has_extension(origin) {
        return Err(missing_extension().into());
    }
    if asked.len() > MAX_FOLLOWED {
        return Err(RpcError::invalid_params(format!("at most {MAX_FOLLOWED} tasks can be followed")).into());
    }
    let (mut granted, mut relays) = (Vec::new(), Vec::new());
    for id in asked.into_iter().filter(|_| !origin.is_reply_only) {
        let tool = match Client::new(&engine, origin, inventory).open(&id).await {
            Ok(opened) => opened.job.tool,
            Err(error) if is_refusal(&error) => continue,
            Err(error) => return Err(error),
        };
        // A stream must not keep a whole catalog in memory.
        let inventory = Arc::new(Inventory {
            registry: inventory.registry.with_only(&tool),
            rules: inventory.rules.clone(),
        });
        granted.push(id.clone());
        relays.push(relay(engine.clone(), origin.clone(), inventory, id));
    }
    Ok((!granted.is_empty()).then(|| Feed {
        granted: ("taskIds", granted.into()),
        relay: Box::pin(async { try_join_all(relays).await.map(drop) }),
    }))
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), OutcomeKind::Invalid | OutcomeKind::Denied)
}

/// A task that has expired, or that the caller may no longer see, does not end the stream for the others.
async fn relay(engine: Arc<Engine>, origin: Arc<Origin>, inventory: Arc<Inventory>, id: String) -> Result<(), Error> {
    match send_statuses(Client::new(&engine, &origin, &inventory), &id).await {
        Err(error) if is_refusal(&error) => Ok(()),
        ended => ended,
    }
}

/// Sends the task's status now and whenever it changes, until it has ended.
async fn send_statuses(client: Client<'_>, id: &str) -> Result<(), Error> {
    let origin = client.origin;
    let has_room = |bytes| origin.mailbox.waiting() < MAX_FOLLOWED && origin.memory.resize(&mut Hold::default(), bytes);
    let (mut follower, mut last_sent) = (client.follow(id), None);
    loop {
        let opened = follower.next().await?;
        let status = Some(summary(&opened));
        if status == last_sent {
            continue;
        }
        let snapshot = client.snapshot(opened).await?;
        let mut message = Message::on_stream(origin.id(), "notifications/tasks", &snapshot.view()?);
        if has_room(0) && origin.memory.cover(&mut message) {
            origin.post(Post::Essential, message);
            if snapshot.job.status.has_ended() {
                return Ok(());
            }
            last_sent = status;
        } else {
            // A slow client misses this status, and gets the latest when it has caught up.
            let bytes = message.own_size();
            drop((snapshot, message));
            while !has_room(bytes) {
                sleep(CATCH_UP_INTERVAL).await;
            }
            follower.forget();
        }
    }
}

/// What a client is told of when it changes: the message, and any part that has open questions or the end.
fn summary(Opened { job, message, .. }: &Opened) -> (Option<String>, Option<(Status, u32)>) {
    let is_shown = job.status == Status::Asking || job.status.has_ended();
    (message.clone(), is_shown.then_some((job.status, job.parts.end)))
}
