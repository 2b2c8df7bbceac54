use axum::Router;
use axum::http::Uri;
use axum::response::AppendHeaders;
use axum::routing::get;
use base64::prelude::*;
use mcp_lambda::testing::TestFunction;
use mcp_tower::McpService;
use serde_json::{Value, json};
use tests::lambda::{Door, reply, text};
use tests::{legacy, tool_call};

use super::server;

fn application() -> TestFunction {
    let repeated = [
        ("vary", "origin"),
        ("vary", "accept"),
        ("set-cookie", "a=1"),
        ("set-cookie", "b=2"),
    ];
    let router = Router::new()
        .route_service("/mcp", McpService::new(server().build().unwrap()))
        .route("/repeated", get(AppendHeaders(repeated)))
        .route("/binary", get([0xff, 0, 0xfe]))
        .fallback(async |uri: Uri| uri.path_and_query().unwrap().to_string());
    TestFunction::new(router)
}

#[tokio::test]
async fn every_door_reaches_a_bare_service_and_a_route_in_both_eras() {
    let bare = TestFunction::new(McpService::new(server().build().unwrap()));
    for function in [bare.clone(), bare.streaming(), application(), application().streaming()] {
        for door in Door::ALL {
            for call in [
                tool_call("hello", json!({})),
                legacy("tools/call", json!({ "name": "hello" })),
            ] {
                let answer = function.invoke(&door.post(&call)).await.unwrap();
                assert_eq!(
                    (&answer["statusCode"], text(&answer)),
                    (&json!(200), Ok("hello".into())),
                    "{door:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn the_stage_is_taken_off_and_nothing_else() {
    for door in Door::ALL {
        for path in ["/", "/orders", "/prod", "/prod/orders", "/products", "/a%2Fb"] {
            assert_eq!(
                application().invoke(&door.get(path)).await.unwrap()["body"],
                path,
                "{door:?}"
            );
        }
        assert_eq!(
            application().invoke(&door.get("/a b")).await.unwrap()["body"],
            "/a%20b",
            "{door:?}"
        );
    }

    let mut format_1 = Door::Rest.get("/orders");
    format_1["path"] = json!("/prod/orders");
    assert_eq!(application().invoke(&format_1).await.unwrap()["body"], "/orders");

    let mut custom_domain = format_1;
    custom_domain["requestContext"]["domainName"] = json!("api.example.com");
    assert_eq!(
        application().invoke(&custom_domain).await.unwrap()["body"],
        "/prod/orders"
    );
}

#[tokio::test]
async fn a_query_keeps_its_text() {
    for (door, field, query) in [
        (Door::Url, "rawQueryString", json!("q=a%26b")),
        (Door::Http, "rawQueryString", json!("q=a%26b")),
        (Door::Rest, "queryStringParameters", json!({ "q": "a&b" })),
        (Door::Alb, "queryStringParameters", json!({ "q": "a%26b" })),
    ] {
        let mut event = door.get("/find");
        event[field] = query;
        assert_eq!(
            application().invoke(&event).await.unwrap()["body"],
            "/find?q=a%26b",
            "{door:?}"
        );
    }
}

#[tokio::test]
async fn each_header_is_sent_once_and_every_cookie_is_kept() {
    for (function, door, cookies) in [
        (application(), Door::Url, "/cookies"),
        (application(), Door::Http, "/cookies"),
        (application().streaming(), Door::HttpV1, "/multiValueHeaders/set-cookie"),
        (application(), Door::Rest, "/multiValueHeaders/set-cookie"),
        (application(), Door::Alb, "/multiValueHeaders/set-cookie"),
        (application().streaming(), Door::Url, "/cookies"),
    ] {
        let answer = function.invoke(&door.get("/repeated")).await.unwrap();
        assert_eq!(answer["headers"]["vary"], "origin, accept", "{door:?}");
        assert_eq!(answer.pointer(cookies), Some(&json!(["a=1", "b=2"])), "{door:?}");
        let in_other_map = if door == Door::Alb {
            json!(["origin, accept"])
        } else {
            Value::Null
        };
        assert_eq!(answer["multiValueHeaders"]["vary"], in_other_map, "{door:?}");
    }
}

#[tokio::test]
async fn bodies_may_be_base64_both_ways() {
    for door in Door::ALL {
        let mut event = door.post(&tool_call("hello", json!({})));
        event["body"] = BASE64_STANDARD.encode(event["body"].as_str().unwrap()).into();
        event["isBase64Encoded"] = true.into();
        assert_eq!(text(&application().invoke(&event).await.unwrap()), Ok("hello".into()));

        let answer = application().invoke(&door.get("/binary")).await.unwrap();
        assert_eq!(
            (&answer["isBase64Encoded"], &answer["body"]),
            (&json!(true), &json!("/wD+"))
        );
    }
}

#[tokio::test]
async fn a_malformed_request_gets_400_and_any_other_event_fails() {
    let (mut bad_body, mut bad_query) = (Door::Url.get("/"), Door::Url.get("/"));
    (bad_body["body"], bad_body["isBase64Encoded"]) = (json!("not base64!"), json!(true));
    bad_query["rawQueryString"] = json!("a b");
    for event in [bad_body, bad_query] {
        let answer = application().invoke(&event).await.unwrap();
        assert_eq!(
            (&answer["statusCode"], &reply(&answer)["error"]["code"]),
            (&json!(400), &json!(400))
        );
    }

    let error = application().invoke(&json!({ "Records": [] })).await.unwrap_err();
    assert!(error.to_string().contains("API Gateway"), "{error}");
}

#[tokio::test]
async fn a_malformed_header_gets_400_in_the_form_of_its_front_door() {
    for door in Door::ALL {
        for (name, value) in [
            ("x-note", "a\u{1}b"),
            ("x-note", "a\nb"),
            ("x-note", "\u{7f}"),
            ("x note", "a"),
        ] {
            let mut event = door.post(&tool_call("hello", json!({})));
            event["headers"][name] = value.into();
            let answer = application().streaming().invoke(&event).await.unwrap();
            assert_eq!(answer["statusCode"], 400, "{door:?}");
            assert!(reply(&answer)["error"]["message"].as_str().unwrap().contains("header"));
            assert_eq!(answer["statusDescription"].is_string(), door == Door::Alb);
            let is_buffered = answer["isBase64Encoded"].is_boolean();
            assert_eq!(is_buffered, !matches!(door, Door::Url | Door::Rest), "{door:?}");
        }
    }
}
