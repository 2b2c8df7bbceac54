//! What a server was told, and what its requests share.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Map, Value};

use crate::backend::changes::Notifier;
use crate::extensions::tasks::Engine;
use crate::handler::context::CallInfo;
use crate::handler::questions::KeyRing;
use crate::items::catalogs::Catalogs;
use crate::support::limits::{Budget, Permits};

/// All that a built server is.
pub(crate) struct Core {
    pub(crate) settings: Settings,
    pub(crate) catalogs: Catalogs,
    pub(crate) tasks: Option<Arc<Engine>>,
    /// The name and version, as the member of `_meta` that every modern result carries.
    pub(crate) server_info: String,
    pub(crate) warnings: Vec<String>,
    pub(crate) has_logged_warnings: AtomicBool,
    pub(crate) shutting_down: AtomicBool,
}

impl Core {
    pub(crate) fn is_shutting_down(&self) -> bool {
        self.shutting_down.load(Ordering::Relaxed)
    }
}

type TraceHook = Box<dyn Fn(&CallInfo) -> Box<dyn Any> + Send + Sync>;

pub(crate) struct Settings {
    /// The protocol's `Implementation`: name, version, title and so on.
    pub(crate) identity: Map<String, Value>,
    pub(crate) instructions: Option<String>,
    pub(crate) public_instructions: Option<String>,
    pub(crate) extensions: Map<String, Value>,
    pub(crate) client_logs: bool,
    pub(crate) has_search: bool,
    pub(crate) expects_authenticator: bool,
    pub(crate) page_size: usize,
    pub(crate) list_ttl: Duration,
    pub(crate) max_result_size: usize,
    pub(crate) max_rounds: u32,
    pub(crate) answer_timeout: Duration,
    pub(crate) keys: Arc<KeyRing>,
    pub(crate) calls: Permits,
    pub(crate) listeners: Permits,
    pub(crate) budget: Budget,
    pub(crate) notifier: Option<Notifier>,
    pub(crate) trace_hook: Option<TraceHook>,
}

impl Settings {
    pub(crate) fn new(name: String, version: String) -> Self {
        Self {
            identity: Map::from_iter([("name".into(), name.into()), ("version".into(), version.into())]),
            instructions: None,
            public_instructions: None,
            extensions: Map::new(),
            client_logs: false,
            has_search: false,
            expects_authenticator: false,
            page_size: 1000,
            list_ttl: Duration::ZERO,
            max_result_size: 16 << 20,
            max_rounds: 10,
            answer_timeout: Duration::from_secs(600),
            keys: Arc::default(),
            calls: Permits::new(1024),
            listeners: Permits::new(1024),
            budget: Budget::new(256 << 20),
            notifier: None,
            trace_hook: None,
        }
    }
}
