//! What a server was told, and what its requests share.

use std::any::Any;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use quick_cache::sync::Cache;
use serde_json::{Map, Value};

use super::lifecycle::Lifecycle;
use super::readiness::Readiness;
use super::sessions::SharedSessions;
use crate::backend::changes::Notifier;
use crate::backend::{RecordStore, SharedBackend};
use crate::extensions::{Extension, Host};
use crate::handler::context::CallInfo;
use crate::handler::questions::KeyRing;
use crate::items::catalogs::Catalogs;
use crate::support::limits::{Budget, Permits};
use crate::support::unwind::Panic;

/// All that a built server is.
pub(crate) struct Core {
    pub(super) settings: ServerSettings,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(super) extensions: Vec<Arc<dyn Extension>>,
    /// The name and version, as the member of `_meta` that every modern result carries.
    pub(super) server_info: String,
    pub(super) warnings: Vec<String>,
    pub(super) logged_warnings: Once,
    pub(super) lifecycle: Lifecycle,
    pub(super) readiness: Readiness,
    pub(super) records: RecordStore,
    /// Set if the server has a backend.
    pub(super) sessions: Option<Arc<SharedSessions>>,
    /// Without a backend, the digests of the request states that have let something happen.
    pub(super) used_states: OnceLock<Cache<[u8; 32], ()>>,
}

impl Core {
    /// `build()` does not log the warnings, since the log may be standard output, which is the protocol's until the stdio
    /// transport has diverted it.
    pub(super) fn start(&self, host: Host) {
        self.logged_warnings.call_once(|| {
            let log = |warning| tracing::warn!(target: "mcp_tower::build", "{warning}");
            Panic::catch_and_log("the subscriber", || self.warnings.iter().for_each(log));
        });
        if host == Host::LongRunning {
            self.lifecycle.start(|stopping| {
                let work =
                    |extension: &Arc<dyn Extension>| extension.clone().work(&self.catalogs, stopping.subscribe());
                self.extensions.iter().filter_map(work).collect()
            });
        }
    }
}

type TraceHook = Box<dyn Fn(&CallInfo) -> Box<dyn Any> + Send + Sync>;

pub(crate) struct ServerSettings {
    /// The protocol's `Implementation`: name, version, title and so on.
    pub(crate) identity: Map<String, Value>,
    pub(crate) instructions: Option<String>,
    pub(crate) public_instructions: Option<String>,
    /// The settings of each extension that clients are told of.
    pub(crate) extensions: Map<String, Value>,
    pub(crate) client_logs: bool,
    pub(crate) expects_authenticator: bool,
    pub(crate) page_size: usize,
    pub(crate) list_ttl: Duration,
    pub(crate) max_result_size: usize,
    pub(crate) max_cached_items: usize,
    pub(crate) max_rounds: u32,
    pub(crate) answer_timeout: Duration,
    pub(crate) keys: Arc<KeyRing>,
    pub(crate) calls: Permits,
    pub(crate) listeners: Permits,
    pub(crate) budget: Budget,
    pub(crate) backend: Option<SharedBackend>,
    pub(crate) notifier: Option<Notifier>,
    pub(crate) trace_hook: Option<TraceHook>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            identity: Map::new(),
            instructions: None,
            public_instructions: None,
            extensions: Map::new(),
            client_logs: false,
            expects_authenticator: false,
            page_size: 1000,
            list_ttl: Duration::ZERO,
            max_result_size: 16 << 20,
            max_cached_items: 20_000,
            max_rounds: 10,
            answer_timeout: Duration::from_secs(600),
            keys: Arc::default(),
            calls: Permits::new(1024),
            listeners: Permits::new(1024),
            budget: Budget::new(256 << 20),
            backend: None,
            notifier: None,
            trace_hook: None,
        }
    }
}

impl ServerSettings {
    pub(crate) fn name(&self) -> &str {
        self.identity["name"].as_str().unwrap_or_default()
    }
}
