//! Hands each setting to the builder method that it stands for.

use mcp_core::internal::Overrides;
use mcp_core::{BuildError, Builder, Json, Resource, Server, Tasks};

use super::definition::Config;
use super::fluent::Fluent;
use super::values::Timeout;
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
            .with(settings.session_idle_timeout.map(Timeout::get), Sessions::idle_timeout);
        let service = McpService::new(self.build(builder, true)?)
            .expect_authenticator()
            .when(settings.allow_unauthenticated, McpService::allow_unauthenticated)
            .with(&settings.oauth_keep_subjects_of, McpService::keep_subjects_of)
            .with(self.api_keys(), McpService::authenticator)
            .with(settings.require_sign_in, McpService::require_sign_in)
            .when(settings.challenge_in_results, McpService::challenge_in_results)
            .with(
                settings.auth_recheck_interval.map(Timeout::get),
                McpService::auth_recheck_interval,
            )
            .with(self.rate_limit(), McpService::rate_limit)
            .allow_origins(settings.allowed_origins.iter().flatten().map(|origin| &origin.0))
            .with(&settings.outbound_allow, |service, origins| {
                service.allow_outbound(origins.iter().map(|origin| &origin.0))
            })
            .with(&settings.allowed_hosts, |service, hosts| {
                service.allow_hosts(hosts.0.iter().map(|host| &host.0))
            })
            .when(settings.loopback_only, McpService::loopback_only)
            .when(settings.sessions, |service| service.sessions(sessions))
            .with(settings.max_body_size.map(|size| size.0), McpService::max_body_size)
            .with(settings.upload_timeout.map(Timeout::get), McpService::upload_timeout)
            .with(settings.keep_alive.map(Timeout::get), McpService::keep_alive);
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
            .with(self.settings.max_line_size.map(|size| size.0), Stdio::max_line_size)
            .with(self.settings.drain_timeout.map(|period| period.0), Stdio::drain_timeout))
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
                settings.tool_allow.as_ref().map_or(&[], |tools| &tools.0),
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
            .with(settings.state_key.as_ref().map(|keys| &keys.0), Builder::state_keys)
            .with(&settings.backend_url, |builder, url| url.apply(builder))
            .with(&settings.title, Builder::title)
            .with(&settings.instructions, Builder::instructions)
            .with(&settings.public_instructions, Builder::public_instructions)
            .when(settings.client_logs, Builder::client_logs)
            .with(
                settings.cache_lists_for.map(|period| period.0),
                Builder::cache_lists_for,
            )
            .when(settings.keep_derived_schemas, Builder::keep_derived_schemas)
            .when(settings.catalog_resource, |builder| {
                builder.resource(catalog, tool_catalog)
            })
            .when(settings.config_resource, |builder| {
                builder.resource(config, |_| async { Ok(Json(shown)) })
            })
            .with(settings.call_timeout.map(Timeout::get), Builder::timeout)
            .with(settings.answer_timeout.map(Timeout::get), Builder::answer_timeout)
            .with(settings.max_rounds, Builder::max_rounds)
            .with(settings.page_size, Builder::page_size)
            .with(settings.max_result_size.map(|size| size.0), Builder::max_result_size)
            .with(settings.max_calls_in_flight, Builder::max_calls_in_flight)
            .with(settings.max_calls_per_caller, Builder::max_calls_per_caller)
            .with(
                settings.max_bytes_in_flight.map(|size| size.0),
                Builder::max_bytes_in_flight,
            )
            .with(settings.max_listeners, Builder::max_listeners)
            .with(settings.max_cached_items, Builder::max_cached_items)
            .build()
            .inspect(|server| self.attach(server))
    }

    /// Gives the server what its workers need, whichever transport it gets.
    #[cfg_attr(not(any(feature = "events", feature = "sign-in")), expect(unused_variables))]
    fn attach(&self, server: &Server) {
        #[cfg(feature = "events")]
        crate::outbound::webhooks::attach(
            server,
            self.settings.outbound_allow.iter().flatten().map(|origin| &origin.0),
        );
        #[cfg(feature = "sign-in")]
        self.sign_in.iter().for_each(|sign_in| sign_in.attach(server));
    }

    fn tasks(&self, tasks: Tasks) -> Tasks {
        let settings = &self.settings;
        tasks
            .with(settings.task_workers.map(|workers| workers.0), Tasks::workers)
            .with(settings.max_tasks_per_caller, Tasks::max_per_caller)
            .with(settings.max_task_attempts, Tasks::max_attempts)
            .with(settings.max_task_size.map(|size| size.0), Tasks::max_size)
            .with(
                settings.max_stored_task_bytes.map(|size| size.0 as u64),
                Tasks::max_stored_bytes,
            )
            .with(settings.task_lifetime.map(Timeout::get), Tasks::lifetime)
            .with(
                settings.task_shutdown_timeout.map(|period| period.0),
                Tasks::shutdown_timeout,
            )
            .when(settings.task_fallback_tools, Tasks::fallback_tools)
    }
}
