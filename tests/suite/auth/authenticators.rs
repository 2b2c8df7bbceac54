//! Where a caller comes from: several authenticators, a tower layer, or stdio.

use http::request::Parts;
use mcp_tower::auth::{Authenticator, Decision, FromExtensions};
use mcp_tower::stdio::Stdio;
use mcp_tower::{Caller, McpService, NoArgs, Server, Tool};
use serde_json::{Value, json};
use tests::{Client, tool_call};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::fixtures::access::{answer, bearing, behind, challenge, keys, request_from, respond, server};

/// Always decides as it is told, or never.
struct Fixed(&'static str);

impl Authenticator for Fixed {
    async fn authenticate(&self, _: &Parts) -> Decision {
        match self.0 {
            "absent" => Decision::Absent,
            "invalid" => Decision::Invalid,
            "down" => Decision::Unavailable,
            "hung" => std::future::pending().await,
            "broken" => panic!("a broken authenticator"),
            "anonymous" => Decision::Admit(Caller::anonymous()),
            subject => Decision::Admit(Caller::new(subject)),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn authenticators_are_alternatives_in_either_order() {
    for (one, other, expected) in [
        ("ada", "absent", "ada"),
        ("ada", "invalid", "ada"),
        ("ada", "down", "ada"),
        ("ada", "hung", "ada"),
        ("ada", "anonymous", "ada"),
        ("ada", "ada", "ada"),
        ("ada", "bob", "401"),
        ("", "absent", "401"),
        (" ", "absent", "401"),
        ("absent", "absent", "anonymous"),
        ("absent", "anonymous", "anonymous"),
        ("invalid", "absent", "401"),
        ("invalid", "anonymous", "401"),
        ("down", "absent", "503"),
        ("down", "invalid", "503"),
        ("down", "anonymous", "503"),
        ("hung", "absent", "503"),
        ("broken", "absent", "503"),
    ] {
        for (first, second) in [(one, other), (other, one)] {
            let service = McpService::new(server())
                .authenticator(Fixed(first))
                .authenticator(Fixed(second));
            assert_eq!(
                respond(&service, request_from(None)).await,
                expected,
                "{first}, then {second}"
            );
        }
    }
}

#[tokio::test]
async fn a_credential_that_no_authenticator_recognises_is_wrong() {
    let client = behind(Fixed("absent")).await;
    assert_eq!(
        answer(&client.with("authorization", "Basic YTpi"), "public").await,
        "401"
    );
    assert_eq!(answer(&client.with("x-api-key", "k"), "public").await, "401");
}

/// Recognizes every request, and decides as it is told.
struct Owner(Fixed);

impl Authenticator for Owner {
    async fn authenticate(&self, request: &Parts) -> Decision {
        self.0.authenticate(request).await
    }

    fn recognizes(&self, _: &Parts) -> bool {
        true
    }
}

#[tokio::test]
async fn an_authenticator_that_recognizes_a_credential_decides_for_those_that_do_not() {
    for (other, own, expected) in [
        ("absent", "invalid", "401"),
        ("down", "invalid", "401"),
        ("absent", "absent", "401"),
        ("invalid", "down", "503"),
        ("down", "ada", "ada"),
        ("bob", "invalid", "401"),
        ("bob", "ada", "ada"),
    ] {
        let service = || McpService::new(server());
        for service in [
            service().authenticator(Fixed(other)).authenticator(Owner(Fixed(own))),
            service().authenticator(Owner(Fixed(own))).authenticator(Fixed(other)),
        ] {
            assert_eq!(respond(&service, request_from(None)).await, expected, "{other}, {own}");
        }
    }
    let service = McpService::new(server())
        .authenticator(Owner(Fixed("invalid")))
        .authenticator(FromExtensions::new());
    assert_eq!(
        answer(&layered(service).await.with("x-user", "cy"), "private").await,
        "cy"
    );
}

#[tokio::test]
async fn every_401_has_a_challenge() {
    for client in [behind(FromExtensions::new()).await, behind(Fixed("invalid")).await] {
        assert_eq!(answer(&client, "private").await, "401");
        assert_eq!(challenge(&client, "private").await, r#"Bearer realm="mcp""#);
    }
    // A 403 needs none, and this one would lead nowhere.
    assert_eq!(challenge(&behind(Fixed("ada")).await, "scoped").await, "");
}

#[derive(Clone)]
struct Tenant(u32);

/// Behind a layer that takes the caller's name from `x-user`.
async fn layered(service: McpService) -> Client {
    let sign_in = |mut request: axum::extract::Request| {
        if let Some(name) = request.headers().get("x-user") {
            let caller = Caller::new(name.to_str().unwrap()).with_extra(Tenant(7));
            request.extensions_mut().insert(caller);
        }
        request
    };
    Client::of(
        axum::Router::new()
            .route_service("/mcp", service)
            .layer(tower::util::MapRequestLayer::new(sign_in)),
    )
    .await
}

#[tokio::test]
async fn a_layer_supplies_the_caller_through_extensions() {
    let client = layered(
        McpService::new(server())
            .authenticator(FromExtensions::new())
            .authenticator(keys()),
    )
    .await;
    assert_eq!(answer(&client.with("x-user", "cy"), "private").await, "cy");
    assert_eq!(answer(&bearing(&client, "ada-key"), "private").await, "ada");
    assert_eq!(answer(&client, "public").await, "anonymous");
    assert_eq!(answer(&client, "private").await, "401");
}

#[tokio::test]
async fn a_layer_may_name_the_caller_with_a_type_of_its_own() {
    let by_tenant = FromExtensions::map(|Tenant(id)| Caller::new(format!("tenant {id}")));
    let router = axum::Router::new().route_service("/mcp", McpService::new(server()).authenticator(by_tenant));
    assert_eq!(
        answer(
            &Client::of(router.clone().layer(axum::Extension(Tenant(7)))).await,
            "private"
        )
        .await,
        "tenant 7"
    );
    assert_eq!(answer(&Client::of(router).await, "private").await, "401");
}

#[tokio::test]
async fn other_authenticators_do_not_trust_the_extensions() {
    let client = layered(McpService::new(server()).authenticator(keys())).await;
    assert_eq!(answer(&client.with("x-user", "cy"), "private").await, "401");
}

#[tokio::test]
async fn with_no_authenticator_all_is_open_but_what_needs_a_scope() {
    let client = layered(McpService::new(server())).await;
    assert_eq!(answer(&client, "private").await, "anonymous");
    assert_eq!(answer(&client, "scoped").await, "403");
}

#[tokio::test]
async fn a_layers_caller_that_no_authenticator_takes_is_an_error_that_names_the_fix() {
    let client = layered(McpService::new(server())).await.with("x-user", "cy");
    let reply = client.post(&tool_call("private", json!({}))).await;
    assert_eq!(reply.status, 500);
    assert!(reply.json().await.to_string().contains("`auth::FromExtensions`"));
}

#[tokio::test]
async fn a_caller_whom_two_authenticators_admit_has_only_the_scopes_that_both_give() {
    let giving = |scopes: [&'static str; 2]| FromExtensions::map(move |_: &u8| Caller::new("ada").with_scopes(scopes));
    let (one, other) = (["read", "write"], ["read", "export"]);
    for (first, second) in [(one, other), (other, one)] {
        let service = McpService::new(server())
            .authenticator(giving(first))
            .authenticator(giving(second));
        let mut request = request_from(None);
        request.extensions_mut().insert(7_u8);
        assert_eq!(respond(&service, request).await, "ada read");
    }
}

#[tokio::test]
async fn a_handler_gets_the_callers_extras() {
    let server = Server::builder("tenants", "1.0").tool(Tool::new("tenant", "Which."), |_: NoArgs, cx| async move {
        Ok(cx.caller().extra::<Tenant>().ok_or("no tenant")?.0.to_string())
    });
    let client = layered(McpService::new(server.build().unwrap()).authenticator(FromExtensions::new())).await;
    assert_eq!(answer(&client.with("x-user", "cy"), "tenant").await, "7");
}

#[tokio::test]
async fn on_stdio_the_caller_is_the_local_user_unless_another_is_set() {
    let stdio = || Stdio::new(server());
    for (stdio, tool, pointer, expected) in [
        (stdio(), "scoped", "/result/content/0/text", json!("local")),
        (
            stdio().caller(Caller::new("ada")),
            "private",
            "/result/content/0/text",
            json!("ada"),
        ),
        (
            stdio().caller(Caller::new("local")),
            "scoped",
            "/error/code",
            json!(403),
        ),
        (
            stdio().caller(Caller::anonymous()),
            "private",
            "/error/code",
            json!(401),
        ),
    ] {
        let (mut ours, theirs) = tokio::io::duplex(4096);
        let (input, output) = tokio::io::split(theirs);
        tokio::spawn(stdio.serve_streams(input, output));
        ours.write_all(format!("{}\n", tool_call(tool, json!({}))).as_bytes())
            .await
            .unwrap();
        let line = BufReader::new(ours).lines().next_line().await.unwrap().unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap().pointer(pointer),
            Some(&expected),
            "{line}"
        );
    }
}

#[tokio::test]
async fn a_panic_in_mapping_a_layers_user_is_an_outage() {
    let broken = FromExtensions::map(|_: &u8| panic!("a broken mapping"));
    let mut request = request_from(None);
    request.extensions_mut().insert(7_u8);
    assert_eq!(
        respond(&McpService::new(server()).authenticator(broken), request).await,
        "503"
    );
}
