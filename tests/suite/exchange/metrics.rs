use mcp_tower::{Caller, Config};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::json;
use tests::{legacy, modern, serve, tool_call};

use crate::fixtures::operation::builder;

#[tokio::test]
async fn calls_are_counted_and_timed_under_names_that_the_server_chose() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let server = builder()
        .timeout(std::time::Duration::from_millis(50))
        .deny_tools(["whoami"]);
    let anonymous = serve(
        Config::default()
            .with_api_key("k", Caller::new("ada"))
            .service(server)
            .unwrap(),
    )
    .await;
    let client = anonymous.with("x-api-key", "k");
    for tool in [
        "echo",
        "echo",
        "fail",
        "hang",
        "whoami",
        "invented",
        "\"} 1\nforged{a=\"",
    ] {
        client.post(&legacy("tools/call", json!({ "name": tool }))).await;
    }
    client.post(&modern("tools/list", json!({}))).await;
    client.post(&modern("prompts/get", json!({ "name": "echo" }))).await;
    for tool in ["echo", "invented"] {
        anonymous.post(&tool_call(tool, json!({}))).await;
    }
    client.post(&modern("invented", json!({}))).await;
    for (header, value) in [("x-api-key", "wrong"), ("origin", "https://invented.example")] {
        client.with(header, value).post(&modern("tools/list", json!({}))).await;
    }

    let page = recorder.handle().render();
    let mut calls: Vec<_> = page.lines().filter(|line| line.starts_with("mcp_tool_calls")).collect();
    calls.sort_unstable();
    let expected = [
        r#"mcp_tool_calls{tool="(unknown)",outcome="not_found"} 3"#,
        r#"mcp_tool_calls{tool="(unknown)",outcome="unauthenticated"} 1"#,
        r#"mcp_tool_calls{tool="echo",outcome="ok"} 2"#,
        r#"mcp_tool_calls{tool="echo",outcome="unauthenticated"} 1"#,
        r#"mcp_tool_calls{tool="fail",outcome="failed"} 1"#,
        r#"mcp_tool_calls{tool="hang",outcome="timed_out"} 1"#,
    ];
    assert_eq!(calls, expected);
    assert!(page.contains(r#"mcp_tool_duration_count{tool="echo"} 3"#), "{page}");
    let seconds = page
        .lines()
        .find_map(|line| line.strip_prefix(r#"mcp_tool_duration_sum{tool="hang"} "#))
        .unwrap();
    assert!(
        (0.049..49.0).contains(&seconds.parse::<f64>().unwrap()),
        "{seconds} is not in seconds"
    );
    let mut requests: Vec<_> = page.lines().filter(|line| line.starts_with("mcp_requests")).collect();
    requests.sort_unstable();
    let expected = [
        r#"mcp_requests{method="_OTHER",outcome="denied"} 1"#,
        r#"mcp_requests{method="_OTHER",outcome="not_found"} 1"#,
        r#"mcp_requests{method="prompts/get",outcome="not_found"} 1"#,
        r#"mcp_requests{method="tools/call",outcome="failed"} 1"#,
        r#"mcp_requests{method="tools/call",outcome="not_found"} 3"#,
        r#"mcp_requests{method="tools/call",outcome="ok"} 2"#,
        r#"mcp_requests{method="tools/call",outcome="timed_out"} 1"#,
        r#"mcp_requests{method="tools/call",outcome="unauthenticated"} 2"#,
        r#"mcp_requests{method="tools/list",outcome="ok"} 1"#,
        r#"mcp_requests{method="tools/list",outcome="unauthenticated"} 1"#,
    ];
    assert_eq!(requests, expected);
    assert!(!page.contains("invented") && !page.contains("forged"), "{page}");
}
