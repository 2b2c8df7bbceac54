//! A task that goes on skips the steps that it has finished.

use mcp_tower::testing::TestClient;
use mcp_tower::{CallInfo, Context, Error, Interceptor, Json, McpService, Next, NoArgs, Reply, Server, Tasks, Tool};
use serde_json::{Value, json};
use tests::serve;

use super::{declaring, job, on};
use crate::fixtures::access::Trail;
use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::{Name, Probe, ask_name, named, text};
use crate::fixtures::peer::{Peer, Way};

async fn three_steps(_: NoArgs, cx: Context<Trail>) -> Result<Json<u32>, Error> {
    let mut sum = 0;
    for step in 1..=3 {
        sum += cx
            .step(step.to_string(), async || {
                cx.state().add(step.to_string());
                Ok(step)
            })
            .await?;
    }
    Ok(Json(sum))
}

fn client(tasks: Tasks, tool: Tool) -> (Trail, TestClient) {
    let trail = Trail::default();
    let server = on(tasks).state(trail.clone()).tool(tool, three_steps);
    (trail, TestClient::new(&server.build().unwrap()))
}

#[tokio::test]
async fn an_idempotent_task_goes_on_after_each_death_and_repeats_no_step() {
    let (trail, client) = client(Tasks::in_memory().max_attempts(2), job("sum").idempotent(true));
    let task = client.start_task("sum", json!({})).await.unwrap();
    // Each run stores a step, so none counts against the attempts of the next.
    for _ in 0..3 {
        assert_eq!(task.kill_after_steps(1).await.unwrap()["status"], "working");
    }
    assert_eq!(task.finish::<u32>().await.unwrap(), 6);
    assert_eq!(trail.take(), ["1", "2", "3"]);
}

#[tokio::test]
async fn any_other_task_fails_and_says_that_its_outcome_is_unknown() {
    let (trail, client) = client(Tasks::in_memory(), job("sum"));
    let task = client.start_task("sum", json!({})).await.unwrap();
    task.kill_after_steps(1).await.unwrap();
    assert!(
        task.finish::<u32>()
            .await
            .unwrap_err()
            .message()
            .contains("outcome is unknown")
    );
    assert_eq!(trail.take(), ["1"]);
}

#[tokio::test]
async fn a_task_that_makes_no_headway_is_given_up() {
    let (_, client) = client(Tasks::in_memory().max_attempts(3), job("sum").read_only());
    let task = client.start_task("sum", json!({})).await.unwrap();
    for status in ["working", "working", "failed"] {
        assert_eq!(task.kill_after_steps(0).await.unwrap()["status"], status);
    }
}

#[tokio::test]
async fn outside_a_task_a_step_only_runs() {
    let (trail, client) = client(Tasks::in_memory(), Tool::new("sum", "Add."));
    assert_eq!(client.call::<u32>("sum", json!({})).await.unwrap(), 6);
    assert_eq!(trail.take().len(), 3);
}

#[tokio::test]
async fn a_question_does_not_repeat_the_step_before_it() {
    let trail = Trail::default();
    let server = on(Tasks::in_memory())
        .state(trail.clone())
        .tool(job("book"), async |none: NoArgs, cx| {
            let Json(sum) = three_steps(none, cx.clone()).await?;
            Ok(format!("{sum} for {}", ask_name(&cx, "name").await?))
        });
    let client = TestClient::new(&server.build().unwrap()).answer("name", named("Ada"));
    assert_eq!(client.call::<String>("book", json!({})).await.unwrap(), "6 for Ada");
    assert_eq!(trail.take().len(), 3);
}

#[tokio::test]
async fn steps_belong_to_the_arguments_that_they_ran_with() {
    struct Twice;

    impl Interceptor for Twice {
        async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
            let first = next.run().await?.text();
            Reply::new(first + &next.run_with(json!({ "name": "Bob" })).await?.text())
        }
    }

    let tool = job("echo").interceptor(Twice);
    let server = on(Tasks::in_memory()).tool(tool, async |Name { name }, cx| cx.step("name", async || Ok(name)).await);
    let client = TestClient::new(&server.build().unwrap());
    assert_eq!(
        client.call::<String>("echo", json!({ "name": "Ada" })).await.unwrap(),
        "AdaBob"
    );
}

#[tokio::test]
async fn a_shutdown_hands_a_task_over_between_steps() {
    let (backend, (probe, _)) = (Remote::new(), Probe::builder());
    let instance = || -> Server {
        let server = on(Tasks::new(backend.clone()))
            .state(probe.clone())
            .tool(job("two"), async |_: NoArgs, cx| {
                for step in ["first", "second"] {
                    cx.step(step, async || {
                        cx.state().note(step);
                        cx.state().hold().await;
                        Ok(())
                    })
                    .await?;
                }
                Ok("done")
            });
        server.build().unwrap()
    };
    let old = McpService::new(instance());
    let handle: Value = serve(old.clone())
        .await
        .post(&declaring("tools/call", json!({ "name": "two" })))
        .await
        .json()
        .await;
    probe.sees("first").await;
    tokio::join!(old.shutdown(), async { probe.release() });
    assert_eq!(probe.count("second"), 0);

    probe.release();
    let mut peer = Peer::with_tasks(Way::ModernHttp, &instance()).await;
    let task = json!({ "taskId": handle["result"]["taskId"] });
    assert_eq!(text(&peer.task_with(&task, "status", "completed").await), "done");
    assert_eq!([probe.count("first"), probe.count("second")], [1, 1]);
}

#[tokio::test]
async fn a_key_is_for_one_step_in_a_task_and_outside_one_but_a_failed_step_can_be_retried() {
    for tool in [job("job"), Tool::new("job", "A plain call.")] {
        let server = on(Tasks::in_memory()).tool(tool, async |_: NoArgs, cx| {
            let failed = cx.step("send", async || Err::<u8, _>(Error::tool("not yet"))).await;
            let retried = cx.step("send", async || Ok(1)).await?;
            let repeated = cx.step("send", async || Ok(2)).await;
            Ok(format!("{} {retried} {}", failed.unwrap_err(), repeated.unwrap_err()))
        });
        let said = TestClient::new(&server.build().unwrap())
            .call::<String>("job", json!({}))
            .await;
        assert_eq!(
            said.unwrap(),
            r#"not yet 1 two steps have the key "send"; give each its own"#
        );
    }
}

#[tokio::test]
async fn a_tool_that_is_called_twice_alike_does_its_steps_twice_and_no_more() {
    let trail = Trail::default();
    let server = on(Tasks::in_memory())
        .state(trail.clone())
        .tool(Tool::new("inner", "Three steps."), three_steps)
        .tool(job("outer").idempotent(true), async |_: NoArgs, cx| {
            cx.call_tool("inner", json!({})).await?;
            cx.call_tool("inner", json!({})).await.map(drop)
        });
    let client = TestClient::new(&server.build().unwrap());
    let task = client.start_task("outer", json!({})).await.unwrap();
    task.kill_after_steps(4).await.unwrap();
    task.finish::<Value>().await.unwrap();
    assert_eq!(trail.take(), ["1", "2", "3", "1", "2", "3"]);
}
