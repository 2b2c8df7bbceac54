//! Two tenants with the same subject and the same keys, of which neither may learn anything of the other.

use fastrand::Rng;
use mcp_tower::auth::ApiKeys;
use mcp_tower::testing::TestClient;
use mcp_tower::{
    Caller, Catalog, Change, Context, Error, Group, McpService, NoArgs, Notifier, Prompt, Resource, Server, Sessions,
    Tasks, Tool,
};
use serde_json::{Value, json};

use super::{Desk, client, saying};
use crate::fixtures::access::bearing;
use crate::fixtures::handlers::{ask_name, named};
use crate::fixtures::peer::{asks_anything, initialize};

const TENANTS: [&str; 2] = ["acme", "bolt"];
const NAMES: [&str; 3] = ["red", "green", "blue"];

/// Every item's description and output name its tenant.
async fn source(cx: Context<Desk>) -> Result<Option<Catalog>, Error> {
    let tenant = cx.caller().tenant().unwrap().to_owned();
    let (version, names) = cx.state().rows(&tenant);
    let items = move |group: Group, name: &String| {
        let (own, about) = (tenant.clone(), format!("The {name} of {tenant}."));
        let (choice, contents) = (own.clone(), own.clone());
        let prompt = Prompt::new(name, &about).optional_argument("a", "");
        group
            .merge(saying(Tool::new(name, &about), &own))
            .merge(saying(Tool::new(format!("{name}_job"), &about).task(), &own))
            .resource(Resource::new(format!("doc://{name}"), &about), async move |_| {
                Ok(contents)
            })
            .prompt(
                prompt.complete("a", async move |_, _| Ok(vec![choice])),
                async move |_: Value, _| Ok(own),
            )
    };
    Ok(Some(Catalog::new("same", version, async move || {
        Ok(names.iter().fold(Group::new(), items))
    })))
}

/// A cache this small evicts all the time.
fn server(desk: &Desk, notifier: &Notifier) -> Server {
    let server = Server::builder("desk", "1").state(desk.clone()).catalogs(source);
    let server = server
        .tool_search()
        .tasks(Tasks::in_memory())
        .notifier(notifier.clone())
        .max_cached_items(16);
    let asking = Tool::new("ask", "Ask.");
    server
        .tool(asking, async |_: NoArgs, cx| ask_name(&cx, "who").await)
        .build()
        .unwrap()
}

async fn serve(server: &Server) -> [tests::Client; 3] {
    let key = |name: &str| format!("{name}-0123456789abcdef0123456789abcdef");
    let callers = [("acme", "ada"), ("bolt", "ada"), ("acme", "eve")];
    let keys = callers.iter().fold(ApiKeys::new(), |keys, (tenant, subject)| {
        keys.key(
            key(&format!("{tenant}{subject}")),
            Caller::new(*subject).with_tenant(*tenant),
        )
    });
    let service = McpService::new(server.clone())
        .authenticator(keys)
        .sessions(Sessions::new());
    let client = tests::serve(service).await;
    callers.map(|(tenant, subject)| bearing(&client, &key(&format!("{tenant}{subject}"))))
}

async fn listen(client: &tests::Client) -> tests::Reply {
    let filter = json!({ "notifications": { "toolsListChanged": true, "promptsListChanged": true } });
    let mut stream = client.post(&tests::modern("subscriptions/listen", filter)).await;
    stream.event().await.unwrap();
    stream
}

/// Announces a change to everyone, and counts for each stream the changes of tools that came before it.
async fn heard(notifier: &Notifier, streams: &mut [tests::Reply]) -> Vec<usize> {
    notifier.announce(Change::Prompts).await.unwrap();
    let mut counts = Vec::new();
    for stream in streams {
        let mut count = 0;
        while stream.event().await.unwrap()["method"] == "notifications/tools/list_changed" {
            count += 1;
        }
        counts.push(count);
    }
    counts
}

/// All that a request about `name` shows its caller.
async fn probe(client: &TestClient, name: &str, which: usize) -> String {
    let reference = json!({ "type": "ref/prompt", "name": name });
    let (method, params) = match which {
        0 => ("tools/list", json!({})),
        1 => ("prompts/list", json!({})),
        2 => ("resources/list", json!({})),
        3 => ("tools/call", json!({ "name": name })),
        4 => ("prompts/get", json!({ "name": name })),
        5 => ("resources/read", json!({ "uri": format!("doc://{name}") })),
        6 => (
            "completion/complete",
            json!({ "ref": reference, "argument": { "name": "a", "value": "" } }),
        ),
        7 => (
            "tools/call",
            json!({ "name": "search_tools", "arguments": { "query": name } }),
        ),
        _ => (
            "tools/call",
            json!({ "name": "call_tool", "arguments": { "name": name } }),
        ),
    };
    format!("{:?}", client.request(method, params).await)
}

