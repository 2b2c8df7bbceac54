//! A thousand tasks on four instances, while those are killed and frozen and their backend restarts and stays away.
//! Some steps block their threads, and one instance lacks a tool. That one is never killed or frozen.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tests::Client;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::app::{ADDED, Job, ONCE, REPEATABLE, request, until_idle};
use super::journal::{Entry, Event, Journal};
use super::process::{Process, Role};
use crate::backend::{Backend, Kind};
use crate::store::signal;
use crate::{eventually, on_each_backend};

on_each_backend!(every_accepted_task_ends_exactly_once_whatever_dies);

const SEED: u64 = 1;
const TASKS: usize = 1000;
const STEPS: u32 = 4;
const SUBMITTERS: usize = 4;
const WORKERS: usize = 32;

/// The time between two new tasks, which keeps work coming for as long as the faults do.
const PACE: Duration = Duration::from_millis(25);

/// Long enough for a lease and its grace to end.
const LONG_FAULT: Duration = Duration::from_secs(27);

const DEADLINE: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    RestartBackend,
}

/// Stands for a load balancer. It knows a client of each instance that is up.
#[derive(Default)]
struct Balancer {
    clients: RefCell<HashMap<u32, Client>>,
    turn: Cell<usize>,
}

impl Balancer {
    fn add(&self, process: &Process) {
        let client = Client::new(process.address.unwrap());
        self.clients.borrow_mut().insert(process.id, client);
    }

    fn remove(&self, process: &Process) {
        self.clients.borrow_mut().remove(&process.id);
    }

    /// The result, or `None` if the instance was unavailable, lacks the tool, died or froze.
    async fn ask(&self, method: &'static str, params: Value) -> Option<Value> {
        let clients: Vec<_> = self.clients.borrow().values().cloned().collect();
        let turn = self.turn.replace(self.turn.get() + 1);
        let client = clients.get(turn.checked_rem(clients.len())?)?.clone();
        // In a task of its own, since the client panics when its connection breaks.
        let mut asking = JoinSet::new();
        asking.spawn(async move {
            let reply = request(&client, method, params).await;
            (reply.status, reply.text().await)
        });
        let (status, body) = timeout(Duration::from_secs(3), asking.join_next()).await.ok()??.ok()?;
        if status == 503 {
            return None;
        }
        let mut reply: Value = serde_json::from_str(&body).unwrap();
        if reply["error"]["message"] == format!("unknown tool: {ADDED}") {
            return None;
        }
        assert!(reply["result"].is_object(), "{method}: {status} {reply}");
        Some(reply["result"].take())
    }
}

struct Accepted {
    id: String,
    job: String,
    /// The task as it was first seen to have ended.
    end: Option<Value>,
}

fn tool_of(job: &str) -> &str {
    job.split_once('-').unwrap().0
}

/// Each call has a name of its own, since one that got no handle may still have become a task.
async fn submit(submitter: u64, balancer: &Balancer, accepted: &RefCell<Vec<Accepted>>) {
    let mut rng = Rng::with_seed(SEED + submitter);
    let mut pace = tokio::time::interval(PACE * SUBMITTERS as u32);
    let mut calls = 0;
    let mut remaining = TASKS / SUBMITTERS;
    while remaining > 0 {
        pace.tick().await;
        calls += 1;
        let tool = [ONCE, ADDED, REPEATABLE, REPEATABLE][rng.usize(..4)];
        let job = Job {
            step_ms: rng.u64(50..400),
            blocking_ms: if rng.u8(..100) == 0 {
                LONG_FAULT.as_millis() as u64
            } else {
                0
            },
            ..Job::new(format!("{tool}-{submitter}-{calls}"), STEPS)
        };
        match balancer
            .ask("tools/call", json!({ "name": tool, "arguments": job }))
            .await
        {
            Some(handle) if handle["taskId"].is_string() => {
                remaining -= 1;
                accepted.borrow_mut().push(Accepted {
                    id: handle["taskId"].as_str().unwrap().to_owned(),
                    job: job.name,
                    end: None,
                });
            }
            _ => pace.reset(),
        }
    }
}

