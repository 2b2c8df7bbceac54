//! When a loader runs, and what happens when it or its source fails.

use mcp_tower::{Caller, Catalog, Error, Group, McpService, Server};
use serde_json::json;
use tokio::task::JoinSet;

use super::{Desk, client, saying, tool, tools};
use crate::fixtures::access::skip;
use crate::fixtures::handlers::{Probe, builder};

#[tokio::test]
async fn a_catalog_loads_once_for_each_tenant_and_version() {
    let desk = Desk::default();
    let server = desk.builder().build().unwrap();
    for tenant in ["acme", "bolt", "acme", "bolt"] {
        assert!(tools(&client(&server, tenant)).await.is_empty());
    }
    assert_eq!(desk.loads.take(), ["acme", "bolt"]);

    desk.toggle("acme", "greet");
    assert_eq!(tools(&client(&server, "acme")).await, ["greet"]);
    assert!(tools(&client(&server, "bolt")).await.is_empty());
    assert_eq!(desk.loads.take(), ["acme"]);
}

#[tokio::test]
async fn a_full_cache_drops_what_is_not_in_use_and_refuses_what_could_never_fit() {
    let desk = Desk::default();
    let server = desk.builder().max_cached_items(10).build().unwrap();
    for tenant in (0..50).map(|tenant| tenant.to_string()) {
        desk.toggle(&tenant, "greet");
        assert_eq!(tools(&client(&server, &tenant)).await, ["greet"]);
        tools(&client(&server, "busy")).await;
    }
    assert!(desk.loads.take().iter().filter(|tenant| *tenant == "busy").count() <= 2);
    for tenant in (0..50).rev() {
        tools(&client(&server, &tenant.to_string())).await;
    }
    // Each weighs 2, so no more than 5 were kept.
    assert!((45..50).contains(&desk.loads.take().len()));

    (0..10).for_each(|tool| desk.toggle("huge", &format!("tool{tool}")));
    for _ in 0..2 {
        let listed = client(&server, "huge").request("tools/list", json!({})).await;
        assert_eq!(listed.unwrap_err().code(), Some(503));
    }
    assert_eq!(desk.loads.take(), ["huge"]);
}

/// Its loader waits until the probe is released, and then fails for the tenant `broken`.
fn slow_server() -> (Probe, Server) {
    let (probe, server) = Probe::builder();
    let server = server.catalogs(async |cx| {
        cx.state().note("asked");
        Ok(Some(Catalog::new("tools", 0, async move || {
            cx.state().hold().await;
            match cx.caller().tenant() {
                Some("broken") => Err("no such table".into()),
                _ => Ok(saying(tool("greet"), "")),
            }
        })))
    });
    (probe, server.build().unwrap())
}

async fn list_at_once(probe: &Probe, server: &Server, tenant: &str, count: usize) -> JoinSet<Option<i64>> {
    let asked = probe.count("asked") + count;
    let lists = (0..count).map(|_| {
        let client = client(server, tenant);
        async move { client.request("tools/list", json!({})).await.err()?.code() }
    });
    let lists = lists.collect();
    while probe.count("asked") < asked {
        tokio::task::yield_now().await;
    }
    lists
}

#[tokio::test]
async fn requests_share_one_load_whether_it_succeeds_or_fails() {
    for (tenant, code) in [("acme", None), ("broken", Some(503))] {
        let (probe, server) = slow_server();
        let lists = list_at_once(&probe, &server, tenant, 20).await;
        probe.release();
        assert_eq!(lists.join_all().await, [code; 20]);
        assert_eq!(probe.count("held"), 1);
    }
}

#[tokio::test]
async fn requests_that_wait_for_one_tenants_loader_give_way_to_another_tenant() {
    let (probe, server) = slow_server();
    // Each takes its whole share, and the second one more.
    let mut waiting = list_at_once(&probe, &server, "acme", 576).await;
    let other = list_at_once(&probe, &server, "bolt", 253).await;
    assert_eq!(waiting.join_next().await.unwrap().unwrap(), Some(503));
    waiting.shutdown().await;
    probe.release();
    assert_eq!(other.join_all().await, [None; 253]);
}

