//! One backend for tasks, counts and changes, and the check that holds a backend to its contract.

use std::time::Duration;

use mcp_tower::backend::{Backend, Memory, Write, Written};
use mcp_tower::testing::{TestClient, check_backend};
use mcp_tower::{BoxError, Builder, Change, Config, McpService, NoArgs, Notifier, RateLimit, Server, Tasks, Tool};
use serde_json::json;
use tests::{modern, serve};

use crate::fixtures::backend::{Network, Remote};
use crate::fixtures::in_process::{builder, mistakes};

const STATE_KEY: &str = "0123456789abcdef0123456789abcdef";

fn named(name: &str, backend: impl Backend) -> Builder {
    let server = Server::builder(name, "1.0").state_keys([STATE_KEY]).backend(backend);
    server.tool(Tool::new("job", "A job.").task(), async |_: NoArgs, _| Ok("ran"))
}

#[tokio::test(start_paused = true)]
async fn memory_and_a_users_own_backend_keep_the_contract() {
    check_backend(&Memory::new()).await.unwrap();
    check_backend(&Remote::new()).await.unwrap();
}

/// Changes each write before it arrives.
#[derive(Clone)]
struct Careless(fn(&mut Write<'_>));

impl Network for Careless {
    async fn pass<T: Send>(&self, call: impl Future<Output = Result<T, BoxError>> + Send) -> Result<T, BoxError> {
        call.await
    }

    async fn write(&self, memory: &Memory, mut write: Write<'_>) -> Result<Written, BoxError> {
        self.0(&mut write);
        memory.write(write).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_check_names_the_rule_that_a_backend_breaks() {
    for (mistake, rule) in [
        (Careless(|write| write.quota = None), "as the quota allows"),
        (Careless(|write| write.parts = &[]), "the parts that were stored"),
        (Careless(|write| write.previous = None), "previous head is missing"),
    ] {
        let error = check_backend(&Remote::over(Memory::new(), mistake)).await.unwrap_err();
        assert!(error.to_string().contains(rule), "{error}");
    }
}

#[tokio::test]
async fn one_setting_shares_tasks_counts_and_changes_among_servers_of_one_name() {
    let (backend, mut instances) = (Memory::new(), Vec::new());
    for name in ["shop", "shop", "bank"] {
        let notifier = Notifier::new();
        let server = named(name, backend.clone()).tasks(Tasks::default().workers(0));
        let server = server.notifier(notifier.clone()).build().unwrap();
        let service = McpService::new(server.clone()).rate_limit(RateLimit::new(2, Duration::from_secs(60)));
        instances.push((server, notifier, serve(service).await));
    }
    let [(shop, here, first), (other, _, second), (bank, elsewhere, third)] = &instances[..] else {
        unreachable!()
    };

    let task = TestClient::new(shop).start_task("job", json!({})).await.unwrap();
    assert!(other.task(task.id()).await.unwrap().is_some());
    assert!(bank.task(task.id()).await.unwrap().is_none());

    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let mut streams = Vec::new();
    for client in [second, third] {
        let mut stream = client.post(&modern("subscriptions/listen", filter.clone())).await;
        stream.event().await.unwrap();
        streams.push(stream);
    }
    here.announce(Change::Tools).await.unwrap();
    assert_eq!(
        streams[0].event().await.unwrap()["method"],
        "notifications/tools/list_changed"
    );
    let heard = tokio::time::timeout(Duration::from_millis(200), streams[1].event()).await;
    assert!(heard.is_err(), "{heard:?}");
    elsewhere.announce(Change::Tools).await.unwrap();
    assert!(streams[1].event().await.is_some());

    for (client, status) in [(first, 200), (second, 429), (third, 200)] {
        assert_eq!(client.post(&modern("tools/list", json!({}))).await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_remembered_until_its_window_ends() {
    let backend = Remote::new();
    let limit = RateLimit::new(1, Duration::from_secs(60));
    let client = McpService::new(named("shop", backend.clone()).build().unwrap()).rate_limit(limit);
    let list = async || client.test_client().request("tools/list", json!({})).await;
    list().await.unwrap();
    for _ in 0..100 {
        assert_eq!(list().await.unwrap_err().status(), 429);
    }
    assert_eq!(backend.take_traffic().counts, 2);
    tokio::time::sleep(Duration::from_secs(61)).await;
    list().await.unwrap();
}

#[test]
fn a_backend_needs_a_state_key_and_keeps_no_tasks_in_memory() {
    for (server, fix) in [
        (builder().backend(Memory::new()), "MCP_STATE_KEY"),
        (builder().tasks(Tasks::new(Memory::new())), "state_keys"),
        (
            named("shop", Memory::new()).tasks(Tasks::in_memory()),
            "Tasks::default()",
        ),
        (
            builder().tasks(Tasks::default().wake_with(async |_| Ok(()))),
            "need a backend",
        ),
    ] {
        let said = mistakes(server);
        assert!(said.contains(fix), "{said}");
    }
}

#[test]
fn a_url_that_cannot_be_used_stops_start_up_and_is_not_repeated() {
    for (url, cause) in [
        ("mysql://ada:secret@db/shop", "must be a `postgres://`"),
        ("ada:secret@db", "must be a `postgres://`"),
        ("", "is empty"),
        ("redis://ada:123?secret@db", "must be redis://"),
        ("postgres://ada:123?secret@db/shop", "must be postgres://"),
        ("postgres://ada:123/secret@db/shop", "must be postgres://"),
        ("postgres://ada:a@secret@db/shop", "must be postgres://"),
        ("postgres://ada:secret@db:port/shop", "must be postgres://"),
        ("postgres://ada:secret@db/shop?sslmode=sure", "`sslmode` must be"),
        ("postgres://ada:secret@db/shop?sslcert=a.pem", "the option `sslcert`"),
        (
            "postgres://ada:secret@db/shop?sslrootcert=missing.pem",
            "cannot be read",
        ),
    ] {
        let error = Config::from_vars([("MCP_BACKEND_URL", url)]).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
    }
}

#[test]
fn a_url_as_a_host_hands_it_out_is_taken_and_never_shown() {
    for url in [
        "postgresql://ada:secret@db.example.com/shop?sslmode=require&channel_binding=require",
        " postgres://ada:secret@db:6543/postgres?pgbouncer=true&connection_limit=1\n",
        "postgres://ada:secret@db/shop?sslmode=verify-full&sslrootcert=system",
        "postgres:///shop?host=/run/postgresql&user=ada&password=secret",
        "rediss://:secret@cache:6380/2",
    ] {
        let config = Config::from_vars([("MCP_BACKEND_URL", url)]).unwrap();
        assert!(!format!("{config:?}").contains("secret"));
        let error = config.server(builder()).unwrap_err();
        assert!(error.to_string().contains("MCP_STATE_KEY"), "{error}");
    }
}
