//! Three `orders` processes behind a round-robin HAProxy.

use std::collections::HashSet;
use std::fmt::Write;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

use serde_json::{Value, json};
use tests::{Client, Program, Reply, legacy, tool_call};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::database::Database;
use crate::eventually;
use crate::instance::{KEYS, assert_ends, list, listen_to};
use crate::store::Store;

/// It tries another instance when one refuses the connection, and never repeats a request that it has sent.
const PROXY: &str = "\
global
    maxconn 500
defaults
    mode http
    timeout connect 10s
    timeout client 60s
    timeout server 60s
    option redispatch 1
listen orders
    bind fd@0
    balance roundrobin
    http-response set-header x-instance %s
";

struct Fleet {
    store: Store,
    instances: Vec<Program>,
    /// A client of the proxy.
    client: Client,
    _proxy: Child,
}

impl Fleet {
    async fn start() -> Self {
        let (store, mut instances, mut config) = (Store::up().await, Vec::new(), PROXY.to_owned());
        let (orders, url) = (example("orders"), store.url());
        let env = [
            ("MCP_RATE_LIMIT", "60/60s"),
            ("MCP_STATE_KEY", "a state key that all three instances share"),
            ("MCP_API_KEYS", KEYS[0]),
            ("MCP_BACKEND_URL", &url),
            ("RUST_LOG", "error"),
        ];
        for number in 0..3 {
            instances.push(Program::start(&orders, &[], &env).await);
            writeln!(config, "    server {number} {}", instances[number].client.address()).unwrap();
        }
        let (file, socket) = (
            store.folder.path().join("haproxy.cfg"),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        std::fs::write(&file, config).unwrap();
        let client = Client::new(socket.local_addr().unwrap()).with("authorization", &format!("Bearer {}", KEYS[0]));
        let mut proxy = Command::new("haproxy");
        proxy
            .args(["-db", "-f"])
            .arg(file)
            .stdin(OwnedFd::from(socket))
            .kill_on_drop(true);
        Self {
            store,
            instances,
            client,
            _proxy: proxy.spawn().unwrap(),
        }
    }

    /// Of 90 requests at once, how many were admitted and how many were over the limit.
    async fn burst(&self) -> [usize; 2] {
        let requests = (0..90).map(|_| self.client.clone());
        let requests =
            requests.map(|client| async move { client.post(&tool_call("order_get", json!({ "id": 1 }))).await });
        let replies = JoinSet::from_iter(requests).join_all().await;
        assert_eq!(replies.iter().map(instance).collect::<HashSet<_>>().len(), 3);
        [200, 429].map(|status| replies.iter().filter(|reply| reply.status == status).count())
    }

    /// A listener on each instance.
    async fn listeners(&self) -> Vec<Reply> {
        let mut streams = Vec::new();
        for _ in 0..3 {
            streams.push(listen_to(&self.client, "order://1").await.unwrap());
        }
        streams.sort_by_key(instance);
        assert_eq!(streams.iter().map(instance).collect::<Vec<_>>(), [0, 1, 2]);
        streams
    }

    async fn assert_a_change_reaches(&self, streams: &mut [Reply]) {
        let reply = self
            .client
            .post(&tool_call("cancel_order", json!({ "id": 1 })))
            .await
            .json()
            .await;
        assert_eq!(reply["result"]["structuredContent"]["status"], "cancelled", "{reply}");
        for stream in streams {
            assert_eq!(stream.event().await.unwrap()["params"]["uri"], "order://1");
        }
    }

    /// Sends a call's head, and waits until an instance asks for its body.
    async fn begin_call(&self, body: &str) -> BufReader<TcpStream> {
        let (address, key, length) = (self.client.address(), KEYS[0], body.len());
        let head = format!(
            "POST /mcp HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {key}\r\nexpect: 100-continue\r\n\
             content-type: application/json\r\ncontent-length: {length}\r\n\r\n"
        );
        let mut socket = BufReader::new(TcpStream::connect(address).await.unwrap());
        socket.write_all(head.as_bytes()).await.unwrap();
        assert_eq!(next_status(&mut socket).await, "100");
        socket
    }
}

fn example(name: &str) -> String {
    format!(
        "{}/{name}",
        std::env::var("EXAMPLES").expect("tests/fleet/run sets EXAMPLES")
    )
}

fn instance(reply: &Reply) -> usize {
    reply.header("x-instance").parse().unwrap()
}

async fn next_status(socket: &mut BufReader<TcpStream>) -> String {
    let mut lines = socket.lines();
    loop {
        if let Some(status) = lines.next_line().await.unwrap().unwrap().strip_prefix("HTTP/1.1 ") {
            return status[..3].to_owned();
        }
    }
}

#[tokio::test]
async fn a_limit_of_60_admits_60_in_all() {
    assert_eq!(Fleet::start().await.burst().await, [60, 30]);
}

#[tokio::test]
async fn a_change_on_one_reaches_the_listeners_of_all() {
    let fleet = Fleet::start().await;
    fleet.assert_a_change_reaches(&mut fleet.listeners().await).await;
}

#[tokio::test]
async fn each_round_of_a_question_goes_to_another_instance() {
    let (fleet, mut served_by) = (Fleet::start().await, HashSet::new());
    let mut call = tool_call("return_order", json!({ "id": 2 }));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": { "form": {} } });
    let mut round = async |call: &Value| {
        let reply = fleet.client.post(call).await;
        assert!(served_by.insert(instance(&reply)));
        reply.json().await["result"].take()
    };
    for (question, answer) in [("reason", "damaged"), ("refund", "store_credit")] {
        let result = round(&call).await;
        assert!(result["inputRequests"][question].is_object(), "{result}");
        call["params"]["requestState"] = result["requestState"].clone();
        call["params"]["inputResponses"] = json!({ question: { "action": "accept", "content": { question: answer } } });
    }
    assert_eq!(round(&call).await["structuredContent"]["status"], "returned");
}

#[tokio::test]
async fn killing_one_fails_only_the_calls_that_it_had() {
    let mut fleet = Fleet::start().await;
    let mut streams = fleet.listeners().await;
    let body = legacy("tools/call", json!({ "name": "order_get", "arguments": { "id": 1 } })).to_string();
    let mut calls = Vec::new();
    for _ in 0..6 {
        calls.push(fleet.begin_call(&body).await);
    }

    fleet.instances[0].child.kill().await.unwrap();
    let mut statuses = Vec::new();
    for call in &mut calls {
        call.write_all(body.as_bytes()).await.unwrap();
        statuses.push(next_status(call).await);
    }
    statuses.sort();
    assert_eq!(statuses, ["200", "200", "200", "200", "502", "502"]);
    for _ in 0..12 {
        assert_eq!(list(&fleet.client).await.status, 200);
    }
    fleet.assert_a_change_reaches(&mut streams[1..]).await;
}

#[tokio::test]
async fn a_redis_restart_is_survived() {
    let mut fleet = Fleet::start().await;
    let streams = fleet.listeners().await;
    fleet.store.kill().await;
    for stream in streams {
        assert_ends(stream).await;
        assert_eq!(list(&fleet.client).await.status, 503);
    }

    fleet.store.start(&[]).await;
    for program in &fleet.instances {
        let client = program.client.with("authorization", &format!("Bearer {}", KEYS[0]));
        // The count is cleared so that waiting does not use up the limit.
        eventually("a listener", async || {
            let is_back = listen_to(&client, "order://1").await.is_ok();
            fleet.store.ask("FLUSHALL").await == "OK" && is_back
        })
        .await;
    }
    fleet.assert_a_change_reaches(&mut fleet.listeners().await).await;
    assert_eq!(
        fleet.burst().await,
        [60 - 4, 30 + 4],
        "three listeners and a call had been counted"
    );
}

#[tokio::test]
async fn the_examples_share_one_postgres_and_count_apart() {
    let database = Database::up().await;
    let (url, keys) = (
        database.url(),
        json!([{ "key": KEYS[0], "subject": "acme/ada" }]).to_string(),
    );
    let env = [
        ("MCP_RATE_LIMIT", "2/60s"),
        ("MCP_STATE_KEY", "a state key that all the instances share"),
        ("MCP_API_KEYS", &keys),
        ("MCP_BACKEND_URL", &url),
    ];
    for name in ["orders", "helpdesk", "conformance"] {
        for status in [200, 200, 429] {
            let program = Program::start(&example(name), &[], &env).await;
            let client = program.client.with("authorization", &format!("Bearer {}", KEYS[0]));
            assert_eq!(list(&client).await.status, status, "{name}");
        }
    }
}
