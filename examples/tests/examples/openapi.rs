#[path = "../../src/bin/openapi/routes.rs"]
mod routes;

use std::net::SocketAddr;
use std::process::{Output, Stdio};
use std::sync::Arc;

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::{Extension, Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use mcp_tower::{Config, Server};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tests::{Client, Program, modern, tool_call};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_openapi");
const DOCUMENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/openapi.yaml");

/// Answers with what it was sent, which is not what the document promises.
fn api() -> Router {
    Router::new().fallback(async |head: Parts, body: String| {
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        Json(json!({ "uri": head.uri.to_string(), "headers": headers.collect::<Value>(), "body": body }))
    })
}

async fn base_url() -> String {
    format!("http://{}/v1", Client::of(api()).await.address())
}

async fn start(options: &[&str], env: &[(&str, &str)]) -> Program {
    Program::start(PROGRAM, &[&[DOCUMENT, &base_url().await], options].concat(), env).await
}

async fn run(args: &[&str], env: &[(&str, &str)], input: &str) -> Output {
    let mut command = Command::new(PROGRAM);
    command
        .args(args)
        .env_clear()
        .envs(env.iter().copied())
        .kill_on_drop(true);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), child.wait_with_output()).await;
    ended.expect("it did not end").unwrap()
}

async fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    client.post(&tool_call(tool, arguments)).await.json().await["result"].take()
}

async fn tools(program: &Program) -> Vec<String> {
    let reply = program.client.post(&modern("tools/list", json!({}))).await.json().await;
    let tools = reply["result"]["tools"].as_array().unwrap().iter();
    let mut names: Vec<_> = tools.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn serves_the_document_and_prints_how_to_connect_and_what_it_skipped() {
    let mut program = start(&[], &[]).await;
    assert_eq!(
        tools(&program).await,
        ["changeMenu", "getMenu", "listOrders", "purgeOrders"]
    );
    let result = call(&program.client, "listOrders", json!({ "limit": 5 })).await;
    assert_eq!(result["structuredContent"]["uri"], "/v1/orders?limit=5");

    program.child.kill().await.unwrap();
    let mut printed = String::new();
    while let Some(line) = program.stdout.next_line().await.unwrap() {
        printed = printed + &line + "\n";
    }
    for expected in [
        "only this machine is served",
        &format!(
            "claude mcp add --transport http api http://{}/mcp\n",
            program.client.address()
        ),
        "Skipped (1):\n  operation `uploadMenu` (PUT /menu) is skipped: it takes a body of application/pdf",
        "requires the header `X-Dangerous`",
    ] {
        assert!(printed.contains(expected), "{printed}");
    }
}

#[tokio::test]
async fn keeps_to_the_given_tags_and_to_reads() {
    for (options, expected) in [
        (&["--tag", "orders"][..], &["listOrders", "purgeOrders"][..]),
        (&["--read-only"], &["getMenu", "listOrders"]),
        (&["--read-only", "--tag=orders"], &["listOrders"]),
        (
            &["--tag", "orders", "--tag", "menu"],
            &["getMenu", "listOrders", "purgeOrders"],
        ),
    ] {
        assert_eq!(tools(&start(options, &[]).await).await, expected);
    }
}

#[tokio::test]
async fn sends_a_null_only_for_a_field_that_is_cleared() {
    let program = start(&[], &[]).await;
    for (arguments, sent) in [
        (json!({ "body": { "note": null } }), "{}"),
        (json!({ "body": {}, "clear": ["body.note"] }), r#"{"note":null}"#),
    ] {
        let result = call(&program.client, "changeMenu", arguments).await;
        assert_eq!(result["structuredContent"]["body"], sent);
    }
}

#[tokio::test]
async fn with_search_it_lists_two_tools_that_reach_only_the_chosen_operations() {
    let program = start(&["--search", "--read-only"], &[]).await;
    assert_eq!(tools(&program).await, ["call_tool", "search_tools"]);
    let found = call(&program.client, "search_tools", json!({ "query": "drinks" })).await;
    assert_eq!(found["structuredContent"]["tools"][0]["name"], "getMenu");
    let result = call(&program.client, "call_tool", json!({ "name": "getMenu" })).await;
    assert_eq!(result["structuredContent"]["uri"], "/v1/menu");
    let write = call(&program.client, "call_tool", json!({ "name": "purgeOrders" })).await;
    assert_eq!(write.get("structuredContent"), None);
}

#[tokio::test]
async fn the_api_gets_its_own_credential_and_never_the_clients() {
    for (variable, value, header, sent) in [
        ("UPSTREAM_TOKEN", "t0ken\n", "authorization", "Bearer t0ken"),
        ("UPSTREAM_BASIC_AUTH", "ada:pw", "authorization", "Basic YWRhOnB3"),
        (
            "UPSTREAM_HEADERS",
            "Version: 2\r\nX-Api-Key: a:b\r\n",
            "x-api-key",
            "a:b",
        ),
    ] {
        let program = start(&[], &[(variable, value), ("MCP_API_KEYS", "clients-key")]).await;
        assert_eq!(program.client.post(&tool_call("getMenu", json!({}))).await.status, 401);
        let result = call(
            &program.client.with("authorization", "Bearer clients-key"),
            "getMenu",
            json!({}),
        )
        .await;
        assert_eq!(result["structuredContent"]["headers"][header], sent);
        assert!(!result.to_string().contains("clients-key"));
    }
    let program = start(&["--header-argument", "X-Dangerous"], &[("UPSTREAM_QUERY", "key=ours")]).await;
    let result = call(
        &program.client,
        "listOrders",
        json!({ "limit": 5, "filter": { "key": "theirs" } }),
    )
    .await;
    assert_eq!(result["structuredContent"]["uri"], "/v1/orders?limit=5&key=ours");
    let result = call(&program.client, "purgeOrders", json!({ "X-Dangerous": true })).await;
    assert_eq!(result["structuredContent"]["headers"]["x-dangerous"], "true");
}

/// A test's sockets are all loopback, so this takes the program's own routes and tells them of other peers.
#[tokio::test]
async fn another_machine_needs_a_key() {
    let (open, closed) = (&[][..], &[("MCP_API_KEYS", "k")][..]);
    for (settings, peer, key, status) in [
        (open, "127.0.0.1:1", "", 200),
        (open, "[::ffff:127.0.0.1]:1", "", 200),
        (open, "203.0.113.1:1", "", 403),
        (open, "[2001:db8::1]:1", "k", 403),
        (closed, "203.0.113.1:1", "", 401),
        (closed, "203.0.113.1:1", "k", 200),
    ] {
        let config = Config::from_vars(settings.iter().copied()).unwrap();
        let service = config.service(Server::builder("api", "1")).unwrap();
        let peer = ConnectInfo(peer.parse::<SocketAddr>().unwrap());
        let app = routes::router(service).layer(Extension(peer));
        let mut client = Client::of(app).await.at("/mcp").with("x-forwarded-for", "127.0.0.1");
        if !key.is_empty() {
            client = client.with("x-api-key", key);
        }
        let reply = client.post(&modern("server/discover", json!({}))).await;
        assert_eq!(reply.status, status, "{peer:?} with {key:?} and {settings:?}");
    }
}

fn self_signed() -> (rcgen::CertifiedKey<rcgen::KeyPair>, tempfile::NamedTempFile) {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, certified.cert.pem()).unwrap();
    (certified, file)
}

#[tokio::test]
#[allow(deprecated, reason = "the program uses ring too")]
async fn speaks_https_only_to_an_api_whose_certificate_it_trusts() {
    let (certified, trusted) = self_signed();
    let (_, other) = self_signed();
    let key = PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls.with_single_cert(vec![certified.cert.der().clone()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = acceptor.accept(stream).await {
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(api())));
            }
        }
    });
    for (roots, uri) in [(trusted, json!("/menu")), (other, json!(null))] {
        let env = [("SSL_CERT_FILE", roots.path().to_str().unwrap())];
        let program = Program::start(PROGRAM, &[DOCUMENT, &url], &env).await;
        assert_eq!(
            call(&program.client, "getMenu", json!({})).await["structuredContent"]["uri"],
            uri
        );
    }
}

