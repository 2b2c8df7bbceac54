//! The `helpdesk` application, from outside its process.

use std::time::Duration;

use serde_json::{Value, json};
use tests::{Client, Program, modern, tool_call};
use tokio::process::Command;

const HELPDESK: &str = env!("CARGO_BIN_EXE_helpdesk");
const FIXED: [&str; 2] = ["macro_define", "macro_remove"];
const SUBJECTS: [&str; 5] = ["acme/ada", "acme/bob/phone", "zenith/ada", "acme", "/ada"];

fn key(subject: &str) -> String {
    format!("the-key-of-{subject}-0123456789abcdef")
}

async fn start() -> Program {
    let keys = json!(SUBJECTS.map(|subject| json!({ "key": key(subject), "subject": subject })));
    Program::start(HELPDESK, &[], &[("MCP_API_KEYS", &keys.to_string())]).await
}

fn sign_in(helpdesk: &Program, subject: &str) -> Client {
    helpdesk.client.with("x-api-key", &key(subject))
}

/// The names of the tools beside the fixed ones.
async fn macros(client: &Client) -> Vec<String> {
    let reply = client.post(&modern("tools/list", json!({}))).await.json().await;
    let tools = reply["result"]["tools"].as_array().unwrap();
    let names = tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned());
    let (fixed, macros): (Vec<_>, _) = names.partition(|name| FIXED.contains(&name.as_str()));
    assert_eq!(fixed, FIXED);
    macros
}

/// The text of a result, or of a tool error.
async fn call(client: &Client, tool: &str, arguments: Value) -> Result<String, String> {
    let reply = client.post(&tool_call(tool, arguments)).await.json().await;
    let text = reply["result"]["content"][0]["text"].as_str();
    let text = text.unwrap_or_else(|| panic!("{reply}")).to_owned();
    if reply["result"]["isError"] == true {
        Err(text)
    } else {
        Ok(text)
    }
}

async fn define(client: &Client, name: &str, text: &str) -> Result<String, String> {
    call(
        client,
        "macro_define",
        json!({ "name": name, "description": "A reply.", "text": text }),
    )
    .await
}

async fn remove(client: &Client, name: &str) -> Result<String, String> {
    call(client, "macro_remove", json!({ "name": name })).await
}

async fn assert_unknown(client: &Client, tool: &str) {
    let reply = client.post(&tool_call(tool, json!({}))).await.json().await;
    assert_eq!(reply["error"]["code"], -32602, "{reply}");
}

#[tokio::test]
async fn a_macro_belongs_to_its_whole_tenant_and_to_no_other() {
    let helpdesk = start().await;
    let [ada, bob, rival] = ["acme/ada", "acme/bob/phone", "zenith/ada"].map(|subject| sign_in(&helpdesk, subject));
    define(&ada, "greet", "Hello from Acme 茶").await.unwrap();
    assert_eq!(macros(&bob).await, ["greet"]);
    assert!(macros(&rival).await.is_empty());
    assert_unknown(&rival, "greet").await;
    assert_eq!(
        remove(&rival, "greet").await.unwrap_err(),
        "there is no macro of that name"
    );

    define(&rival, "greet", "Hello from Zenith").await.unwrap();
    assert_eq!(call(&bob, "greet", json!({})).await.unwrap(), "Hello from Acme 茶");
    assert_eq!(call(&rival, "greet", json!({})).await.unwrap(), "Hello from Zenith");

    remove(&bob, "greet").await.unwrap();
    assert!(macros(&ada).await.is_empty());
    assert_unknown(&ada, "greet").await;
    assert_eq!(call(&rival, "greet", json!({})).await.unwrap(), "Hello from Zenith");
}

#[tokio::test]
async fn defining_a_macro_again_replaces_it() {
    let helpdesk = start().await;
    let ada = sign_in(&helpdesk, "acme/ada");
    for text in ["first", "second"] {
        define(&ada, "greet", text).await.unwrap();
        assert_eq!(call(&ada, "greet", json!({})).await.unwrap(), text);
    }
    assert_eq!(macros(&ada).await, ["greet"]);
}

