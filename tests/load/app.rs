//! The server under load, and a ledger of its calls.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_tower::auth::ApiKeys;
use mcp_tower::{
    CallInfo, Context, Error, Interceptor, LogLevel, McpService, Notifier, Outcome, OutcomeKind, Progress,
    ResourceTemplate, Server, Tool, Verdict,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpSocket;
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::case::{MIB, until};

/// The server's cap on calls in flight, and on listeners.
pub(crate) const CAPACITY: usize = 1000;

/// The server's budget for memory: half the default.
pub(crate) const BUDGET: usize = 128 * MIB;

/// Small, so that a reader that stalls is felt by the server, rather than absorbed by the system.
pub(crate) const SOCKET_BUFFER: u32 = 32 * 1024;

pub(crate) struct App {
    pub(crate) server: Server,
    pub(crate) address: SocketAddr,
    pub(crate) notifier: Notifier,
    pub(crate) ledger: Ledger,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Pause {
    ms: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Numbers {
    numbers: Vec<u8>,
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only its schema matters")]
struct Order {
    lines: Option<Vec<Line>>,
    parts: Option<Vec<Order>>,
    extra: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[expect(dead_code, reason = "only its schema matters")]
enum Line {
    Item { quantity: u8 },
    Bundle { lines: Vec<Line> },
}

impl App {
    pub(crate) fn start() -> Self {
        let (ledger, notifier) = (
            Ledger(Arc::new(Mutex::new(vec![Entry::default(); 8192]))),
            Notifier::new(),
        );
        let tool = |name| Tool::new(name, "A tool.");
        let server = Server::builder("load", "1.0")
            .interceptor(ledger.clone())
            .notifier(notifier.clone())
            .client_logs()
            .max_calls_in_flight(CAPACITY)
            .max_listeners(CAPACITY)
            .max_bytes_in_flight(BUDGET)
            .state(ledger.clone())
            .tool(tool("order"), |_: Order, _| async { Ok("placed") })
            .tool(tool("anything"), |_: Value, _| async { Ok("taken") })
            .tool(tool("wait"), wait)
            .tool(tool("write").run_to_completion(), wait)
            .tool(tool("hurry").timeout(Duration::from_millis(20)), wait)
            .tool(tool("panic"), async |pause, cx| -> Result<(), Error> {
                // Unlike `panic!`, this prints nothing for the harness to keep.
                std::panic::resume_unwind(Box::new(wait(pause, cx).await?))
            })
            .tool(tool("large"), async |pause, cx| {
                wait(pause, cx).await.map(|_| "x".repeat(MIB / 4))
            })
            .tool(tool("huge").read_only(), async |Nothing {}, _| {
                Ok("x".repeat(15_000_000))
            })
            .tool(
                tool("guarded").guard(|_: &str| Verdict::Allow),
                async |Numbers { numbers }, cx| {
                    cx.progress(Progress::new(numbers.len()));
                    pending::<Result<(), Error>>().await
                },
            )
            .tool(tool("flood"), flood)
            .tool(
                tool("chatter").timeout(Duration::from_secs(1)),
                async |Nothing {}, cx| {
                    chatter(&cx, u32::MAX).await;
                    Ok(())
                },
            )
            .resource_template(
                ResourceTemplate::new("note://{name}", "note"),
                async |Note { name }, _| Ok(name),
            )
            .build()
            .unwrap();

        let socket = TcpSocket::new_v4().unwrap();
        socket.set_send_buffer_size(SOCKET_BUFFER).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let service = McpService::new(server.clone());
        let router = axum::Router::new()
            .route_service("/impatient", service.clone().upload_timeout(Duration::from_secs(2)))
            .route_service("/private", service.clone().authenticator(ApiKeys::new()))
            .route_service("/mcp", service);
        tokio::spawn(axum::serve(socket.listen(4096).unwrap(), router).into_future());
        Self {
            server,
            address,
            notifier,
            ledger,
        }
    }
}

async fn wait(Pause { ms }: Pause, cx: Context<Ledger>) -> Result<&'static str, Error> {
    cx.progress(Progress::new(1));
    if ms > 0 {
        sleep(Duration::from_millis(ms)).await;
    }
    cx.state().update(&cx, |entry| entry.worked = true);
    Ok("waited")
}

/// Sends 16 MiB from a task of its own, which a stalled reader does not hold back, and never returns.
async fn flood(Nothing {}: Nothing, cx: Context<Ledger>) -> Result<(), Error> {
    tokio::spawn(async move {
        chatter(&cx, 2048).await;
        cx.state().update(&cx, |entry| entry.worked = true);
    });
    pending().await
}

async fn chatter(cx: &Context<Ledger>, steps: u32) {
    let text = "x".repeat(4096);
    for step in 0..steps {
        cx.progress(Progress::new(step).message(&text));
        cx.log(LogLevel::Error, &*text);
        yield_now().await;
    }
}

/// An entry for each request id, allocated beforehand so that it does not count as the server's memory.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<Mutex<Vec<Entry>>>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    pub(crate) starts: u8,
    /// Whether the handler got to the end of its work.
    pub(crate) worked: bool,
    pub(crate) audits: u8,
    pub(crate) outcome: Option<OutcomeKind>,
}

impl Ledger {
    fn update(&self, call: &CallInfo, change: impl FnOnce(&mut Entry)) {
        change(&mut self.0.lock().unwrap()[call.request_id().as_u64().unwrap() as usize]);
    }

    pub(crate) fn entry(&self, id: usize) -> Entry {
        self.0.lock().unwrap()[id]
    }

    pub(crate) fn count(&self, test: impl Fn(&Entry) -> bool) -> usize {
        self.0.lock().unwrap().iter().filter(|entry| test(entry)).count()
    }

    /// Waits until exactly so many calls pass the test.
    pub(crate) async fn reaches(&self, calls: usize, test: impl Fn(&Entry) -> bool) {
        until(|| match self.count(&test) {
            found if found == calls => Ok(()),
            found => Err(format!("{found} calls got that far, not {calls}")),
        })
        .await;
    }

    /// A call that was refused is audited without having started.
    pub(crate) fn assert_balanced(&self) {
        for (id, entry) in self.0.lock().unwrap().iter().enumerate() {
            assert!(
                entry.starts <= entry.audits && entry.audits <= 1,
                "call {id} was not audited once: {entry:?}"
            );
        }
    }
}

impl Interceptor for Ledger {
    async fn before(&self, call: &CallInfo) -> Result<(), Error> {
        self.update(call, |entry| entry.starts += 1);
        Ok(())
    }

    fn after(&self, call: &CallInfo, outcome: &Outcome) {
        // An audit log reads these, which are parsed on demand.
        std::hint::black_box((call.arguments(), call.meta()));
        self.update(call, |entry| {
            (entry.audits, entry.outcome) = (entry.audits + 1, Some(outcome.kind()))
        });
    }
}
