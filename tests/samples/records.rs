//! The server whose tasks the samples of record format 1 have, and what must become of those.
//!
//! Release 889be20 wrote them, with a lifetime of ten years. Each task that had begun had stored its step as `old`.

use std::time::{Duration, Instant};

use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Context, Error, Server, Tasks, Tool};
use serde_json::{Value, json};

async fn work(arguments: Value, cx: Context) -> Result<String, Error> {
    let first: String = cx.step("first", async || Ok("new".to_owned())).await?;
    let second = match arguments["then"].as_str() {
        Some("ask") => {
            cx.elicit::<Name>("who", "Who is there?")
                .await?
                .accepted()
                .unwrap()
                .name
        }
        Some("delegate") => cx.delegate(async |_| Err("it was delegated again".into())).await?,
        _ => "done".to_owned(),
    };
    Ok(format!("{first} {second}"))
}

#[derive(serde::Deserialize, mcp_tower::schemars::JsonSchema)]
#[schemars(crate = "mcp_tower::schemars")]
struct Name {
    name: String,
}

pub(crate) fn server(tasks: Tasks) -> Server {
    let schema = json!({ "type": "object", "properties": { "then": { "type": "string" } } });
    let tool = |name| Tool::new(name, "Works.").task().input_schema(schema.clone());
    let server = Server::builder("shop", "1.0").state_keys([[7; 32]]).tasks(tasks);
    let server = server
        .tool(tool("again").idempotent(true), work)
        .tool(tool("once"), work);
    server.build().unwrap()
}

/// `ids` has the id of the task that was left in each state. Each is woken, as it would be on Lambda.
pub(crate) async fn assert_all_go_on(server: &Server, ids: &Value) {
    let ada = TestClient::new(server).caller(Caller::new("ada").with_tenant("acme"));
    let answers = json!({ "who": { "action": "accept", "content": { "name": "Ada" } } });
    let update = json!({ "taskId": ids["asking"], "inputResponses": answers });
    ada.request("tasks/update", update).await.unwrap();
    assert!(
        server
            .complete_task(ids["delegated"].as_str().unwrap(), "film")
            .await
            .unwrap()
    );

    for (state, status, text) in [
        ("completed", "completed", "old done"),
        ("failed", "failed", "internal error"),
        ("cancelled", "cancelled", ""),
        ("queued", "completed", "new done"),
        ("running", "completed", "old done"),
        ("running once", "failed", "outcome is unknown"),
        ("asking", "completed", "old Ada"),
        ("delegated", "completed", "old film"),
    ] {
        let (id, deadline) = (ids[state].as_str().unwrap(), Instant::now() + Duration::from_secs(60));
        while !server.run_task(id, deadline).await {
            assert!(Instant::now() < deadline, "{state}");
        }
        let get = json!({ "taskId": id });
        let task = ada.request("tasks/get", get.clone()).await.unwrap();
        assert!(
            task["status"] == status && task.to_string().contains(text),
            "{state}: {task}"
        );
        let stranger = TestClient::new(server).caller(Caller::new("ada"));
        assert!(stranger.request("tasks/get", get).await.is_err());
    }
}
