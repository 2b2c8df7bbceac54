//! The extension on the wire, over HTTP and stdio.

use std::time::Duration;

use mcp_tower::{Error, Json, McpService, Method, NoArgs, Progress, Server, Tasks, Tool};
use serde_json::{Value, json};
use tests::serve;

use super::{EXTENSION, declaring, job, on};
use crate::fixtures::access::skip;
use crate::fixtures::handlers::{Probe, ask_name, builder, complaint, named, text};
use crate::fixtures::peer::{Peer, Way};

fn server() -> (Probe, Server) {
    let (probe, server) = Probe::builder();
    let server = server
        .tasks(Tasks::in_memory())
        .timeout(Duration::from_secs(30))
        .tool(job("export"), async |_: NoArgs, cx| {
            cx.progress(Progress::new(3).total(12).message("Exporting"));
            cx.state().hold().await;
            Ok(Json(vec![7]))
        })
        .tool(job("refuses"), async |_: NoArgs, _| {
            Err::<(), _>(Error::tool("no stock"))
        })
        .tool(job("breaks"), async |_: NoArgs, _| Err::<(), _>("a secret".into()))
        .tool(job("panics"), async |_: NoArgs, _| Ok(Vec::<String>::new().remove(0)))
        .tool(job("slow").timeout(Duration::from_millis(20)), async |_: NoArgs, _| {
            Ok(std::future::pending::<String>().await)
        })
        .tool(job("asks"), async |_: NoArgs, cx| {
            let (first, second) = tokio::try_join!(ask_name(&cx, "first"), ask_name(&cx, "second"))?;
            Ok(format!("{first} and {second}"))
        })
        .tool(
            Tool::new("decides", "Ask, then work.").may_become_task(),
            async |_: NoArgs, cx| {
                let name = ask_name(&cx, "name").await?;
                cx.become_task().await?;
                Ok(format!("{name} in a task: {}", cx.task_id().is_some()))
            },
        );
    (probe, server.build().unwrap())
}

#[tokio::test]
async fn a_task_reports_progress_outlives_the_servers_timeout_and_ends_with_its_result() {
    for way in Way::MODERN {
        let (probe, server) = server();
        let mut peer = Peer::with_tasks(way, &server).await;
        let task = peer.start_task("export").await;
        let working = peer.task_with(&task, "statusMessage", "Exporting (3 of 12)").await;
        assert_eq!(
            [&working["status"], &working["ttlMs"], &working["pollIntervalMs"]],
            [&json!("working"), &json!(86_400_000), &json!(1000)]
        );
        chrono::DateTime::parse_from_rfc3339(working["createdAt"].as_str().unwrap()).unwrap();

        skip(60).await;
        probe.release();
        let result = peer.task_with(&task, "status", "completed").await["result"].take();
        assert_eq!(result["structuredContent"], json!({ "items": [7] }));
        assert_eq!([probe.count("task"), probe.count("ok"), probe.count("held")], [1, 1, 1]);
    }
}

#[tokio::test]
async fn a_tools_error_completes_a_task_and_an_internal_one_fails_it() {
    for way in Way::MODERN {
        let mut peer = Peer::with_tasks(way, &server().1).await;
        for (tool, told) in [("refuses", "no stock"), ("slow", "timed out")] {
            let task = peer.start_task(tool).await;
            assert!(complaint(&peer.task_with(&task, "status", "completed").await).starts_with(told));
        }
        for tool in ["breaks", "panics"] {
            let task = peer.start_task(tool).await;
            let failed = peer.task_with(&task, "status", "failed").await;
            assert_eq!(failed["error"]["code"], -32603);
            assert!(
                complaint(&failed).starts_with("internal error (reference") && !failed.to_string().contains("secret")
            );
        }
    }
}

#[tokio::test]
async fn cancelling_drops_the_handler_and_is_final() {
    for way in Way::MODERN {
        let (probe, server) = server();
        let mut peer = Peer::with_tasks(way, &server).await;
        let task = peer.start_task("export").await;
        probe.sees("held").await;
        for _ in 0..2 {
            assert_eq!(
                peer.request("tasks/cancel", task.clone()).await["result"]["resultType"],
                "complete"
            );
        }
        probe.sees("cancelled").await;
        probe.release();
        peer.task_with(&task, "status", "cancelled").await;
        assert_eq!(probe.count("ok"), 0);
    }
}

