//! Holds arguments to the schema, the guards and the `before` hooks.

use std::sync::{Arc, Mutex};

use super::relayed;
use super::target::Target;
use crate::handler::context::CallInfo;
use crate::handler::error::{CallError, Error};
use crate::handler::guard;
use crate::handler::origin::Origin;
use crate::items::registry::{Entry, Start};
use crate::protocol::RpcError;
use crate::support::json::SharedJson;
use crate::support::util::{BoxFuture, out_of_line};

/// A target that its caller may use.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) origin: &'a Arc<Origin>,
    pub(super) target: &'a Target,
    pub(super) entry: &'a Arc<Entry>,
}

/// Arguments that have passed validation and the guards. The handler, every hook and the audit read this one text.
pub(super) struct Admitted {
    pub(super) arguments: SharedJson,
    /// The handler with the arguments decoded, until its first run takes it.
    pub(super) start: Mutex<Option<Start>>,
}

impl<'a> Run<'a> {
    /// Validates the arguments, repairing near misses, and shows them to the guards.
    pub(super) async fn admit(self, sent: SharedJson) -> Result<Admitted, Error> {
        expect_object(&sent)?;
        let (start, arguments) = if self.entry.input.as_ref().is_some_and(|input| input.is_slow(&sent)) {
            let entry = self.entry.clone();
            self.on_blocking_thread(move || validate(&entry, sent)).await?
        } else {
            validate(self.entry, sent)?
        };
        guard::scan_arguments(&self.entry.policy.guards, &arguments)?;
        Ok(Admitted {
            arguments,
            start: Mutex::new(Some(start)),
        })
    }

    /// Asks each interceptor whether the call may go on.
    pub(super) async fn before(self, admitted: &Admitted) -> Result<(), Error> {
        let call = self.view(admitted);
        for interceptor in &self.entry.policy.interceptors {
            interceptor.before(&call).await?;
        }
        Ok(())
    }

    pub(super) fn on_blocking_thread<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> BoxFuture<'a, T> {
        let threads = &self.target.inventory.rules.threads;
        out_of_line(threads.run(self.origin.owner(), work))
    }

    pub(super) fn view(self, admitted: &Admitted) -> CallInfo {
        self.target
            .view(Arc::clone(self.origin), Some(admitted.arguments.clone()))
    }
}

/// The handler with its arguments decoded, and those arguments as policy is to see them.
fn validate(entry: &Entry, sent: SharedJson) -> Result<(Start, SharedJson), Error> {
    let handler = &entry.handler;
    let (start, repaired) = match &entry.input {
        Some(input) => input
            .admit(&sent, handler.untyped, &handler.decode)
            .map_err(CallError::InvalidArguments)?,
        None => ((handler.decode)(&sent).map_err(|_| CallError::NotFound)?, None),
    };
    let arguments = repaired.map_or(sent, SharedJson::from);
    let clearing = relayed::clearing(entry);
    let cleared = clearing.and_then(|clearing| relayed::with_cleared_fields(clearing, &arguments));
    Ok((start, cleared.map_or(arguments, SharedJson::from)))
}

/// An object sent as a string is a near miss. Anything else is not arguments at all.
fn expect_object(json: &str) -> Result<(), RpcError> {
    let is_quoted_object = || serde_json::from_str::<String>(json).is_ok_and(|text| text.trim().starts_with('{'));
    if json.starts_with('{') || is_quoted_object() {
        Ok(())
    } else {
        Err(RpcError::invalid_params("`params.arguments` must be an object"))
    }
}
