//! Finding and calling unlisted tools.

use mcp_tower::testing::TestClient;
use mcp_tower::{CallInfo, Caller, Catalog, Group, Interceptor, Item, McpService, Outcome, Server, Tasks, Tool};
use serde_json::{Value, json};

use super::{client, saying, serving, tools};
use crate::fixtures::access::{Trail, column};
use crate::fixtures::handlers::{Name, accept, builder, complaint, serve_to_callers, text};
use crate::fixtures::peer::{Peer, Way};

struct Audit(Trail);

impl Interceptor for Audit {
    fn visible(&self, _: &Caller, item: &Item) -> bool {
        item.name() != "invoice_forge"
    }

    fn after(&self, call: &CallInfo, outcome: &Outcome) {
        self.0.add(format!("{} {:?}", call.name().unwrap(), outcome.kind()));
    }
}

fn server(trail: &Trail) -> Server {
    let fixed = [
        Tool::new("invoice_forge", "Send an invoice, send an invoice."),
        Tool::new("sendInvoice", "Mail a bill to a customer."),
        Tool::new("invoice_delete", "Delete an invoice.").confirm("Really?"),
        Tool::new("payroll", "Pay the staff.").scope("admin"),
        Tool::new("archive", "Pack up a year.").task(),
    ];
    let fixed = fixed
        .into_iter()
        .fold(Group::new(), |group, tool| group.merge(saying(tool, "done")));
    let greet = Tool::new("greet", "Welcome a customer.").unlisted();
    let added = || {
        let tools = (1..=7).map(|number| saying(Tool::new(format!("report{number}"), "Chart the weather."), ""));
        tools.fold(Group::new(), Group::merge).unlisted()
    };
    let server = serving(builder(), added)
        .tool_search()
        .tasks(Tasks::in_memory())
        .interceptor(Audit(trail.clone()))
        .merge(fixed.unlisted())
        .tool(greet, async |Name { name }, _| Ok(format!("Hello, {name}")));
    server.build().unwrap()
}

async fn search(client: &TestClient, arguments: Value) -> Value {
    client.call::<Value>("search_tools", arguments).await.unwrap()["tools"].take()
}

#[tokio::test]
async fn only_the_two_tools_are_listed_and_the_calling_one_may_destroy() {
    let server = server(&Trail::default());
    assert_eq!(server.warnings(), [""; 0]);
    let client = client(&server, "acme");
    assert_eq!(tools(&client).await, ["search_tools", "call_tool"]);
    let listed = client.request("tools/list", json!({})).await.unwrap()["tools"].take();
    assert_eq!(listed[0]["annotations"]["readOnlyHint"], true);
    assert_eq!(listed[1]["annotations"]["readOnlyHint"], false);
    assert_eq!(listed[1]["annotations"]["destructiveHint"], true);
    assert_eq!(client.call::<String>("sendInvoice", json!({})).await.unwrap(), "done");
}

#[tokio::test]
async fn search_ranks_stems_of_names_and_descriptions_and_shows_only_what_is_visible() {
    let client = client(&server(&Trail::default()), "acme");
    let names = async |arguments| column(&search(&client, arguments).await, "name");
    assert_eq!(
        names(json!({ "query": "Sending the invoices" })).await,
        ["sendInvoice", "invoice_delete"]
    );
    assert_eq!(names(json!({ "query": "weather" })).await.len(), 5);
    assert_eq!(
        names(json!({ "query": "weather staff", "limit": 2 })).await,
        ["payroll", "report1"]
    );
    for query in ["", "the", "forge", "search tools"] {
        assert_eq!(names(json!({ "query": query })).await, [""; 0]);
    }
    let found = search(&client, json!({ "query": "welcome" })).await;
    assert_eq!(found[0]["description"], "Welcome a customer.");
    assert_eq!(found[0]["inputSchema"]["required"], json!(["name"]));
}

/// The first of the tools are fixed, and the rest are in a catalog.
fn searching(tools: &'static [(&str, &str)]) -> TestClient {
    let group = |tools: &[(&str, &str)]| {
        let tools = tools
            .iter()
            .map(|(name, description)| saying(Tool::new(*name, *description), ""));
        tools.fold(Group::new(), Group::merge)
    };
    let (fixed, added) = tools.split_at(tools.len() / 2);
    let server = builder().tool_search().merge(group(fixed));
    let server = server.catalogs(async move |_| Ok(Some(Catalog::new("", 1, async move || Ok(group(added))))));
    client(&server.build().unwrap(), "acme")
}

async fn assert_first(client: &TestClient, query: &str, expected: &str) {
    assert_eq!(
        search(client, json!({ "query": query })).await[0]["name"],
        expected,
        "{query}"
    );
}

