//! The items that a caller is served from, with the rules that hold for all of them.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::handler::caller::Caller;
use crate::handler::context::CallInfo;
use crate::handler::error::{CallError, Error};
use crate::handler::interceptor::DynInterceptor;
use crate::items::compile::Recipe;
use crate::items::registry::Registry;
use crate::protocol::AdmissionError;
use crate::support::limits::Threads;

type ErrorMapper = Box<dyn Fn(&(dyn std::error::Error + 'static)) -> Option<Error> + Send + Sync>;

/// What holds for every run on a server.
pub(crate) struct Rules {
    pub(crate) timeout: Duration,
    /// The server's own. An entry's policy has these too, before those of its group.
    pub(crate) interceptors: Vec<Arc<dyn DynInterceptor>>,
    pub(crate) error_mappers: Vec<ErrorMapper>,
    pub(crate) maps_error_sources: bool,
    pub(crate) threads: Arc<Threads>,
    /// Set if the server has catalogs.
    pub(crate) recipe: Option<Arc<Recipe>>,
    /// What extensions leave here for the methods that they add to a handler's context.
    #[cfg_attr(not(feature = "events"), expect(dead_code))]
    pub(crate) extras: http::Extensions,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            interceptors: Vec::new(),
            error_mappers: Vec::new(),
            maps_error_sources: false,
            threads: Arc::default(),
            recipe: None,
            extras: http::Extensions::new(),
        }
    }
}

pub(crate) struct Inventory {
    pub(crate) registry: Arc<Registry>,
    pub(crate) rules: Arc<Rules>,
}

impl Inventory {
    /// The items that a call is served from.
    pub(crate) fn of(call: &CallInfo) -> Result<Arc<Self>, Error> {
        let items: Arc<dyn Any + Send + Sync> = call.items.clone();
        items
            .downcast()
            .map_err(|_| "a call's items are not an inventory".into())
    }

    /// Whether another caller could be shown other items.
    pub(crate) fn varies_by_caller(&self, caller: Option<&Caller>) -> bool {
        caller.is_some() || self.has_interceptors() || self.registry.has_source
    }

    pub(crate) fn has_interceptors(&self) -> bool {
        !self.rules.interceptors.is_empty() || self.registry.has_interceptors
    }
}

impl Error {
    /// The error for an item that is absent or out of sight. An anonymous caller is challenged either way, so that
    /// it learns to sign in and learns no names.
    pub(crate) fn unknown_item(caller: Option<&Caller>) -> Self {
        if Caller::is_restricted(caller) {
            CallError::Refused(AdmissionError::Unauthenticated).into()
        } else {
            CallError::Unknown.into()
        }
    }
}