#[tokio::test]
async fn questions_are_answered_one_at_a_time_and_stray_answers_are_ignored() {
    for way in Way::MODERN {
        let mut peer = Peer::with_tasks(way, &server().1).await;
        let task = peer.start_task("asks").await;
        for (open, answers) in [
            (vec!["first", "second"], json!({ "first": named("Ada"), "unasked": 7 })),
            (vec!["second"], json!({ "first": named("Eve"), "second": named("Bob") })),
        ] {
            let asking = peer.task_with(&task, "status", "input_required").await;
            assert_eq!(
                Vec::from_iter(asking["inputRequests"].as_object().unwrap().keys()),
                open
            );
            peer.request(
                "tasks/update",
                json!({ "taskId": task["taskId"], "inputResponses": answers }),
            )
            .await;
        }
        assert_eq!(text(&peer.task_with(&task, "status", "completed").await), "Ada and Bob");
    }
}

#[tokio::test]
async fn a_question_that_changes_is_asked_under_a_new_key() {
    let runs = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let server = on(Tasks::in_memory()).tool(job("fickle"), async move |_: NoArgs, cx| {
        let run = runs.fetch_add(1, std::sync::atomic::Ordering::SeqCst).min(2);
        cx.elicit_url("page", "Open it.", format!("https://example.com/{run}"))
            .await
            .map(drop)
    });
    let mut peer = Peer::with_tasks(Way::ModernHttp, &server.build().unwrap()).await;
    let task = peer.start_task("fickle").await;
    let mut keys = std::collections::HashSet::new();
    for _ in 0..3 {
        let asking = peer.task_with(&task, "status", "input_required").await;
        let key = asking["inputRequests"].as_object().unwrap().keys().next().unwrap();
        assert!(keys.insert(key.clone()), "{key} was used again");
        peer.request(
            "tasks/update",
            json!({ "taskId": task["taskId"], "inputResponses": { key: { "action": "accept" } } }),
        )
        .await;
    }
    peer.task_with(&task, "status", "completed").await;
}

#[tokio::test]
async fn answers_from_before_the_hand_over_reach_the_worker() {
    for way in Way::MODERN {
        let mut peer = Peer::with_tasks(way, &server().1).await;
        let (reply, questions) = peer.call("decides", &named("Ada")).await;
        assert_eq!(questions.len(), 1);
        let task = json!({ "taskId": reply["result"]["taskId"] });
        assert_eq!(
            text(&peer.task_with(&task, "status", "completed").await),
            "Ada in a task: true"
        );
    }
}

#[tokio::test]
async fn a_listener_hears_each_status_until_the_task_ends() {
    for way in Way::MODERN {
        let (probe, server) = server();
        let mut peer = Peer::with_tasks(way, &server).await;
        let id = peer.start_task("export").await["taskId"].take();
        let listen = peer
            .start(
                "subscriptions/listen",
                json!({ "notifications": { "taskIds": [id, "unknown"] } }),
            )
            .await;
        assert_eq!(peer.next().await["params"]["notifications"], json!({ "taskIds": [id] }));
        while peer.next().await["params"]["statusMessage"] != "Exporting (3 of 12)" {}
        probe.release();
        let last = peer.next().await;
        assert_eq!(last["method"], "notifications/tasks");
        assert_eq!(last["params"]["result"]["structuredContent"], json!({ "items": [7] }));
        assert_eq!(
            last["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
            listen
        );
        assert_eq!(peer.next().await["id"], listen);
    }
}

#[tokio::test]
async fn the_methods_need_the_extension_and_a_matching_header() {
    let server = server().1;
    let mut peer = Peer::new(Way::ModernHttp, &server).await;
    let task = json!({ "taskId": "a", "notifications": { "taskIds": ["a"] } });
    for method in ["tasks/get", "tasks/update", "tasks/cancel", "subscriptions/listen"] {
        let error = peer.request(method, task.clone()).await["error"].take();
        assert_eq!(
            error["data"]["requiredCapabilities"],
            json!({ "extensions": { EXTENSION: {} } }),
            "{method}"
        );
    }
    let client = serve(McpService::new(server)).await.with("mcp-name", "b");
    assert_eq!(
        client.post(&declaring("tasks/get", task)).await.json().await["error"]["code"],
        -32020
    );
}

#[tokio::test]
async fn the_names_are_reserved_and_the_capability_belongs_to_a_server_with_tasks() {
    let own = builder().method(Method::new("tasks/get"), async |_: Value, _| Ok(Json(json!({}))));
    assert!(own.build().unwrap_err().to_string().contains("reserved"));
    let mut peer = Peer::with_tasks(Way::ModernHttp, &builder().build().unwrap()).await;
    assert_eq!(peer.request("tasks/get", json!({})).await["error"]["code"], -32601);
    assert_eq!(
        peer.request("server/discover", json!({})).await["result"]["capabilities"],
        json!({})
    );

    let with = builder().tool(job("job"), async |_: NoArgs, _| Ok(()));
    let mut peer = Peer::with_tasks(Way::ModernHttp, &with.build().unwrap()).await;
    let discovered = peer.request("server/discover", json!({})).await;
    assert_eq!(
        discovered["result"]["capabilities"]["extensions"],
        json!({ EXTENSION: {} })
    );
}
