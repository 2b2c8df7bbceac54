//! Tasks on the wire: handles and the `tasks/*` methods.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::engine::Engine;
use super::task::Task;
use super::tools::handle_text;
use super::view::{View, has_extension, missing_extension, stored_result};
use crate::extensions::{Host, Incoming};
use crate::handler::error::Error;
use crate::handler::item::TaskUse;
use crate::handler::origin::TaskOffer;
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
        Host::Serverless => engine.options.has_shared_queue,
        Host::Test if origin.revision.is_modern() => true,
        Host::LongRunning | Host::Test => engine.options.has_shared_queue || engine.has_local_workers(),
    };
    if has_workers {
        origin
            .task_offer
            .get_or_init(|| if can_follow { TaskOffer::Handle } else { TaskOffer::Wait });
    }
    Ok(())
}

/// Makes a task of the call, and answers with its handle. A client that can take none waits for its result.
pub(super) async fn start(
    engine: &Engine,
    request: Incoming<'_>,
    entry: &Entry,
    arguments: &str,
) -> Result<Message, Error> {
    let Incoming { origin, inventory, .. } = request;
    let (id, task) = engine.create(origin, entry, arguments).await?;
    let result = if has_extension(origin) {
        return describe(request, &id, &task, "task");
    } else if engine.options.fallback_tools {
        handle_text(&id)
    } else {
        engine.follow(&id, origin, inventory, || false, stored_result).await?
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

    let Incoming {
        origin,
        envelope,
        inventory,
        ..
    } = request;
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
    match &*envelope.method {
        "tasks/update" => {
            engine
                .answer_questions(&id, &input_responses, origin, inventory)
                .await?
        }
        "tasks/cancel" => drop(engine.cancel(&id, origin, inventory).await?),
        _ => {
            return describe(
                request,
                &id,
                &engine.get(&id, origin, inventory).await?.task,
                "complete",
            );
        }
    }
    Ok(request.recipient.reply(0).finish())
}

fn describe(request: Incoming<'_>, id: &str, task: &Task, result_type: &str) -> Result<Message, Error> {
    let json = serde_json::to_string(&View::of(id, task)?)?;
    let mut reply = request.recipient.reply(json.len());
    reply.raw(members(&json));
    Ok(reply.finish_with(result_type, ""))
}
