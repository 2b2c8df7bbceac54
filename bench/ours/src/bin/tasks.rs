//! The same server with durable work, kept in memory or in the Redis or Postgres whose URL is the argument.
//!
//! Its tasks do nothing, in no steps or in ten. With a second argument, which is an origin that its webhooks may go to, it
//! has an event, and takes each request for the tenant that its header `x-tenant` names.

use std::sync::{Arc, OnceLock};

use bench_common::BoxError;
use hyper::http::request::Parts;
use mcp_tower::auth::{Authenticator, Decision};
use mcp_tower::events::{Audience, Event};
use mcp_tower::tasks::TaskFilter;
use mcp_tower::{Caller, Config, NoArgs, Server, Tool};
use serde_json::{Value, json};

struct TenantHeader;

impl Authenticator for TenantHeader {
    async fn authenticate(&self, request: &Parts) -> Decision {
        let tenant = request.headers.get("x-tenant").and_then(|tenant| tenant.to_str().ok());
        tenant.map_or(Decision::Absent, |tenant| {
            Decision::Admit(Caller::new("bench").with_tenant(tenant))
        })
    }
}

fn main() -> Result<(), BoxError> {
    let settings = ["MCP_BACKEND_URL", "MCP_OUTBOUND_ALLOW"]
        .into_iter()
        .zip(std::env::args().skip(1));
    let (has_events, built) = (std::env::args().len() > 2, Arc::new(OnceLock::<Server>::new()));
    let mut server = bench_ours::builder()
        .state_keys(["a key that is only for the benchmark"])
        .state(built.clone())
        .tool(Tool::new("nothing", "Do nothing.").task(), async |_: NoArgs, _| {
            Ok("done")
        })
        .tool(
            Tool::new("steps", "Do nothing ten times.").task(),
            async |_: NoArgs, cx| {
                for step in 0..10 {
                    cx.step(step.to_string(), async || Ok(step)).await?;
                }
                Ok("done")
            },
        )
        .tool(Tool::new("page", "Count a page of tasks."), async |_: NoArgs, cx| {
            let server = cx.state().get().ok_or("the server is not built")?;
            Ok(server
                .list_tasks(TaskFilter::new().page_size(50))
                .await?
                .tasks
                .len()
                .to_string())
        });
    if has_events {
        server = server
            .event(Event::new("ping", "A ping."), |_: &Value, _: &Value, _| true)
            .tool(Tool::new("emit", "Emit a ping."), async |_: NoArgs, cx| {
                cx.emit(
                    "ping",
                    Audience::tenant(cx.caller().tenant().ok_or("no tenant")?),
                    json!({}),
                )
                .await?;
                Ok("done")
            });
    }
    let mut service = Config::from_vars(settings)?.service(server)?.allow_unauthenticated();
    if has_events {
        service = service.authenticator(TenantHeader);
    }
    built.get_or_init(|| service.server().clone());
    bench_common::run(bench_ours::listen(service))
}