#[tokio::test]
async fn a_tools_name_finds_it_first_in_any_style() {
    const TOOLS: [(&str, &str); 14] = [
        ("get_user_user", "Get a user, as get_user does. Get user."),
        ("get_users", "Get every user."),
        ("getUser", "Fetch."),
        ("addPersonToList", "Add a person."),
        ("turnOff", "Switch the lights."),
        ("me", "Who."),
        ("_", "Odd."),
        (
            "get_user",
            "Fetch one account, with its address, its orders and everything else.",
        ),
        ("addPerson", "Create."),
        ("turnOn", "Switch the lights, after a short delay."),
        ("repos.list-for-org", "Fetch."),
        ("HTTPProxyV2", "Fetch."),
        ("DELETE_ALL", "Wipe."),
        ("youtube", "Watch."),
    ];
    let client = searching(&TOOLS);
    for (name, _) in TOOLS {
        assert_first(&client, name, name).await;
    }
    for (query, expected) in [
        ("add person", "addPerson"),
        (" `add_person` ", "addPerson"),
        ("Get users", "get_users"),
        ("reposListForOrg", "repos.list-for-org"),
        ("http-proxy-v2", "HTTPProxyV2"),
        ("call DELETE_ALL now", "DELETE_ALL"),
        ("something on YouTube", "youtube"),
        ("turn on", "turnOn"),
        ("turn the lights on", "turnOn"),
        ("turn the lights off", "turnOff"),
        ("off", "turnOff"),
    ] {
        assert_first(&client, query, expected).await;
    }
    let found = search(&client, json!({ "query": "get user", "limit": 2 })).await;
    assert_eq!(column(&found, "name"), ["getUser", "get_user"]);
}

#[tokio::test]
async fn a_word_is_found_in_a_script_that_does_not_set_it_apart() {
    let client = searching(&[
        ("a", "주문을 조회합니다"),
        ("b", "주문을 취소합니다"),
        ("c", "ค้นหาสินค้าในคลัง"),
        ("d", "ยกเลิกคำสั่งซื้อของลูกค้า"),
        ("e", "ユーザーをさがします"),
        ("f", "予約をキャンセルします"),
        ("g", "把书导出为PDF文件"),
        ("h", "Réserver un café."),
    ]);
    for (query, expected) in [
        ("주문 취소", "b"),
        ("조회", "a"),
        ("สินค้า", "c"),
        ("ยกเลิก", "d"),
        ("ユーザー", "e"),
        ("キャンセル", "f"),
        ("导出", "g"),
        ("书", "g"),
        ("pdf", "g"),
        ("cafe", "h"),
    ] {
        assert_first(&client, query, expected).await;
    }
}

fn through(name: &str, arguments: &Value) -> Value {
    json!({ "name": "call_tool", "arguments": { "name": name, "arguments": arguments } })
}

#[tokio::test]
async fn a_call_keeps_its_validation_confirmation_and_audit_name() {
    for way in Way::ALL {
        let trail = Trail::default();
        let mut peer = Peer::new(way, &server(&trail)).await;
        let ada = json!({ "name": "Ada" });
        for arguments in [ada.to_string().into(), ada] {
            assert_eq!(
                text(&peer.request("tools/call", through("greet", &arguments)).await),
                "Hello, Ada"
            );
        }
        assert!(complaint(&peer.request("tools/call", through("greet", &Value::Null)).await).contains("name"));
        assert_eq!(trail.take(), ["greet Ok", "greet Ok", "greet Invalid"]);

        let delete = through("invoice_delete", &json!({}));
        let (refused, asked) = peer
            .converse("tools/call", delete.clone(), |_| json!({ "action": "decline" }))
            .await;
        assert!(complaint(&refused).contains("did not confirm") && asked.len() == 1);
        let (confirmed, _) = peer
            .converse("tools/call", delete, |_| accept(json!({ "confirm": true })))
            .await;
        assert_eq!(text(&confirmed), "done");

        for name in ["invoice_forge", "absent"] {
            let reply = peer.request("tools/call", through(name, &json!({}))).await;
            assert_eq!(
                (complaint(&reply), &reply["result"]["isError"]),
                ("not found", &json!(true))
            );
        }
    }
}

#[tokio::test]
async fn a_call_keeps_its_scope_challenge_and_its_task() {
    let server = server(&Trail::default());
    let [_, bob, _] = serve_to_callers(McpService::new(server.clone())).await;
    let reply = bob
        .post(&tests::modern("tools/call", through("payroll", &json!({}))))
        .await;
    assert_eq!(reply.status, 403);
    let direct = bob
        .post(&tests::modern("tools/call", json!({ "name": "payroll" })))
        .await;
    assert_eq!(
        reply.headers.get("www-authenticate"),
        direct.headers.get("www-authenticate")
    );
    let refusal = reply.json().await;
    assert!(complaint(&refusal).ends_with("requires: admin"));
    assert_eq!(refusal, direct.json().await);

    let client = client(&server, "acme");
    let task = client
        .start_task("call_tool", json!({ "name": "archive" }))
        .await
        .unwrap();
    assert_eq!(task.finish::<String>().await.unwrap(), "done");
}