/// Polls as clients do, until all tasks have been accepted and have ended.
async fn follow(balancer: &Balancer, accepted: &RefCell<Vec<Accepted>>) {
    while accepted.borrow().iter().filter(|task| task.end.is_some()).count() < TASKS {
        let count = accepted.borrow().len();
        for index in 0..count {
            let id = match &accepted.borrow()[index] {
                Accepted { id, end: None, .. } => id.clone(),
                _ => continue,
            };
            let task = balancer.ask("tasks/get", json!({ "taskId": id })).await;
            accepted.borrow_mut()[index].end = task.filter(|task| task["status"] != "working");
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// How many idempotent tasks the process has stored a step of, with more than one left to store.
fn tasks_under_way(journal: &Journal, process: &Process) -> usize {
    let mut latest = HashMap::new();
    for entry in journal.entries() {
        if let Event::Stored { job, step, .. } = entry.event
            && entry.process == process.id
            && tool_of(&job) == REPEATABLE
        {
            latest.insert(job, step);
        }
    }
    latest.values().filter(|step| **step + 2 < STEPS).count()
}

/// Waits until the process has just begun a step, so that a fault finds it at work. It may have none left to do.
async fn at_work(journal: &Journal, process: &Process) {
    let steps = || journal.steps().iter().filter(|(_, id)| *id == process.id).count();
    let before = steps();
    let deadline = Instant::now() + Duration::from_secs(3);
    while steps() == before && Instant::now() < deadline {
        sleep(Duration::from_millis(200)).await;
    }
}

async fn freeze(process: &Process, time: Duration, balancer: &Balancer, journal: &Journal) {
    balancer.remove(process);
    signal(&process.child, "STOP").await;
    sleep(time).await;
    journal.note(Event::Thawing(process.id));
    signal(&process.child, "CONT").await;
    balancer.add(process);
}

/// Takes the backend away for longer than a lease. Then it freezes one instance beyond its leases, while two others and
/// the backend meet faults in a random order.
async fn disturb(backend: &mut Backend, instances: &mut [Process; 4], balancer: &Balancer) -> Vec<u32> {
    let journal = Journal::new(backend.folder());
    let [sleeper, others @ .., old] = instances;
    at_work(&journal, old).await;
    sleep(Duration::from_secs(2)).await;
    backend.kill().await;
    sleep(LONG_FAULT).await;
    backend.start().await;
    sleep(Duration::from_secs(2)).await;

    let is_under_way = async || {
        // It is stopped for the count, so that those tasks cannot end before the freeze.
        signal(&sleeper.child, "STOP").await;
        let is_enough = tasks_under_way(&journal, sleeper) >= 3;
        if !is_enough {
            signal(&sleeper.child, "CONT").await;
            sleep(Duration::from_millis(500)).await;
        }
        is_enough
    };
    eventually("the instance has tasks with stored steps", is_under_way).await;
    let long_freeze = freeze(sleeper, LONG_FAULT, balancer, &journal);
    let rest = async {
        let mut rng = Rng::with_seed(SEED);
        let mut faults = [Fault::Kill, Fault::Kill, Fault::Freeze, Fault::RestartBackend].repeat(3);
        rng.shuffle(&mut faults);
        let mut killed = Vec::new();
        for fault in faults {
            let process = &mut others[rng.usize(..2)];
            at_work(&journal, process).await;
            sleep(Duration::from_millis(rng.u64(200..1500))).await;
            let time = Duration::from_millis(rng.u64(200..2500));
            match fault {
                Fault::Kill => {
                    balancer.remove(process);
                    process.child.kill().await.unwrap();
                    killed.push(process.id);
                    *process = Process::start(backend, Role::Instance, WORKERS).await;
                    balancer.add(process);
                }
                Fault::Freeze => freeze(process, time, balancer, &journal).await,
                Fault::RestartBackend => {
                    backend.kill().await;
                    sleep(time).await;
                    backend.start().await;
                }
            }
        }
        killed
    };
    tokio::join!(long_freeze, rest).1
}

/// What the handlers did.
#[derive(Default)]
struct History<'a> {
    /// The processes that each job started in.
    starts: HashMap<&'a str, Vec<u32>>,
    stored: HashMap<(&'a str, u32), u32>,
    /// The processes whose stored steps a later run skipped, once for each step.
    resumed_from: Vec<u32>,
}

/// Holds that no stored step ran again or changed its value.
fn replay(entries: &[Entry]) -> History<'_> {
    let mut history = History::default();
    let mut thawed = HashSet::new();
    for entry in entries {
        match &entry.event {
            Event::Thawing(process) => {
                thawed.insert(*process);
            }
            Event::Started { job } => history.starts.entry(job).or_default().push(entry.process),
            Event::Ran { job, step } => {
                // A process runs one handler at a time, which may have frozen between the check of its lease and this entry.
                let may_be_late = thawed.remove(&entry.process);
                let is_stored = history.stored.contains_key(&(job, *step));
                assert!(may_be_late || !is_stored, "a stored step ran again: {entry:?}");
            }
            Event::Stored { job, step, value } => {
                let first = *history.stored.entry((job, *step)).or_insert(*value);
                assert_eq!(first, *value, "a step was stored twice: {entry:?}");
                if *value != entry.process {
                    history.resumed_from.push(*value);
                }
            }
            Event::Ready(_) | Event::Stopping => {}
        }
    }
    history
}

async fn every_accepted_task_ends_exactly_once_whatever_dies(kind: Kind) {
    let mut backend = Backend::up(kind).await;
    let start = async |role| Process::start(&backend, role, WORKERS).await;
    let new = || start(Role::Instance);
    let mut instances = [new().await, new().await, new().await, start(Role::OldInstance).await];
    let balancer = Balancer::default();
    instances.iter().for_each(|process| balancer.add(process));

    let accepted = RefCell::default();
    let began = Instant::now();
    let running = async {
        let submit = |submitter| submit(submitter, &balancer, &accepted);
        let [first, second, third, fourth]: [_; SUBMITTERS] = [0, 1, 2, 3].map(submit);
        let (killed, ..) = tokio::join!(
            disturb(&mut backend, &mut instances, &balancer),
            first,
            second,
            third,
            fourth,
            follow(&balancer, &accepted),
        );
        until_idle(&backend).await;
        killed
    };
    let killed = timeout(DEADLINE, running).await.expect("some task never ended");

    let entries = Journal::new(backend.folder()).entries();
    let history = replay(&entries);
    for (job, starts) in &history.starts {
        assert!(
            tool_of(job) == REPEATABLE || starts.len() == 1,
            "{job} started in {starts:?}"
        );
    }
    let mut unknown = 0;
    for Accepted { id, job, end } in accepted.into_inner() {
        let end = end.unwrap();
        let latest = loop {
            assert!(began.elapsed() < 2 * DEADLINE, "no instance answers");
            if let Some(task) = balancer.ask("tasks/get", json!({ "taskId": id })).await {
                break task;
            }
        };
        assert_eq!(latest, end, "the end of {job} changed");
        if tool_of(&job) != REPEATABLE && end["status"] == "failed" {
            // A worker can die between its claim and the handler's first line.
            let worker = history.starts.get(&*job).map(|starts| starts[0]);
            let was_stopped = |worker| killed.contains(&worker) || worker == instances[0].id;
            assert!(worker.is_none_or(was_stopped), "{job} failed while its worker lived");
            assert!(
                end["error"]["message"].as_str().unwrap().contains("outcome is unknown"),
                "{end}"
            );
            unknown += 1;
        } else {
            assert_eq!(end["result"]["content"][0]["text"], format!("did {job}"), "{end}");
            assert!(
                (0..STEPS).all(|step| history.stored.contains_key(&(&job, step))),
                "{job}"
            );
        }
    }

    let resumed_from = |ids: &[u32]| history.resumed_from.iter().filter(|id| ids.contains(id)).count();
    let after_kill = resumed_from(&killed);
    let after_freeze = resumed_from(&[instances[0].id]);
    println!(
        "{TASKS} tasks in {:.0?}: {after_kill} steps skipped after a kill, {after_freeze} after a freeze, \
         {unknown} outcomes unknown",
        began.elapsed()
    );
    assert!(after_kill > 0, "no task went on from a killed worker's steps");
    assert!(after_freeze > 0, "no task went on from a frozen worker's steps");
    assert!(unknown > 0, "no task that is not idempotent was cut short");
}
