//! No tenant's catalogs take the others' place, pass the bound on memory or keep the runtime's threads.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::transport::{Call, Request};
use mcp_tower::{Caller, Catalog, Group, Interceptor, Item, NoArgs, Notifier, Progress, Server, Tasks};
use serde_json::{Value, json};
use tests::modern;
use tokio::task::JoinSet;

use super::{client, saying, serving, tool, tools};
use crate::fixtures::access::Trail;
use crate::fixtures::handlers::builder;

const LIMIT: usize = 200;

/// Counts the tools that are in memory. A tenant's name ends with how many it has, as in `acme-50`.
#[derive(Clone, Default)]
struct Census {
    version: Arc<AtomicUsize>,
    /// Each tool's handler has a clone.
    tools: Arc<()>,
    /// The most tools that a loader has found in memory as it began.
    peak: Arc<AtomicUsize>,
    loads: Trail,
}

impl Census {
    fn server() -> (&'static Self, Server) {
        let census: &Self = Box::leak(Box::default());
        let server = builder().max_cached_items(LIMIT).notifier(Notifier::new());
        let server = server.tasks(Tasks::in_memory().workers(0)).catalogs(async move |cx| {
            let tenant = cx.caller().tenant().unwrap().to_owned();
            let (key, version) = (cx.path().unwrap_or_default(), census.version.load(SeqCst) as u64);
            Ok(Some(Catalog::new(key, version, async move || Ok(census.load(&tenant)))))
        });
        (census, server.build().unwrap())
    }

    fn load(&self, tenant: &str) -> Group {
        self.loads.add(tenant);
        self.peak.fetch_max(self.in_memory(), SeqCst);
        let count = tenant.rsplit('-').next().unwrap().parse().unwrap();
        (0..count).fold(Group::new(), |group, number| {
            let (counted, tool) = (self.tools.clone(), tool(&format!("t{number}")));
            let tool = if number == 1 { tool.task() } else { tool };
            group.tool(tool, async move |_: NoArgs, cx| {
                let _counted = counted;
                cx.progress(Progress::new(1));
                Ok(std::future::pending::<String>().await)
            })
        })
    }

    fn in_memory(&self) -> usize {
        Arc::strong_count(&self.tools) - 1
    }

    fn edit(&self) {
        self.version.fetch_add(1, SeqCst);
    }
}

fn start(server: &Server, tenant: &str, path: &str, message: &Value) -> Call {
    let request = Request::parse(message.to_string()).http_uri(path.parse().unwrap());
    server.call(request.caller(Caller::new("ada").with_tenant(tenant)))
}

fn endless_call() -> Value {
    modern("tools/call", json!({ "name": "t0", "_meta": { "progressToken": 1 } }))
}

/// Whether the call or the stream gets under way, and neither is refused nor waits for room.
async fn begins(call: &mut Call) -> bool {
    let first = tokio::time::timeout(Duration::from_secs(5), call.next()).await;
    first.is_ok_and(|first| !first.unwrap().is_reply())
}

