//! Tasks on the wire: handles and the `tasks/*` methods.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::select;
use tokio::time::sleep;

use super::client::Client;
use super::engine::Engine;
use super::offer::Offer;
use super::tools::handle_text;
use super::view::{Content, Snapshot, has_extension, missing_extension};
use crate::backend::queue::unavailable;
use crate::extensions::{Host, Incoming};
use crate::handler::error::{Effects, Error};
use crate::handler::item::TaskUse;
use crate::items::registry::Entry;
use crate::protocol::{Message, routing};
use crate::run::encode::{self, members};

pub(crate) const METHODS: [&str; 3] = ["tasks/get", "tasks/update", "tasks/cancel"];

/// Tells the run whether it can become a task. A tool that requires one is refused to a client that cannot follow it.
pub(super) fn offer(engine: &Engine, request: Incoming<'_>, entry: &Entry) -> Result<(), Error> {
    if entry.item.task == TaskUse::Never {
        return Ok(());
    }
    let origin = request.origin;
    let can_follow = engine.options.fallback_tools || has_extension(origin);
    if entry.item.task == TaskUse::Required && !can_follow {
        let error = missing_extension();
        return Err(if origin.revision.is_modern() {
            error.into()
        } else {
            Error::tool(error.message)
        });
    }
    let has_workers = match request.host {
        Host::Serverless => engine.is_shared,
        Host::Test if origin.revision.is_modern() => true,
        Host::LongRunning | Host::Test => engine.is_shared || engine.has_local_workers(),
    };
    origin
        .task_offer
        .get_or_init(|| Arc::new(Offer::new(engine, has_workers, can_follow)));
    Ok(())
}

/// Makes a task of the call, and answers with its handle. A client that can take none waits for its result.
pub(super) async fn start(
    engine: &Engine,
    request: Incoming<'_>,
    entry: &Entry,
    arguments: &str,
) -> Result<Message, Error> {
    let origin = request.origin;
    origin.release_worker();
    let job = engine.create(origin, entry, arguments).await?;
    let result = if has_extension(origin) {
        return describe(request, &Snapshot::new(job, None, Content::None), "task");
    } else if engine.options.fallback_tools {
        handle_text(&job.id)
    } else {
        let cut_short = async {
            engine.shutdown().await;
            sleep(engine.options.shutdown_timeout).await;
        };
        let mut follower = Client::new(engine, origin, request.inventory).follow(&job.id);
        let ended = select! {
            result = follower.result() => result,
            () = cut_short => Err(unavailable()),
        };
        // The task goes on without its client.
        ended.map_err(|error| error.with_effects(Effects::Unknown))?
    };
    Ok(encode::tool_result(request.recipient, &result))
}

pub(super) async fn answer(engine: &Engine, request: Incoming<'_>) -> Result<Message, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        task_id: String,
        #[serde(borrow, default)]
        input_responses: BTreeMap<String, &'a RawValue>,
    }

    let Incoming { origin, envelope, .. } = request;
    if !has_extension(origin) {
        return Err(missing_extension().into());
    }
    let (id, input_responses) = match envelope.lone_task_id() {
        Some(id) => (id, BTreeMap::new()),
        None => {
            let params: Params = envelope.params("the string `taskId`, and any `inputResponses` as an object")?;
            (params.task_id.into(), params.input_responses)
        }
    };
    if let Some(headers) = request.routing_headers {
        routing::check_name(headers, &id, origin.revision)?;
    }
    let _permit = origin.take_permit(request.calls)?;
    let client = Client::new(engine, origin, request.inventory);
    match &*envelope.method {
        "tasks/update" => client.answer(&id, &input_responses).await?,
        "tasks/cancel" => _ = client.cancel(&id).await?,
        _ => return describe(request, &client.snapshot(client.open(&id).await?).await?, "complete"),
    }
    Ok(request.recipient.reply(0).finish())
}

fn describe(request: Incoming<'_>, task: &Snapshot, result_type: &str) -> Result<Message, Error> {
    let json = serde_json::to_string(&task.view()?)?;
    let mut reply = request.recipient.reply(json.len());
    reply.raw(members(&json));
    Ok(reply.finish_with(result_type, ""))
}
