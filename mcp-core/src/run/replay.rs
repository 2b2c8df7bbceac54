//! Records how a call of a tool ended, and gives a later run that ending in place of the call.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use crate::handler::context;
use crate::handler::error::{CallError, Effects, Error};
use crate::handler::item::Item;
use crate::handler::origin::Origin;
use crate::handler::output::{Output, StoredResult};
use crate::handler::questions::{call_key, failure_key};

/// Its JSON is format 1 of a call's record. A failure keeps its kind and its text, but not the application's error.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Result(StoredResult),
    Failed(String),
    NotFound,
    Denied(String),
    Blocked(String),
    TimedOut(Duration),
    Internal(String),
}

/// How the call with this key prefix ended in an earlier run, if it did.
pub(super) fn find(origin: &Origin, call: &str, tool: &str) -> Result<Option<Result<Output, Error>>, Error> {
    let read = |json: String| serde_json::from_str::<Ending>(&json).map(Ending::into_result);
    origin.conversation.with_journal(|journal| {
        // A deploy may have changed whether the tool is read-only.
        for is_write in [true, false] {
            if let Some(json) = journal.get(&call_key(call, tool, is_write))? {
                return Ok(Some(read(json)?.map_err(|error| error.with_effects(Effects::Whole))));
            }
        }
        let Some(json) = journal.get(&failure_key(call, journal.failures(call)))? else {
            return Ok(None);
        };
        journal.count_failure(call);
        Ok(Some(read(json)?))
    })
}

/// A call that succeeded never runs again. One that failed runs again only if a hook retries its caller.
pub(super) async fn record(
    origin: &Origin,
    call: &str,
    tool: &Item,
    result: &Result<Output, Error>,
    has_used_value: bool,
) -> Result<(), Error> {
    let key = match result {
        Err(error) if !matches!(error.effects(), Some(Effects::Whole)) => origin.conversation.with_journal(|journal| {
            let key = failure_key(call, journal.failures(call));
            journal.count_failure(call);
            key
        }),
        _ => call_key(call, tool.name(), !tool.read_only),
    };
    if has_used_value && !tool.read_only {
        return context::record_provisional(origin, &key).await;
    }
    let json = to_raw_value(&Ending::of(result)?)?;
    context::record_if_room(origin, &key, json).await
}

impl Ending {
    fn of(result: &Result<Output, Error>) -> Result<Self, Error> {
        Ok(match result {
            Ok(Output::Tool(result)) => Self::Result(result.clone().into()),
            Ok(_) => return Err("a tool returned the reply of a resource or a prompt".into()),
            Err(error) => match error.inner() {
                CallError::Internal | CallError::Panic(_) => Self::Internal(error.to_string()),
                CallError::NotFound | CallError::Unknown => Self::NotFound,
                CallError::Denied(reason) => Self::Denied(reason.clone()),
                CallError::Blocked(reason) => Self::Blocked(reason.clone()),
                CallError::TimedOut { after, .. } => Self::TimedOut(*after),
                other => Self::Failed(other.public_message()),
            },
        })
    }

    fn into_result(self) -> Result<Output, Error> {
        Err(match self {
            Self::Result(result) => return Ok(Output::Tool(result.into())),
            Self::Failed(message) => Error::tool(message),
            Self::NotFound => Error::not_found(),
            Self::Denied(reason) => Error::denied(reason),
            Self::Blocked(reason) => CallError::Blocked(reason).into(),
            Self::TimedOut(after) => Error::from(CallError::TimedOut {
                after,
                still_running: false,
            })
            .with_effects(Effects::Unknown),
            Self::Internal(cause) => cause.into(),
        })
    }
}