#[tokio::test]
async fn a_bad_definition_is_explained_and_stores_nothing() {
    let helpdesk = start().await;
    let ada = sign_in(&helpdesk, "acme/ada");
    for (name, description, text, expected) in [
        ("", "A reply.", "", "`name` must be"),
        ("two words", "A reply.", "", "`name` must be"),
        ("茶", "A reply.", "", "`name` must be"),
        (&"n".repeat(65), "A reply.", "", "`name` must be"),
        ("macro_define", "A reply.", "", "has the same name as another"),
        ("macro_remove", "A reply.", "", "has the same name as another"),
        ("greet", "", "", "`greet` has no description"),
        ("greet", " \n", "", "`greet` has no description"),
        ("greet", &"d".repeat(1025), "", "at most 1024 bytes"),
        ("greet", "A reply.", &"t".repeat(16_385), "at most 16384 bytes"),
    ] {
        let arguments = json!({ "name": name, "description": description, "text": text });
        let error = call(&ada, "macro_define", arguments).await.unwrap_err();
        assert!(error.contains(expected), "{name}: {error}");
        assert!(!error.contains(".rs"), "{name}: {error}");
        assert_eq!(remove(&ada, name).await.unwrap_err(), "there is no macro of that name");
    }
    assert!(macros(&ada).await.is_empty());

    let (name, text) = ("n".repeat(64), "t".repeat(16_384));
    let largest = json!({ "name": name, "description": "d".repeat(1024), "text": text });
    call(&ada, "macro_define", largest).await.unwrap();
    assert_eq!(call(&ada, &name, json!({})).await.unwrap(), text);
}

#[tokio::test]
async fn a_full_tenant_can_replace_a_macro_but_not_add_one() {
    let helpdesk = start().await;
    let ada = sign_in(&helpdesk, "acme/ada");
    for number in 0..100 {
        define(&ada, &format!("m{number}"), "text").await.unwrap();
    }
    assert!(define(&ada, "extra", "text").await.unwrap_err().contains("100 macros"));
    define(&ada, "m0", "new").await.unwrap();
    define(&sign_in(&helpdesk, "zenith/ada"), "extra", "text")
        .await
        .unwrap();
    remove(&ada, "m0").await.unwrap();
    define(&ada, "extra", "text").await.unwrap();
}

#[tokio::test]
async fn a_caller_without_a_tenant_is_refused() {
    let helpdesk = start().await;
    for client in [
        helpdesk.client.clone(),
        sign_in(&helpdesk, "acme"),
        sign_in(&helpdesk, "/ada"),
    ] {
        assert_eq!(client.post(&modern("tools/list", json!({}))).await.status, 401);
    }
}

#[tokio::test]
async fn it_does_not_start_without_keys() {
    let output = Command::new(HELPDESK)
        .arg("127.0.0.1:0")
        .env_clear()
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(Duration::from_secs(60), output)
        .await
        .expect("it did not end")
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("set `MCP_API_KEYS`"));
}

#[tokio::test]
async fn the_articles_are_listed_and_read_by_those_who_sign_in() {
    let helpdesk = start().await;
    let ada = sign_in(&helpdesk, "acme/ada");
    let list = ada.post(&modern("resources/list", json!({}))).await.json().await;
    let uri = &list["result"]["resources"][2]["uri"];
    assert_eq!(uri, "articles:///macros/Limits%20%26%20names.md");

    let read = modern("resources/read", json!({ "uri": uri }));
    let article = ada.post(&read).await.json().await["result"]["contents"][0].take();
    assert_eq!(article["mimeType"], "text/markdown");
    assert!(article["text"].as_str().unwrap().starts_with("# Limits and names"));
    assert_eq!(helpdesk.client.post(&read).await.status, 401);

    let outside = modern("resources/read", json!({ "uri": "articles:///%2e%2e/mcp.rs" }));
    assert_eq!(ada.post(&outside).await.json().await["error"]["code"], -32602);
}

#[tokio::test]
async fn a_definition_is_an_event_for_its_whole_tenant_and_for_no_other() {
    let helpdesk = start().await;
    let [ada, colleague, stranger] = [0, 1, 2].map(|index| sign_in(&helpdesk, SUBJECTS[index]));
    let poll = async |client: &Client, cursor: &Value| {
        let request = modern("events/poll", json!({ "name": "macro.defined", "cursor": cursor }));
        client.post(&request).await.json().await["result"].take()
    };
    let start = poll(&colleague, &Value::Null).await["cursor"].take();
    define(&ada, "greet", "Hello!").await.unwrap();
    assert_eq!(
        poll(&colleague, &start).await["events"][0]["data"],
        json!({ "name": "greet" })
    );
    assert_eq!(poll(&stranger, &start).await["events"], json!([]));
}
