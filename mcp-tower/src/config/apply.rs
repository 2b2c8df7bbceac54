//! Hands each setting to the builder method that it stands for.

use mcp_core::internal::Overrides;
use mcp_core::{BuildError, Builder, Json, Resource, Server, Tasks};

use super::definition::Config;
use super::fluent::Fluent;
use crate::McpService;
use crate::Sessions;
use crate::tool_catalog;

impl Config {
    /// Builds the server and its HTTP service with every setting applied. A misspelt tool is one of the mistakes.
    ///
    /// Unless a setting or later code gives it an authenticator, the service answers only peers that are
    /// [known](McpService::peer_address) to be on loopback. [`McpService::allow_unauthenticated`] lifts that.
    ///
    /// A value, a backend or a ring of state keys replaces the builder's. Guards and denied tools add to the builder's, and an
    /// allow list only narrows it. `false` does not undo what the code switched on.
    #[track_caller]
    pub fn service<S: Send + Sync + 'static>(&self, builder: Builder<S>) -> Result<McpService, BuildError> {
        let settings = &self.settings;
        if settings.api_keys.as_ref().is_some_and(Vec::is_empty) {
            tracing::warn!("the list of API keys is set but empty, so it admits nobody");
        }
        let sessions = Sessions::new()
            .with(settings.max_sessions, Sessions::max)
            .with_period(settings.session_idle_timeout, Sessions::idle_timeout);
        let service = McpService::new(self.build(builder, true)?)
            .expect_authenticator()
            .when(settings.allow_unauthenticated, McpService::allow_unauthenticated)
            .with(&settings.oauth_keep_subjects_of, McpService::keep_subjects_of)
            .with(self.api_keys(), McpService::authenticator)
            .with(settings.require_sign_in, McpService::require_sign_in)
            .when(settings.challenge_in_results, McpService::challenge_in_results)
            .with_period(settings.auth_recheck_interval, McpService::auth_recheck_interval)
            .with(self.rate_limit(), McpService::rate_limit)
            .allow_origins(settings.allowed_origins.iter().flatten())
            .with(&settings.outbound_allow, McpService::allow_outbound)
            .with(&settings.allowed_hosts, McpService::allow_hosts)
            .when(settings.loopback_only, McpService::loopback_only)
            .when(settings.sessions, |service| service.sessions(sessions))
            .with(settings.max_body_size, McpService::max_body_size)
            .with_period(settings.upload_timeout, McpService::upload_timeout)
            .with_period(settings.keep_alive, McpService::keep_alive);
        #[cfg(feature = "oauth")]
        let service = service.with(self.oauth.iter().cloned(), McpService::authenticator);
        #[cfg(feature = "sign-in")]
        let service = service.with(self.sign_in(), McpService::authenticator);
        Ok(service)
    }

    /// Like [`service`](Self::service), for stdio. The caller there is whoever started the process, so keys, OAuth,
    /// the rate limit and the other settings of HTTP do not apply.
    #[cfg(feature = "stdio")]
    #[track_caller]
    pub fn stdio<S: Send + Sync + 'static>(&self, builder: Builder<S>) -> Result<crate::stdio::Stdio, BuildError> {
        use crate::stdio::Stdio;

        Ok(Stdio::new(self.build(builder, true)?)
            .with(self.settings.max_line_size, Stdio::max_line_size)
            .with_period(self.settings.drain_timeout, Stdio::drain_timeout))
    }

    /// Like [`service`](Self::service), with no transport, as for a process that only [runs tasks](crate::tasks::work).
    #[track_caller]
    pub fn server<S: Send + Sync + 'static>(&self, builder: Builder<S>) -> Result<Server, BuildError> {
        self.build(builder, false)
    }

    #[track_caller]
    fn build<S: Send + Sync + 'static>(&self, builder: Builder<S>, has_transport: bool) -> Result<Server, BuildError> {
        let settings = &self.settings;
        let catalog = Resource::new("mcp://tools", "tools").description("The tools that you can see.");
        let config = Resource::new("mcp://config", "config").description("The server's settings, without secrets.");
        let shown = serde_json::to_value(self).unwrap_or_default();
        let overrides = Overrides {
            allow: (
                "`MCP_TOOL_ALLOW` or the setting `tool_allow`",
                settings.tool_allow.as_deref().unwrap_or_default(),
            ),
            deny: (
                "`MCP_TOOL_DENY` or the setting `tool_deny`",
                settings.tool_deny.as_deref().unwrap_or_default(),
            ),
            tasks: &|tasks| self.tasks(tasks),
            expects_authenticator: !has_transport,
        };
        overrides
            .apply(builder)
            .with(settings.guards.iter().flatten().copied(), Builder::guard)
            .with(settings.output_guards.iter().flatten().copied(), Builder::output_guard)
            .with(&settings.state_key, Builder::state_keys)
            .with(&settings.backend_url, |builder, url| url.apply(builder))
            .with(&settings.title, Builder::title)
            .with(&settings.instructions, Builder::instructions)
            .with(&settings.public_instructions, Builder::public_instructions)
            .when(settings.client_logs, Builder::client_logs)
            .with_period(settings.cache_lists_for, Builder::cache_lists_for)
            .when(settings.keep_derived_schemas, Builder::keep_derived_schemas)
            .when(settings.catalog_resource, |builder| {
                builder.resource(catalog, tool_catalog)
            })
            .when(settings.config_resource, |builder| {
                builder.resource(config, |_| async { Ok(Json(shown)) })
            })
            .with_period(settings.call_timeout, Builder::timeout)
            .with_period(settings.answer_timeout, Builder::answer_timeout)
            .with(settings.max_rounds, Builder::max_rounds)
            .with(settings.page_size, Builder::page_size)
            .with(settings.max_result_size, Builder::max_result_size)
            .with(settings.max_calls_in_flight, Builder::max_calls_in_flight)
            .with(settings.max_calls_per_caller, Builder::max_calls_per_caller)
            .with(settings.max_bytes_in_flight, Builder::max_bytes_in_flight)
            .with(settings.max_listeners, Builder::max_listeners)
            .with(settings.max_cached_items, Builder::max_cached_items)
            .build()
            .inspect(|server| self.attach(server))
    }

    /// Gives the server what its workers need, whichever transport it gets.
    #[cfg_attr(not(any(feature = "events", feature = "sign-in")), expect(unused_variables))]
    fn attach(&self, server: &Server) {
        #[cfg(feature = "events")]
        crate::outbound::webhooks::attach(server, self.settings.outbound_allow.iter().flatten());
        #[cfg(feature = "sign-in")]
        self.sign_in.iter().for_each(|sign_in| sign_in.attach(server));
    }

    fn tasks(&self, tasks: Tasks) -> Tasks {
        let settings = &self.settings;
        tasks
            .with(settings.task_workers, Tasks::workers)
            .with(settings.max_tasks_per_caller, Tasks::max_per_caller)
            .with(settings.max_task_attempts, Tasks::max_attempts)
            .with(settings.max_task_size, Tasks::max_size)
            .with(
                settings.max_stored_task_bytes.map(|size| size as u64),
                Tasks::max_stored_bytes,
            )
            .with_period(settings.task_lifetime, Tasks::lifetime)
            .with_period(settings.task_shutdown_timeout, Tasks::shutdown_timeout)
            .when(settings.task_fallback_tools, Tasks::fallback_tools)
    }
}
