//! A task is its caller's alone, and its worker is held to that caller's policy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Error, McpService, NoArgs, Tasks};
use serde_json::{Value, json};

use super::{declaring, job, on};
use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::Name;

#[derive(Clone)]
struct Token(&'static str);

fn ada() -> Caller {
    Caller::new("ada")
        .with_tenant("acme")
        .with_scopes(["export"])
        .with_extra(Token("canary"))
}

#[tokio::test]
async fn someone_elses_task_is_like_an_unknown_one() {
    let server = on(Tasks::in_memory())
        .tool(job("job").public(), async |_: NoArgs, _| Ok(()))
        .build()
        .unwrap();
    let client = |caller| TestClient::new(&server).caller(caller);
    let task = client(ada()).start_task("job", json!({})).await.unwrap();
    let unknown = client(ada())
        .request("tasks/get", json!({ "taskId": "A".repeat(24) }))
        .await
        .unwrap_err();
    for other in [
        ada().with_subject("bob"),
        ada().with_tenant("other"),
        Caller::new("ada"),
        Caller::anonymous(),
    ] {
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            let error = client(other.clone())
                .request(method, json!({ "taskId": task.id() }))
                .await
                .unwrap_err();
            assert_eq!((error.code(), error.message()), (Some(-32602), unknown.message()));
        }
    }
    assert_eq!(task.get().await.unwrap()["status"], "working");
}

#[tokio::test]
async fn the_worker_has_the_caller_but_only_the_extras_that_the_hook_restores() {
    let restoring = Tasks::in_memory().restore_caller(async |caller| Ok(caller.with_extra(Token("fresh"))));
    let refusing = Tasks::in_memory().restore_caller(async |_| Err(Error::denied("she has left")));
    for (tasks, expected) in [
        (Tasks::in_memory(), r#"Some("acme") Some("ada") ["export"] None 0"#),
        (restoring, r#"Some("acme") Some("ada") ["export"] Some("fresh") 0"#),
        (refusing, "not permitted"),
    ] {
        let server = on(tasks).tool(job("who"), async |_: NoArgs, cx| {
            let (caller, headers) = (cx.caller(), cx.headers().len());
            let token = caller.extra::<Token>().map(|token| token.0);
            Ok(format!(
                "{:?} {:?} {:?} {token:?} {headers}",
                caller.tenant(),
                caller.subject(),
                caller.scopes()
            ))
        });
        let headers = [(http::header::AUTHORIZATION, "Bearer canary".parse().unwrap())]
            .into_iter()
            .collect();
        let client = TestClient::new(&server.build().unwrap()).caller(ada()).headers(headers);
        let said = client
            .call::<String>("who", json!({}))
            .await
            .unwrap_or_else(|error| error.message().into());
        assert_eq!(said, expected);
    }
}

#[tokio::test]
async fn a_task_waits_out_a_hook_that_cannot_reach_its_database() {
    let is_down = Arc::new(AtomicBool::new(true));
    let tasks = Tasks::in_memory().restore_caller(async move |caller| {
        if is_down.swap(false, SeqCst) {
            return Err("the database is down".into());
        }
        Ok(caller)
    });
    let server = on(tasks).tool(job("job"), async |_: NoArgs, _| Ok("ran"));
    let client = TestClient::new(&server.build().unwrap()).caller(ada());
    let task = client.start_task("job", json!({})).await.unwrap();
    assert!(task.run().await.unwrap_err().message().contains("restore_caller"));
    assert_eq!(task.finish::<String>().await.unwrap(), "ran");
}

#[tokio::test]
async fn permission_is_checked_again_for_each_request_and_each_run() {
    let is_allowed = Arc::new(AtomicBool::new(true));
    let database = is_allowed.clone();
    let tool = job("job")
        .scope("export")
        .authorize(async move |_| Ok(database.load(SeqCst)));
    let server = on(Tasks::in_memory())
        .tool(tool, async |_: NoArgs, _| Ok("ran"))
        .build()
        .unwrap();
    let task = TestClient::new(&server)
        .caller(ada())
        .start_task("job", json!({}))
        .await
        .unwrap();

    let unscoped = TestClient::new(&server).caller(Caller::new("ada").with_tenant("acme"));
    assert_eq!(
        unscoped
            .request("tasks/get", json!({ "taskId": task.id() }))
            .await
            .unwrap_err()
            .code(),
        Some(403)
    );
    is_allowed.store(false, SeqCst);
    assert!(task.run().await.unwrap_err().message().contains("no such task"));
    is_allowed.store(true, SeqCst);
    assert_eq!(task.finish::<String>().await.unwrap_err().message(), "not permitted");
}

#[tokio::test]
async fn arguments_are_validated_and_confirmed_before_there_is_a_task() {
    let backend = Remote::new();
    let server = on(Tasks::new(backend.clone())).tool(job("job").confirm("Sure?"), async |Name { name }, _| Ok(name));
    let client = TestClient::new(&server.build().unwrap());
    let answering = |confirm| {
        client.clone().answer(
            "mcp.confirm",
            json!({ "action": "accept", "content": { "confirm": confirm } }),
        )
    };
    assert!(
        answering(true)
            .call::<Value>("job", json!({}))
            .await
            .unwrap_err()
            .message()
            .contains("name: required")
    );
    assert!(
        answering(false)
            .call::<Value>("job", json!({ "name": "Ada" }))
            .await
            .is_err()
    );
    assert_eq!(backend.take_traffic().writes, 0);

    let task = answering(true)
        .start_task("job", json!({ "name": "Ada" }))
        .await
        .unwrap();
    assert_eq!(task.run().await.unwrap()["status"], "completed");
}

#[tokio::test]
async fn a_listen_does_not_wait_for_ever_for_an_authorizer() {
    let tool = job("job").timeout(Duration::from_millis(100)).authorize(async |cx| {
        if cx.method() == "subscriptions/listen" {
            std::future::pending::<()>().await;
        }
        Ok(true)
    });
    let server = on(Tasks::in_memory()).tool(tool, async |_: NoArgs, _| Ok(()));
    let client = tests::serve(McpService::new(server.build().unwrap())).await;
    let handle = client
        .post(&declaring("tools/call", json!({ "name": "job" })))
        .await
        .json()
        .await;
    let listen = json!({ "notifications": { "taskIds": [handle["result"]["taskId"]] } });
    let reply = client
        .post(&declaring("subscriptions/listen", listen))
        .await
        .text()
        .await;
    assert!(reply.contains("internal error"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_does_not_change_is_not_opened_again_for_whoever_follows_it() {
    let openings = Arc::new(AtomicUsize::new(0));
    let counted = openings.clone();
    let tool = job("job").authorize(async move |_| {
        counted.fetch_add(1, SeqCst);
        Ok(true)
    });
    let server = on(Tasks::in_memory()).tool(tool, async |_: NoArgs, cx| {
        cx.delegate::<(), _, _>(async |_| Ok(())).await
    });
    let client = McpService::new(server.build().unwrap()).test_client();
    let call = json!({ "name": "job", "_meta": { "io.modelcontextprotocol/clientCapabilities": {} } });
    let waiting = tokio::time::timeout(Duration::from_secs(50), client.request("tools/call", call));
    assert!(waiting.await.is_err());
    assert!((3..10).contains(&openings.load(SeqCst)), "{openings:?}");
}