#[tokio::test]
async fn when_the_loading_request_goes_away_another_takes_over() {
    let (probe, server) = slow_server();
    let mut first = list_at_once(&probe, &server, "acme", 1).await;
    let others = list_at_once(&probe, &server, "acme", 5).await;
    first.shutdown().await;
    probe.release();
    assert_eq!(others.join_all().await, [None; 5]);
    assert_eq!(probe.count("held"), 2);
}

#[tokio::test]
async fn a_source_that_fails_panics_or_hangs_gives_503_and_never_a_shorter_list() {
    let (probe, server) = Probe::builder();
    let server =
        server
            .merge(saying(tool("fixed"), ""))
            .catalogs(async |cx| match cx.headers()["x-fault"].to_str()? {
                "error" => Err(Error::tool("a secret")),
                "panic" => panic!("a secret"),
                "loader" => Ok(Some(Catalog::new("", 0, async || Err::<Group, _>("a secret".into())))),
                _ => {
                    cx.state().hold().await;
                    Ok(None)
                }
            });
    let client = tests::serve(McpService::new(server.build().unwrap())).await;
    let list = tests::modern("tools/list", json!({}));
    for fault in ["error", "panic", "loader"] {
        let reply = client.with("x-fault", fault).post(&list).await;
        assert_eq!(reply.status, 503);
        assert!(!reply.text().await.contains("secret"));
    }
    // A handshake does not need the source.
    let discover = tests::modern("server/discover", json!({}));
    assert_eq!(client.with("x-fault", "error").post(&discover).await.status, 200);

    let hanging = client.with("x-fault", "hang");
    let (reply, ()) = tokio::join!(hanging.post(&list), async {
        probe.sees("held").await;
        skip(10).await;
    });
    assert_eq!(reply.status, 503);
}

#[tokio::test]
async fn a_source_can_refuse_its_caller() {
    let server = builder().catalogs(async |_| Err(Error::denied("unpaid")));
    let client = client(&server.build().unwrap(), "acme");
    for (method, params) in [("tools/list", json!({})), ("prompts/get", json!({ "name": "any" }))] {
        let error = client.request(method, params).await.unwrap_err();
        assert_eq!((error.message(), error.cause()), ("not permitted", Some("unpaid")));
    }
}

#[tokio::test]
async fn a_loader_that_fails_is_tried_less_and_less_often_until_its_version_changes() {
    let desk = Desk::default();
    let server = builder().state(desk.clone()).catalogs(async |cx| {
        Ok(Some(Catalog::new("tools", cx.state().rows("").0, async move || {
            cx.state().loads.add("load");
            Err::<Group, _>("no such table".into())
        })))
    });
    let client = tests::serve(McpService::new(server.build().unwrap())).await;
    let loads_of_three_requests = async || {
        for _ in 0..3 {
            assert_eq!(client.post(&tests::modern("tools/list", json!({}))).await.status, 503);
        }
        desk.loads.take().len()
    };
    for (seconds, loads) in [(0, 1), (1, 1), (2, 1), (4, 1), (8, 1), (8, 0), (8, 1), (15, 0), (15, 1)] {
        skip(seconds).await;
        assert_eq!(loads_of_three_requests().await, loads, "after {seconds} s");
    }
    desk.toggle("", "greet");
    assert_eq!(loads_of_three_requests().await, 1);
}

#[tokio::test]
async fn a_loaders_denial_is_not_held_against_the_next_caller() {
    let server = builder().catalogs(async |cx| {
        Ok(Some(Catalog::new("tools", 0, async move || {
            match cx.caller().subject() {
                Some("ada") => Ok(saying(tool("greet"), "")),
                _ => Err(Error::denied("unpaid")),
            }
        })))
    });
    let server = server.build().unwrap();
    let eve = client(&server, "acme").caller(Caller::new("eve").with_tenant("acme"));
    let refusal = eve.request("tools/list", json!({})).await.unwrap_err();
    assert_eq!(refusal.message(), "not permitted");
    assert_eq!(tools(&client(&server, "acme")).await, ["greet"]);
}