#[tokio::test]
async fn no_tenant_learns_of_anothers_items() {
    for seed in 0..4 {
        let (mut rng, desk, notifier) = (Rng::with_seed(seed), Desk::default(), Notifier::new());
        let server = server(&desk, &notifier);
        let [acme, bolt, _] = serve(&server).await;
        let mut streams = [listen(&acme).await, listen(&bolt).await];
        for step in 0..150 {
            let (who, name) = (rng.usize(..2), rng.choice(NAMES).unwrap());
            let (tenant, other) = (TENANTS[who], TENANTS[1 - who]);
            let (own, names) = (client(&server, tenant), desk.rows(tenant).1);
            let place = format!("seed {seed}, step {step}");
            match rng.usize(..13) {
                which @ ..9 => {
                    let shown = probe(&own, name, which).await;
                    let is_due = if which < 3 {
                        !names.is_empty()
                    } else {
                        names.contains(name)
                    };
                    assert_eq!(
                        (shown.contains(tenant), shown.contains(other)),
                        (is_due, false),
                        "{place}: {shown}"
                    );
                }
                9 => match own.start_task(&format!("{name}_job"), json!({})).await {
                    Ok(task) => {
                        let stranger = client(&server, other);
                        for method in ["tasks/get", "tasks/cancel"] {
                            let error = stranger
                                .request(method, json!({ "taskId": task.id() }))
                                .await
                                .unwrap_err();
                            assert!(error.message().contains("no such task"), "{place}");
                        }
                        // The service's workers run it.
                        while task.get().await.unwrap()["status"] == "working" {
                            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                        }
                        assert_eq!(task.finish::<String>().await.unwrap(), tenant, "{place}");
                    }
                    Err(error) => assert!(!names.contains(name), "{place}: {error}"),
                },
                _ => {
                    desk.toggle(tenant, name);
                    notifier.announce(Change::Tools.for_tenant(tenant)).await.unwrap();
                    assert_eq!(heard(&notifier, &mut streams).await, [1 - who, who], "{place}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_change_for_a_caller_reaches_that_subject_of_that_tenant() {
    let notifier = Notifier::new();
    let [ada, namesake, eve] = serve(&server(&Desk::default(), &notifier)).await;
    let mut streams = [listen(&ada).await, listen(&namesake).await, listen(&eve).await];
    for (change, expected) in [
        (
            Change::Tools.for_caller(&Caller::new("ada").with_tenant("acme")),
            [1, 0, 0],
        ),
        (Change::Tools.for_caller(&Caller::new("ada")), [0, 0, 0]),
        (Change::Tools.for_tenant("acme"), [1, 0, 1]),
        (Change::Tools.for_tenant("acme").for_tenant("bolt"), [0, 0, 0]),
    ] {
        notifier.announce(change).await.unwrap();
        assert_eq!(heard(&notifier, &mut streams).await, expected);
    }
}

#[tokio::test]
async fn namesakes_share_no_session_and_no_sealed_state() {
    let server = server(&Desk::default(), &Notifier::new());
    let [ada, namesake, _] = serve(&server).await;
    let opened = ada.post(&initialize("2025-11-25", &json!({}))).await;
    let ping = tests::legacy("ping", json!({}));
    for (client, status) in [(&ada, 200), (&namesake, 404)] {
        let client = client.with("mcp-session-id", opened.header("mcp-session-id"));
        assert_eq!(client.post(&ping).await.status, status);
    }

    let mut call = tests::modern("tools/call", json!({ "name": "ask" }));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = asks_anything();
    call["params"]["requestState"] = ada.post(&call).await.json().await["result"]["requestState"].take();
    call["params"]["inputResponses"] = json!({ "who": named("Bob") });
    assert_eq!(namesake.post(&call).await.json().await["error"]["code"], -32602);
    assert_eq!(
        ada.post(&call).await.json().await["result"]["content"][0]["text"],
        "Bob"
    );
}

#[tokio::test]
async fn namesakes_share_no_allowance() {
    let server = Server::builder("desk", "1").tasks(Tasks::in_memory().max_per_caller(1));
    let server = server
        .merge(saying(Tool::new("job", "Work.").task(), ""))
        .build()
        .unwrap();
    for (tenant, code) in [("acme", None), ("acme", Some(429)), ("bolt", None)] {
        let started = client(&server, tenant).start_task("job", json!({})).await.map(drop);
        assert_eq!(started.err().and_then(|error| error.code()), code);
    }
}
