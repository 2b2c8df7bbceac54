//! The test client of a service.

use std::time::Duration;

use mcp_tower::auth::{ApiKeys, FromExtensions};
use mcp_tower::{
    Answer, Builder, Caller, Catalog, Change, Group, Json, McpService, NoArgs, Notifier, Progress, RateLimit, Resource,
    Revision, Sessions, Tasks, Tool,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::fixtures::in_process::{REVISIONS, builder};

const ADA: &str = "the-key-of-ada-0123456789";
const MINUTE: Duration = Duration::from_secs(60);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Name {
    name: String,
}

fn demo() -> Builder {
    let tool = |name| Tool::new(name, "A tool.");
    builder()
        .tool(tool("whoami"), async |_: NoArgs, cx| {
            Ok(Json(cx.caller().subject().map(str::to_owned)))
        })
        .tool(tool("refund").scope("write"), async |_: NoArgs, _| Ok("refunded"))
        .tool(tool("broken"), async |_: NoArgs, _| Ok(Json("x".parse::<u8>()?)))
        .tool(tool("hang").timeout(10 * MINUTE), async |_: NoArgs, _| {
            sleep(60 * MINUTE).await;
            Ok("late")
        })
        .tool(tool("count"), async |_: NoArgs, cx| {
            for done in 1..=3 {
                cx.progress(Progress::new(done));
                sleep(Duration::from_secs(1)).await;
            }
            Ok(Json(vec![1, 2, 3]))
        })
        .tool(tool("greet"), async |_: NoArgs, cx| {
            match cx.elicit("who", "Who?").await? {
                Answer::Accepted(Name { name }) => Ok(format!("Hello, {name}")),
                _ => Ok("Hello".into()),
            }
        })
        .resource(Resource::new("demo://caf%C3%A9", "cafe"), async |_| Ok("open"))
}

fn serve(builder: Builder) -> McpService {
    McpService::new(builder.build().unwrap())
}

fn with_keys(builder: Builder) -> McpService {
    serve(builder).authenticator(ApiKeys::new().key(ADA, Caller::new("ada")))
}

#[tokio::test]
async fn a_refusal_has_its_status_and_headers_in_every_revision() {
    for service in [with_keys(demo()), with_keys(demo()).sessions(Sessions::new().max(1))] {
        for revision in REVISIONS {
            let nobody = service.test_client().revision(revision);
            for client in [nobody.clone(), nobody.clone().bearer("wrong")] {
                let refusal = client.call::<String>("whoami", json!({})).await.unwrap_err();
                assert_eq!(refusal.status(), 401, "{revision}");
                assert_eq!(refusal.headers()["www-authenticate"], r#"ApiKey realm="mcp""#);
            }

            let ada = nobody.bearer(ADA);
            assert_eq!(ada.call::<String>("whoami", json!({})).await.unwrap(), "ada");
            assert_eq!(ada.read::<String>("demo://café").await.unwrap(), "open");
            assert_eq!(ada.call::<String>("refund", json!({})).await.unwrap_err().status(), 403);

            let error = ada.call::<u8>("broken", json!({})).await.unwrap_err();
            assert_eq!(error.status(), 200);
            assert_eq!(error.cause(), Some("invalid digit found in string"));
        }
    }
}

#[tokio::test]
async fn a_caller_reaches_a_service_only_as_a_middleware_s_would() {
    let as_bob = async |service: McpService| {
        let client = service.test_client().caller(Caller::new("bob"));
        client.call::<String>("whoami", json!({})).await
    };
    assert_eq!(as_bob(with_keys(demo())).await.unwrap_err().status(), 401);
    let trusting = serve(demo()).authenticator(FromExtensions::new());
    assert_eq!(as_bob(trusting).await.unwrap(), "bob");
}

#[tokio::test(start_paused = true)]
async fn each_call_counts_once_against_the_limit_of_its_peer() {
    let service = serve(demo()).rate_limit(RateLimit::new(2, MINUTE));
    let from = async |last: u8| {
        let client = service.test_client().peer_address([203, 0, 113, last]);
        client.call::<Option<String>>("whoami", json!({})).await
    };
    from(1).await.unwrap();
    from(1).await.unwrap();
    let refusal = from(1).await.unwrap_err();
    assert_eq!(refusal.status(), 429);
    assert_eq!(refusal.headers()["retry-after"], "60");
    from(2).await.unwrap();

    sleep(MINUTE).await;
    from(1).await.unwrap();
}

#[tokio::test]
async fn the_service_s_own_checks_apply() {
    let service = serve(demo())
        .loopback_only()
        .allow_hosts(["localhost"])
        .max_body_size(1000)
        .peer_address(|request| request.headers.get("x-real-ip")?.to_str().ok()?.parse().ok());
    let client = service.test_client();
    let forwarded = client.clone().header("x-real-ip", "203.0.113.1");
    for (client, padding, status) in [
        (client.clone(), 0, 200),
        (client.clone(), 1000, 413),
        (client.clone().peer_address([203, 0, 113, 1]), 0, 403),
        (client.clone().header("host", "example.com"), 0, 403),
        (client.clone().header("origin", "https://example.com"), 0, 403),
        (client.clone().header("accept", "text/event-stream"), 0, 200),
        (client.clone().header("accept", "text/html"), 0, 406),
        (forwarded.clone(), 0, 403),
        (forwarded.peer_address([127, 0, 0, 1]), 0, 200),
    ] {
        let listed = client.request("tools/list", json!({ "x": "x".repeat(padding) })).await;
        assert_eq!(listed.map_or_else(|error| error.status().as_u16(), |_| 200), status);
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_and_event_streams_follow_the_paused_clock() {
    for revision in [Revision::V2025_06_18, Revision::V2026_07_28] {
        let client = serve(demo()).test_client().revision(revision);
        let start = Instant::now();
        let error = client.call::<String>("hang", json!({})).await.unwrap_err();
        assert!(error.message().contains("timed out"), "{error}");
        assert!((9..=10).contains(&(start.elapsed().as_secs() / 60)));

        assert_eq!(client.call::<Vec<u8>>("count", json!({})).await.unwrap(), [1, 2, 3]);
        let reports = client.notifications();
        let done: Vec<_> = reports.iter().map(|each| each["params"]["progress"].as_f64()).collect();
        assert_eq!(done, [1.0, 2.0, 3.0].map(Some));
    }
}

#[tokio::test]
async fn questions_are_answered_in_both_eras() {
    let service = with_keys(demo()).sessions(Sessions::new());
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let answer = json!({ "action": "accept", "content": { "name": "Grace" } });
        let client = service.test_client().bearer(ADA).revision(revision);
        let greeting = client.answer("who", answer).call::<String>("greet", json!({})).await;
        assert_eq!(greeting.unwrap(), "Hello, Grace");
    }
}

#[tokio::test]
async fn a_catalog_s_tool_gets_its_path_and_its_mirrored_headers() {
    let service = serve(builder().catalogs(async |cx| {
        let field = json!({ "type": "string", "x-mcp-header": "Region" });
        let tool = Tool::new("echo", "Echo.").input_schema(json!({ "type": "object", "properties": { "to": field } }));
        let group = Group::new().tool(tool, async |arguments: Value, _| {
            Ok(Json(vec![arguments["to"].to_string()]))
        });
        Ok((cx.path() == Some("/extra")).then(|| Catalog::new("extra", 1, async || Ok(group))))
    }));
    let arguments = json!({ "to": " Köln" });
    let client = service.test_client();
    assert_eq!(
        client
            .call::<Value>("echo", arguments.clone())
            .await
            .unwrap_err()
            .code(),
        Some(-32602)
    );
    let echoed = client.path("/extra").call::<Vec<String>>("echo", arguments).await;
    assert_eq!(echoed.unwrap(), ["\" Köln\""]);
}

#[tokio::test(start_paused = true)]
async fn a_task_is_run_by_the_service_s_workers() {
    let export = Tool::new("export", "Export.").task().read_only();
    let builder = builder().tasks(Tasks::in_memory()).tool(export, async |_: NoArgs, cx| {
        let confirmed = matches!(cx.elicit::<Name>("who", "Who?").await?, Answer::Accepted(_));
        sleep(10 * MINUTE).await;
        Ok(Json(confirmed))
    });
    // Waiting takes no requests: these are the call, two looks and an answer.
    let service = with_keys(builder).rate_limit(RateLimit::new(4, 60 * MINUTE));
    let answer = json!({ "action": "accept", "content": { "name": "Grace" } });
    let client = service.test_client().bearer(ADA).answer("who", answer);

    let task = client.start_task("export", json!({})).await.unwrap();
    assert!(
        task.kill_after_steps(1)
            .await
            .unwrap_err()
            .message()
            .contains("TestClient::new")
    );
    assert!(task.finish::<bool>().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_listener_s_notifications_arrive_while_it_listens() {
    let notifier = Notifier::new();
    let service = serve(demo().notifier(notifier.clone()));
    let client = service.test_client();
    let listener = client.clone();
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let listening = tokio::spawn(async move { listener.request("subscriptions/listen", filter).await });
    sleep(MINUTE).await;
    client.notifications();

    notifier.announce(Change::Tools).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(client.notifications()[0]["method"], "notifications/tools/list_changed");
    service.shutdown().await;
    listening.await.unwrap().unwrap();
}