#[tokio::test]
async fn on_stdio_the_output_is_only_the_protocol() {
    let input = format!("{}\n", tool_call("getMenu", json!({})));
    let output = run(&["--stdio", DOCUMENT, &base_url().await], &[], &input).await;
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(reply["result"]["structuredContent"]["uri"], "/v1/menu");
    assert!(output.status.success());
    let printed = String::from_utf8(output.stderr).unwrap();
    assert_eq!(printed.matches("`uploadMenu`").count(), 1, "{printed}");
}

#[tokio::test]
async fn a_mistake_stops_it_with_the_cause_and_no_secret() {
    let url = base_url().await;
    let good = ["127.0.0.1:0", DOCUMENT, &url];
    let and = |more: [&'static str; 2]| [&good[..], &more].concat();
    for (args, env, code, cause) in [
        (good[..2].to_vec(), None, 2, "usage: openapi"),
        (vec!["http://a:hunter2@127.0.0.1", DOCUMENT, &url], None, 2, "HOST:PORT"),
        (and(["--serach", "x"]), None, 2, "--serach"),
        (
            vec![good[0], "missing.yaml", &url],
            None,
            1,
            "cannot read the file missing.yaml",
        ),
        (
            vec![good[0], DOCUMENT, "http://a:hunter2@127.0.0.1"],
            None,
            1,
            "bad base URL",
        ),
        (and(["--tag", "order"]), None, 1, "has the tag `order`"),
        (and(["--header-argument", "authorization"]), None, 1, "is a credential"),
        (
            good.to_vec(),
            Some(("UPSTREAM_TOKEN", " ")),
            1,
            "`UPSTREAM_TOKEN` is set but empty",
        ),
        (good.to_vec(), Some(("UPSTREAM_HEADERS", "hunter2")), 1, "`Name: value`"),
        (good.to_vec(), Some(("MCP_TOOL_DENY", "purge")), 1, "names `purge`"),
    ] {
        let output = run(&args, env.as_slice(), "").await;
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            message.contains(cause) && !message.contains("hunter2") && !message.contains(".rs:"),
            "{message}"
        );
        assert_eq!(output.status.code(), Some(code));
    }
}
