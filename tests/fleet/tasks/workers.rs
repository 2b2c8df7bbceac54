//! Workers in processes of their own, which are shut down and killed.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep, sleep_until};

use super::app::{Job, ONCE, REPEATABLE, assert_completes, get, instance, settled, start, until_idle};
use super::journal::{Event, Journal};
use super::process::{Process, Role, play_role};
use crate::backend::{Backend, Kind};
use crate::{eventually, on_each_backend};

on_each_backend!(
    a_process_with_no_http_runs_what_the_instances_accept,
    a_shutdown_hands_a_task_over_between_steps,
    a_killed_workers_tasks_all_run_again_within_30_seconds
);

async fn a_process_with_no_http_runs_what_the_instances_accept(kind: Kind) {
    let backend = Backend::up(kind).await;
    let clients = [instance(&backend, 0).await, instance(&backend, 0).await];
    let early = start(&clients[0], ONCE, Job::new("early", 1)).await;
    assert_eq!(get(&clients[1], &early).await["status"], "working");

    let worker = Process::start(&backend, Role::Worker, 4).await;
    assert_completes(&clients[1], &early, "did early").await;
    let late = start(&clients[1], ONCE, Job::new("late", 1)).await;
    assert_completes(&clients[0], &late, "did late").await;
    assert_eq!(Journal::new(backend.folder()).steps(), [(0, worker.id); 2]);
}

async fn a_shutdown_hands_a_task_over_between_steps(kind: Kind) {
    let backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let client = instance(&backend, 0).await;
    let mut old = Process::start(&backend, Role::Worker, 4).await;
    let id = start(&client, ONCE, Job::new("it", 3).held_at(1)).await;
    eventually("the second step runs", async || journal.steps().len() == 2).await;

    let new = Process::start(&backend, Role::Worker, 4).await;
    old.begin_shutdown();
    let is_stopping = async || {
        journal
            .entries()
            .iter()
            .any(|entry| matches!(entry.event, Event::Stopping))
    };
    eventually("the shutdown begins", is_stopping).await;
    journal.release();
    assert!(old.child.wait().await.unwrap().success());
    until_idle(&backend).await;
    assert_completes(&client, &id, "did it").await;
    assert_eq!(journal.steps(), [(0, old.id), (1, old.id), (2, new.id)]);
}

async fn a_killed_workers_tasks_all_run_again_within_30_seconds(kind: Kind) {
    const TASKS: u32 = 200;
    /// Leases are renewed every 3 seconds, so starting the tasks over that time covers the worst moment.
    const SPREAD: Duration = Duration::from_secs(3);

    let backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let client = instance(&backend, 0).await;
    let mut doomed = Process::start(&backend, Role::Worker, 256).await;
    let once = start(&client, ONCE, Job::new("once", 1).held_at(0)).await;
    let began = Instant::now();
    for number in 0..TASKS {
        sleep_until(began + SPREAD * number / TASKS).await;
        let job = Job {
            step_ms: 2000,
            ..Job::new(number, 100)
        };
        start(&client, REPEATABLE, job).await;
    }
    let starts = |process| {
        let start = |entry: super::journal::Entry| match entry.event {
            Event::Started { job } if entry.process == process => Some((job, entry.at)),
            _ => None,
        };
        journal
            .entries()
            .into_iter()
            .filter_map(start)
            .collect::<HashMap<_, _>>()
    };
    eventually("all run", async || starts(doomed.id).len() > TASKS as usize).await;

    let heir = Process::start(&backend, Role::Worker, 256).await;
    let killed_at = SystemTime::now();
    doomed.child.kill().await.unwrap();
    while starts(heir.id).len() < TASKS as usize && killed_at.elapsed().unwrap() < Duration::from_secs(30) {
        sleep(Duration::from_millis(500)).await;
    }
    let resumed = starts(heir.id);
    assert_eq!(resumed.len(), TASKS as usize);
    let longest = resumed.values().max().unwrap().duration_since(killed_at).unwrap();
    println!("the last of {TASKS} tasks ran again after {longest:.1?}");
    assert!(longest < Duration::from_secs(30), "{longest:?}");

    let task = settled(&client, &once).await;
    assert_eq!(task["status"], "failed");
    assert!(
        task["error"]["message"]
            .as_str()
            .unwrap()
            .contains("outcome is unknown")
    );
    assert!(!starts(heir.id).contains_key("once"));
}

/// Each copy of this program runs this test, which has threads to spare for a step that blocks one.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_step_that_blocks_its_thread_for_longer_than_a_lease_runs_once() {
    if play_role().await {
        return;
    }
    let backend = Backend::up(Kind::Redis).await;
    let clients = [instance(&backend, 1).await, instance(&backend, 1).await];
    let job = Job {
        blocking_ms: 25_000,
        ..Job::new("it", 1)
    };
    assert_completes(&clients[1], &start(&clients[0], ONCE, job).await, "did it").await;
    assert_eq!(Journal::new(backend.folder()).steps().len(), 1);
}
