//! Sends a listener the status of the tasks that it follows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::try_join_all;
use serde::Deserialize;

use super::engine::Engine;
use super::task::Task;
use super::view::{View, has_extension, missing_extension};
use crate::extensions::{Feed, Incoming};
use crate::handler::error::{Error, OutcomeKind};
use crate::handler::origin::{Origin, Post};
use crate::items::inventory::Inventory;
use crate::protocol::{Message, RpcError};

/// How many tasks one listener may follow.
const MAX_FOLLOWED: usize = 64;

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
        let tool = match engine.get(&id, origin, inventory).await {
            Ok(stored) => stored.task.call.tool,
            Err(error) if matches!(error.kind(), OutcomeKind::Invalid | OutcomeKind::Denied) => continue,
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

/// Sends the task's status now and whenever it changes, until it has ended.
async fn relay(engine: Arc<Engine>, origin: Arc<Origin>, inventory: Arc<Inventory>, id: String) -> Result<(), Error> {
    let mut last_sent = None;
    let has_room = || origin.outbox.waiting() < MAX_FOLLOWED;
    let is_behind = AtomicBool::new(false);
    let must_look = || is_behind.load(Relaxed) && has_room();
    let look = |task: &Task| {
        let view = View::of(&id, task)?;
        let status = Some(view.summary());
        // A slow client misses a status, and gets the latest when it has caught up.
        is_behind.store(status != last_sent, Relaxed);
        if status != last_sent && has_room() {
            let mut message = Message::on_stream(origin.id(), "notifications/tasks", &view);
            if origin.memory.cover(&mut message) {
                origin.post(Post::Essential, message);
                last_sent = status;
                is_behind.store(false, Relaxed);
                return Ok(task.has_ended().then_some(()));
            }
        }
        Ok(None)
    };
    engine.follow(&id, &origin, &inventory, must_look, look).await
}
