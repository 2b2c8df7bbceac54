//! Tasks that wait without a worker: for their next attempt, or for a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_tower::tasks::Status;
use mcp_tower::testing::TestClient;
use mcp_tower::{Error, Json, McpService, NoArgs, Tasks};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{job, on, with_status};
use crate::fixtures::access::Trail;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_passing_error_is_tried_again_with_backoff_and_repeats_no_step() {
    let (trail, starts) = (Trail::default(), Arc::new(Mutex::new(Vec::new())));
    let times = starts.clone();
    let server = on(Tasks::default()).state(trail.clone());
    let server = server.tool(job("export").idempotent(true), async move |_: NoArgs, cx| {
        cx.step("read", async || {
            cx.state().add("read");
            Ok(())
        })
        .await?;
        let mut times = times.lock().unwrap();
        times.push(Instant::now());
        if times.len() < 4 {
            Err("the connection was reset".into())
        } else {
            Ok("done")
        }
    });
    let service = McpService::new(server.build().unwrap());
    let task = service.test_client().start_task("export", json!({})).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let waiting = service.server().task(task.id()).await.unwrap().unwrap();
    assert_eq!(
        (waiting.status, waiting.error.as_deref()),
        (Status::Queued, Some("the connection was reset"))
    );
    assert_eq!(task.get().await.unwrap()["status"], "working");

    assert_eq!(task.finish::<String>().await.unwrap(), "done");
    let starts = starts.lock().unwrap().clone();
    let waits = starts.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f32().round());
    assert_eq!(waits.collect::<Vec<_>>(), [2.0, 4.0, 8.0]);
    assert_eq!(trail.take(), ["read"]);
}

#[tokio::test]
async fn only_an_internal_error_of_an_idempotent_task_is_tried_again() {
    type Fail = fn() -> Result<Json<f32>, Error>;
    let cases: [(bool, Fail, usize); 5] = [
        (true, || Err("down".into()), 5),
        (false, || Err("down".into()), 1),
        (true, || Err(Error::tool("no stock")), 1),
        (true, || Err(Error::denied("not hers")), 1),
        (true, || std::panic::resume_unwind(Box::new("a bug")), 1),
    ];
    for (is_idempotent, fail, runs) in cases {
        let trail = Trail::default();
        let server = on(Tasks::default()).state(trail.clone());
        let server = server.tool(job("job").idempotent(is_idempotent), async move |_: NoArgs, cx| {
            cx.state().add("ran");
            fail()
        });
        let client = TestClient::new(&server.build().unwrap());
        let error = client.call::<Value>("job", json!({})).await.unwrap_err();
        assert_eq!(trail.take().len(), runs, "{error}");
    }
}

fn reminders(tasks: Tasks, trail: &Trail) -> mcp_tower::Server {
    let server = on(tasks)
        .state(trail.clone())
        .tool(job("quick"), async |_: NoArgs, _| Ok("quick"))
        .tool(job("forever"), async |_: NoArgs, cx| {
            cx.sleep("long", Duration::MAX).await
        })
        .tool(job("remind"), async |_: NoArgs, cx| {
            let remind = async |name: &str, time| {
                cx.sleep(format!("until {name}"), time).await?;
                cx.step(name, async || {
                    cx.state().add(name);
                    Ok(())
                })
                .await
            };
            tokio::try_join!(remind("late", 2 * HOUR), remind("early", HOUR))?;
            Ok("reminded")
        });
    server.build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_handler_sleeps_for_hours_without_holding_a_worker() {
    let trail = Trail::default();
    let service = McpService::new(reminders(Tasks::default().workers(1), &trail));
    let (client, began) = (service.test_client(), Instant::now());
    let task = client.start_task("remind", json!({})).await.unwrap();
    with_status(service.server(), task.id(), Status::Sleeping).await;
    assert_eq!(client.call::<String>("quick", json!({})).await.unwrap(), "quick");
    assert!(began.elapsed() < Duration::from_secs(5));

    let minute = Duration::from_secs(60);
    for (time, sent) in [
        (HOUR - minute, &[][..]),
        (HOUR + minute, &["early"]),
        (2 * HOUR + minute, &["late"]),
    ] {
        tokio::time::sleep_until(began + time).await;
        assert_eq!(trail.take(), sent);
    }
    assert_eq!(task.finish::<String>().await.unwrap(), "reminded");
    assert_eq!(service.server().task(task.id()).await.unwrap().unwrap().attempts, 3);
}

#[tokio::test]
async fn a_unit_test_skips_a_sleep_and_none_may_outlast_its_task() {
    let trail = Trail::default();
    let client = TestClient::new(&reminders(Tasks::default(), &trail));
    assert_eq!(client.call::<String>("remind", json!({})).await.unwrap(), "reminded");
    assert_eq!(trail.take(), ["early", "late"]);
    let error = client.call::<()>("forever", json!({})).await.unwrap_err();
    assert!(error.message().contains("would expire"), "{error}");
}