#[tokio::test]
async fn listeners_keep_no_catalog_in_memory() {
    let (census, server) = Census::server();
    let task = client(&server, "acme-190").start_task("t1", json!({})).await.unwrap();
    let filter = json!({ "toolsListChanged": true, "taskIds": [task.id()] });
    drop(task);
    let mut listen = modern("subscriptions/listen", json!({ "notifications": filter }));
    listen["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let mut streams = Vec::new();
    for edits in 1..=20 {
        census.edit();
        let mut stream = start(&server, "acme-190", "/", &listen);
        let acknowledged: Value = serde_json::from_slice(&stream.next().await.unwrap().into_bytes()).unwrap();
        assert_eq!(acknowledged["params"]["notifications"], filter);
        streams.push(stream);
        // Each keeps only the tool of the task that it follows.
        assert!(census.in_memory() <= 190 + edits, "{}", census.in_memory());
    }
}

#[tokio::test]
async fn cold_tenants_that_come_at_once_are_served_within_the_bound() {
    let (census, server) = Census::server();
    let lists = (0..40).map(|tenant| {
        let client = client(&server, &format!("{tenant}-50"));
        async move { tools(&client).await.len() }
    });
    assert_eq!(JoinSet::from_iter(lists).join_all().await, [50; 40]);
    assert!((50..=LIMIT).contains(&census.peak.load(SeqCst)), "{:?}", census.peak);
}

#[tokio::test(start_paused = true)]
async fn old_versions_and_other_keys_in_use_count_toward_a_tenants_share() {
    for is_edited in [true, false] {
        let (census, server) = Census::server();
        let mut running = Vec::new();
        for number in 0..4 {
            let path = if is_edited { "/".into() } else { format!("/{number}") };
            if is_edited {
                census.edit();
            }
            running.push(start(&server, "acme-45", &path, &endless_call()));
            assert_eq!(begins(&mut running[number]).await, number < 3);
        }
        // A running call has a clone of its handler.
        assert_eq!(census.in_memory(), 3 * (45 + 1));
        assert_eq!(tools(&client(&server, "bolt-40")).await.len(), 40);

        drop(running.remove(0));
        assert!(begins(&mut running[2]).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_catalog_that_nearly_fills_the_cache_leaves_others_their_quarter() {
    let (_, server) = Census::server();
    let mut running = start(&server, "acme-198", "/", &endless_call());
    assert!(begins(&mut running).await);
    assert!(begins(&mut start(&server, "bolt-45", "/", &endless_call())).await);
}

#[tokio::test]
async fn small_tenants_keep_their_place_while_two_large_ones_take_turns() {
    let (census, server) = Census::server();
    let small: Vec<_> = (0..10).map(|tenant| client(&server, &format!("{tenant}-2"))).collect();
    for round in 0..3 {
        for client in &small {
            tools(client).await;
        }
        assert_eq!(census.loads.take().len(), if round == 0 { 10 } else { 0 });
        for large in ["acme-105", "bolt-105"].repeat(3) {
            assert_eq!(tools(&client(&server, large)).await.len(), 105);
        }
        census.loads.take();
    }
}

#[tokio::test]
async fn small_tenants_that_have_left_make_room_for_large_ones_in_the_end() {
    let (census, server) = Census::server();
    for tenant in 0..40 {
        tools(&client(&server, &format!("{tenant}-4"))).await;
    }
    let loads_of_turns = async |turns| {
        for large in ["acme-60", "bolt-60"].repeat(turns) {
            tools(&client(&server, large)).await;
        }
        census.loads.take().len()
    };
    loads_of_turns(20).await;
    assert_eq!(loads_of_turns(2).await, 0);
}

/// Stands for long work: whoever comes to it reports that, and keeps its thread until it is let through.
struct Gate {
    arrivals: tokio::sync::mpsc::UnboundedSender<()>,
    passes: Mutex<mpsc::Receiver<()>>,
}

impl Gate {
    fn new() -> (Self, tokio::sync::mpsc::UnboundedReceiver<()>, mpsc::Sender<()>) {
        let ((arrivals, arrived), (pass, passes)) = (tokio::sync::mpsc::unbounded_channel(), mpsc::channel());
        let passes = Mutex::new(passes);
        (Self { arrivals, passes }, arrived, pass)
    }

    fn wait(&self) {
        self.arrivals.send(()).unwrap();
        let pass = self.passes.lock().unwrap().recv_timeout(Duration::from_secs(20));
        assert_ne!(pass, Err(mpsc::RecvTimeoutError::Timeout), "the runtime was blocked");
    }
}

impl Interceptor for Gate {
    fn visible(&self, caller: &Caller, item: &Item) -> bool {
        if caller.tenant() == Some("acme") && item.name() == "greet" {
            self.wait();
        }
        true
    }
}

async fn found(client: TestClient) -> Value {
    let found: Value = client.call("search_tools", json!({ "query": "greet" })).await.unwrap();
    found["tools"][0]["name"].clone()
}

#[tokio::test]
async fn a_tenants_searches_take_one_thread_and_none_of_the_runtimes() {
    let (gate, mut arrived, pass) = Gate::new();
    let server = serving(builder(), || saying(tool("greet"), ""));
    let server = server.tool_search().interceptor(gate).build().unwrap();
    let slow: JoinSet<_> = (0..8).map(|_| found(client(&server, "acme"))).collect();
    arrived.recv().await.unwrap();
    assert_eq!(found(client(&server, "bolt")).await, "greet");
    assert!(arrived.is_empty());
    drop(pass);
    assert_eq!(slow.join_all().await, ["greet"; 8]);
}

#[tokio::test]
async fn compiling_a_tenants_catalog_takes_none_of_the_runtimes_threads() {
    /// The compiler drops the handler of a definition that has a mistake.
    struct SlowToDrop(Gate);

    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            self.0.wait();
        }
    }

    let (gate, mut arrived, pass) = Gate::new();
    let slow = Arc::new(Mutex::new(Some(Arc::new(SlowToDrop(gate)))));
    let server = builder().catalogs(async move |_| {
        Ok(Some(Catalog::new("tools", 0, async move || {
            let slow = slow.lock().unwrap().take();
            Ok(saying(tool("greet"), "").tool(tool("greet"), async move |_: NoArgs, _| Ok(slow.is_some().to_string())))
        })))
    });
    let server = server.build().unwrap();
    let acme = client(&server, "acme");
    let compiling = tokio::spawn(async move { tools(&acme).await });
    arrived.recv().await.unwrap();
    assert_eq!(tools(&client(&server, "bolt")).await, ["greet"]);
    assert!(!compiling.is_finished());
    drop(pass);
    assert_eq!(compiling.await.unwrap(), ["greet"]);
}

#[tokio::test]
async fn a_listener_cannot_follow_a_task_whose_catalog_tool_it_may_no_longer_use() {
    let server = serving(builder(), || saying(tool("export").task().scope("export"), ""));
    let server = server.tasks(Tasks::in_memory()).build().unwrap();
    let ada = Caller::new("ada").with_tenant("acme");
    let allowed = ada.clone().with_scopes(["export"]);
    let starter = TestClient::new(&server).caller(allowed.clone());
    let task = starter.start_task("export", json!({})).await.unwrap();
    let mut listen = modern(
        "subscriptions/listen",
        json!({ "notifications": { "taskIds": [task.id()] } }),
    );
    listen["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    for (caller, is_followed) in [(allowed, true), (ada, false)] {
        let mut stream = server.call(Request::parse(listen.to_string()).caller(caller));
        let first: Value = serde_json::from_slice(&stream.next().await.unwrap().into_bytes()).unwrap();
        assert_eq!(
            first["params"]["notifications"]["taskIds"].is_array(),
            is_followed,
            "{first}"
        );
    }
}
