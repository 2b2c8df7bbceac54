use axum::http::Method;
use serde_json::json;
use tests::{modern, tool_call};

use super::{call, failure, result, run, start};

#[tokio::test]
async fn a_mistake_stops_start_up_and_is_named() {
    for (env, named) in [
        (&[("MCP_API_KEY", "secret")][..], "MCP_API_KEY`"),
        (&[("MCP_TOOL_DENY", "cancel_ordre")], "cancel_ordre"),
        (&[("MCP_GUARDS", "injektion")], "injektion"),
        (&[("MCP_RATE_LIMIT", "60")], "MCP_RATE_LIMIT"),
        (&[("ORDERS_READKEY", "secret")], "ORDERS_READKEY"),
        (&[("ORDER_WRITE_KEY", "secret")], "ORDER_WRITE_KEY"),
        (&[("ORDERS_WRITE_KEY", "")], "ORDERS_WRITE_KEY"),
        (&[("ORDERS_READ_KEY", "\"secret\"")], "ORDERS_READ_KEY"),
        (
            &[("ORDERS_READ_KEY", "secret"), ("ORDERS_WRITE_KEY", "secret")],
            "must differ",
        ),
        (&[("REDIS_URL", "ftp://:secret@127.0.0.1")], "REDIS_URL"),
    ] {
        for transport in ["127.0.0.1:0", "--stdio"] {
            let output = run(&[transport], env, &[]).await;
            let message = String::from_utf8(output.stderr).unwrap();
            assert_eq!(
                (output.status.code(), &output.stdout[..]),
                (Some(1), &[][..]),
                "{env:?}"
            );
            assert!(message.contains(named) && !message.contains("secret"), "{message}");
        }
    }
}

#[tokio::test]
async fn the_environment_switches_tools_off_and_guards_on() {
    let env = [
        ("MCP_TOOL_DENY", "cancel_order"),
        ("MCP_GUARDS", "invisible"),
        ("ORDERS_PORT", "not ours"),
    ];
    let orders = start(&env).await;
    let denied = orders
        .client
        .post(&tool_call("cancel_order", json!({ "id": 1 })))
        .await
        .json()
        .await;
    assert_eq!(denied["error"]["code"], -32602);
    let blocked = failure(&orders.client, "search_orders", json!({ "query": "caf\u{202e}é" })).await;
    assert!(blocked.starts_with("Blocked: "), "{blocked}");
}

#[tokio::test]
async fn a_tool_call_counts_once_against_the_rate_limit() {
    let orders = start(&[("MCP_RATE_LIMIT", "2/1h")]).await;
    for status in [200, 200, 429] {
        assert_eq!(
            orders
                .client
                .post(&tool_call("order_get", json!({ "id": 1 })))
                .await
                .status,
            status
        );
    }
}

/// `tests/fleet/run` has the real Redis. Here it is enough that the limit depends on one.
#[tokio::test]
async fn with_a_redis_that_does_not_answer_only_the_rate_limit_refuses() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", silent.local_addr().unwrap());
    let (limited, unlimited) = (
        [("REDIS_URL", &*url), ("MCP_RATE_LIMIT", "9/1h")],
        [("REDIS_URL", &*url)],
    );
    let (limited, unlimited) = tokio::join!(start(&limited), start(&unlimited));
    assert_eq!(limited.client.post(&tool_call("status", json!({}))).await.status, 503);
    assert_eq!(
        call(&unlimited.client, "cancel_order", json!({ "id": 1 })).await["status"],
        "cancelled"
    );
}

#[tokio::test]
async fn with_oauth_alone_the_metadata_is_served_and_rest_is_closed() {
    let issuer = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let issuer = format!("http://{}", issuer.local_addr().unwrap());
    let orders = start(&[
        ("MCP_OAUTH_ISSUER", &issuer),
        ("MCP_OAUTH_RESOURCE", "https://shop.example/mcp"),
    ])
    .await;
    let metadata = orders
        .client
        .at("/.well-known/oauth-protected-resource/mcp")
        .send(Method::GET, "")
        .await;
    assert_eq!(metadata.json().await["authorization_servers"], json!([issuer]));
    assert_eq!(
        orders.client.at("/api/orders/1").send(Method::GET, "").await.status,
        401
    );
}

#[tokio::test]
async fn the_catalog_and_the_configuration_are_opt_in() {
    let read = |uri| modern("resources/read", json!({ "uri": uri }));
    let plain = start(&[]).await;
    for uri in ["mcp://tools", "mcp://config"] {
        assert_eq!(
            plain.client.post(&read(uri)).await.json().await["error"]["code"],
            -32602
        );
    }

    let resources = [("MCP_CATALOG_RESOURCE", "true"), ("MCP_CONFIG_RESOURCE", "true")];
    let orders = start(
        &[
            resources,
            [("ORDERS_READ_KEY", "secret-read"), ("MCP_API_KEYS", "secret")],
        ]
        .concat(),
    )
    .await;
    let reader = orders.client.with("x-api-key", "secret-read");
    let tools = result(&reader, &read("mcp://tools")).await.to_string();
    assert!(
        tools.contains("order_get") && !tools.contains("cancel_order"),
        "{tools}"
    );
    let config = result(&reader, &read("mcp://config")).await.to_string();
    assert!(config.contains("[redacted]") && !config.contains("secret"), "{config}");
}

#[tokio::test]
async fn metrics_count_calls_by_tool_and_outcome() {
    let orders = start(&[]).await;
    for id in [1, 2, 99] {
        result(&orders.client, &tool_call("order_get", json!({ "id": id }))).await;
    }
    orders.client.post(&tool_call("invented", json!({}))).await.text().await;
    let metrics = orders.client.at("/metrics").send(Method::GET, "").await.text().await;
    for line in [
        r#"mcp_tool_calls{tool="order_get",outcome="ok"} 2"#,
        r#"mcp_tool_calls{tool="order_get",outcome="failed"} 1"#,
        r#"mcp_tool_duration_count{tool="order_get"} 3"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
    assert!(!metrics.contains("invented"));
}
