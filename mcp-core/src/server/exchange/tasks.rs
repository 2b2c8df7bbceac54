//! The tasks extension on the wire: handles, the `tasks/*` methods, and status notifications.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::state::{Answered, Exchange};
use crate::extensions::tasks::{Engine, NewTask, Task, View, handle_text, missing_extension, stored_result};
use crate::handler::context::{Items, Origin};
use crate::handler::error::{Error, OutcomeKind};
use crate::handler::item::TaskUse;
use crate::items::registry::Entry;
use crate::protocol::{Envelope, Message, RpcError, routing};
use crate::run::encode::{self, members};

pub(super) const METHODS: [&str; 3] = ["tasks/get", "tasks/update", "tasks/cancel"];

/// How many tasks one listener may follow.
pub(super) const MAX_FOLLOWED: usize = 64;

/// The engine, if this is a request for it. On a server without tasks the names are the application's.
pub(super) fn engine_for<'a>(exchange: &'a Exchange, method: &str) -> Option<&'a Engine> {
    let engine = exchange.server.tasks.as_deref()?;
    (exchange.is_modern() && METHODS.contains(&method)).then_some(engine)
}

/// Refuses a tool that requires a task to a client that cannot follow one.
pub(super) fn check_client(exchange: &Exchange, entry: &Entry) -> Result<(), Error> {
    if entry.item.task != TaskUse::Required || exchange.follows_tasks() {
        Ok(())
    } else if exchange.is_modern() {
        Err(missing_extension().into())
    } else {
        Err(Error::tool(missing_extension().message))
    }
}

/// Makes a task of the call, and answers with its handle. A client that can take none waits for its result.
pub(super) async fn start(exchange: &Arc<Exchange>, entry: &Entry, arguments: &str) -> Result<Answered, Error> {
    let engine = exchange.server.tasks.as_deref().ok_or("the server has no tasks")?;
    let has_extension = exchange.has_tasks_extension();
    let new = NewTask {
        origin: &**exchange,
        entry,
        arguments,
        takes_questions: has_extension,
    };
    let (id, task) = engine.create(new).await?;
    let reply = if has_extension {
        describe(exchange, &id, &task, "task")?
    } else if engine.has_fallback_tools() {
        encode::tool_result(exchange.recipient(), &handle_text(&id))
    } else {
        let result = engine
            .follow(&id, &exchange.origin(), &items(exchange), || false, stored_result)
            .await?;
        encode::tool_result(exchange.recipient(), &result)
    };
    Ok(Answered {
        reply: Some(reply),
        kind: OutcomeKind::Task,
    })
}

pub(super) async fn answer(exchange: &Arc<Exchange>, envelope: &Envelope, engine: &Engine) -> Result<Message, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        task_id: String,
        #[serde(borrow, default)]
        input_responses: BTreeMap<String, &'a RawValue>,
    }

    if !exchange.has_tasks_extension() {
        return Err(missing_extension().into());
    }
    let (id, input_responses) = match envelope.lone_task_id() {
        Some(id) => (id, BTreeMap::new()),
        None => {
            let params: Params = envelope.params("the string `taskId`, and any `inputResponses` as an object")?;
            (params.task_id.into(), params.input_responses)
        }
    };
    if let Some(headers) = exchange.request.routing_headers() {
        routing::check_name(headers, &id, exchange.revision())?;
    }
    let _place = exchange.take_permit(&exchange.settings().calls)?;
    let (origin, items) = (exchange.origin(), items(exchange));
    match &*envelope.method {
        "tasks/update" => engine.answer(&id, &input_responses, &origin, &items).await?,
        "tasks/cancel" => {
            engine.cancel(&id, &origin, &items).await?;
        }
        _ => return describe(exchange, &id, &engine.get(&id, &origin, &items).await?, "complete"),
    }
    Ok(exchange.reply(0).finish())
}

/// The tasks that a listen names and that its caller may follow.
pub(super) async fn grant(exchange: &Arc<Exchange>, envelope: &Envelope) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Params {
        notifications: Filter,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Filter {
        task_ids: Option<BTreeSet<String>>,
    }

    let Some(engine) = &exchange.server.tasks else {
        return Ok(Vec::new());
    };
    let params: Params = envelope.params("`notifications`, whose `taskIds` is a list of strings")?;
    let asked = params.notifications.task_ids.unwrap_or_default();
    if !asked.is_empty() && !exchange.has_tasks_extension() {
        return Err(missing_extension().into());
    }
    if asked.len() > MAX_FOLLOWED {
        return Err(RpcError::invalid_params(format!("at most {MAX_FOLLOWED} tasks can be followed")).into());
    }
    let mut granted = Vec::new();
    if !exchange.request.reply_only {
        for id in asked {
            match engine.get(&id, &exchange.origin(), &items(exchange)).await {
                Ok(_) => granted.push(id),
                Err(error) if matches!(error.kind(), OutcomeKind::Invalid | OutcomeKind::Denied) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(granted)
}

fn describe(exchange: &Exchange, id: &str, task: &Task, result_type: &str) -> Result<Message, Error> {
    let json = serde_json::to_string(&View::of(id, task)?)?;
    let mut reply = exchange.reply(json.len());
    reply.raw(members(&json));
    Ok(reply.finish_with(result_type, ""))
}

pub(super) fn items(exchange: &Exchange) -> Arc<dyn Items> {
    exchange.inventory().clone()
}
