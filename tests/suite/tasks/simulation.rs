//! Three instances in simulated time, with a backend that is slow, loses its answers and goes away, workers that are
//! cut off for longer than their leases, handlers that sleep and fail, clients whose answers race, and an operator who
//! retries. In half of the runs the instances have no workers, and are woken by a queue that loses, repeats and delays.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use http_body_util::BodyExt;
use mcp_tower::backend::{Backend, Memory, Write, Written};
use mcp_tower::tasks::WakeUp;
use mcp_tower::{BoxError, Context, Error, McpService, NoArgs, Tasks};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tower::ServiceExt;

use super::{declaring, job, on};
use crate::fixtures::backend::{Network, Remote};
use crate::fixtures::handlers::{ask_name, named};

const INSTANCES: usize = 3;
const TASKS: usize = 12;
const STEPS: u32 = 3;
const NAP: u64 = 50;

struct World {
    rng: Mutex<Rng>,
    began: Instant,
    memory: Memory,
    /// The instances that wake-ups go to, if they have no workers.
    woken: Mutex<Vec<McpService>>,
    cut_off_until: Mutex<[Instant; INSTANCES]>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// The steps that have returned to their handlers, which they do only once stored.
    stored_steps: HashSet<(String, u32)>,
    /// How often each step has begun.
    starts: HashMap<(String, u32), u32>,
    faults: Vec<String>,
    events: HashSet<&'static str>,
}

impl World {
    fn chance(&self, event: &'static str, percent: u8) -> bool {
        let happens = self.rng.lock().unwrap().u8(0..100) < percent;
        self.log.lock().unwrap().events.extend(happens.then_some(event));
        happens
    }

    fn any_woken(&self) -> Option<McpService> {
        let index = self.rng.lock().unwrap().usize(..INSTANCES);
        self.woken.lock().unwrap().get(index).cloned()
    }

    fn pause(&self, most_ms: u64) -> tokio::time::Sleep {
        sleep(Duration::from_millis(self.rng.lock().unwrap().u64(..most_ms)))
    }
}

/// One instance's connection to the backend.
#[derive(Clone)]
struct Link(Arc<World>, usize);

impl Link {
    async fn travel(&self) {
        self.0.pause(30).await;
        let until = self.0.cut_off_until.lock().unwrap()[self.1];
        sleep_until(until).await;
    }
}

impl Network for Link {
    async fn pass<T: Send>(&self, call: impl Future<Output = Result<T, BoxError>> + Send) -> Result<T, BoxError> {
        self.travel().await;
        let answer = call.await;
        self.travel().await;
        if self.0.chance("lost answer", 3) {
            Err("the answer was lost".into())
        } else {
            answer
        }
    }

    async fn write(&self, memory: &Memory, write: Write<'_>) -> Result<Written, BoxError> {
        let written = self.pass(memory.write(write)).await?;
        self.0
            .chance("conflict", if matches!(written, Written::Conflict) { 100 } else { 0 });
        Ok(written)
    }
}

/// Delivers a wake-up to an instance none, one or two times, and again for as long as it is put off.
fn send(world: &Arc<World>, wake_up: &WakeUp) {
    let copies = if world.chance("lost", 20) {
        0
    } else {
        1 + usize::from(world.chance("repeated", 30))
    };
    for _ in 0..copies {
        let (world, wake_up) = (world.clone(), wake_up.clone());
        tokio::spawn(async move {
            sleep(wake_up.delay).await;
            world.pause(if world.chance("late", 20) { 40_000 } else { 100 }).await;
            while let Some(service) = world.any_woken() {
                let deadline = Instant::now() + Duration::from_secs(30);
                if service.server().run_task(&wake_up.task_id, deadline.into_std()).await {
                    break;
                }
                world.pause(16_000).await;
            }
        });
    }
}

async fn sweep(world: Arc<World>) {
    while let Some(service) = world.any_woken() {
        let _ = service.server().sweep_tasks().await;
        sleep(Duration::from_secs(60)).await;
    }
}

async fn steps(cx: &Context<Arc<World>>) -> Result<u32, Error> {
    let (world, id) = (cx.state(), cx.task_id().unwrap());
    let mut sum = 0;
    for step in 1..=STEPS {
        let name = (id.to_owned(), step);
        let work = async || {
            *world.log.lock().unwrap().starts.entry(name.clone()).or_default() += 1;
            if world.log.lock().unwrap().stored_steps.contains(&name) {
                world
                    .log
                    .lock()
                    .unwrap()
                    .faults
                    .push(format!("step {step} ran after it was stored"));
            }
            world.pause(12_000).await;
            Ok(step)
        };
        sum += cx.step(step.to_string(), work).await?;
        world.log.lock().unwrap().stored_steps.insert(name);
    }
    Ok(sum)
}

fn instance(world: &Arc<World>, index: usize, is_woken: bool) -> McpService {
    let mut tasks = Tasks::new(Remote::over(world.memory.clone(), Link(world.clone(), index))).max_attempts(100);
    if is_woken {
        let world = world.clone();
        tasks = tasks.wake_with(async move |wake_up| {
            send(&world, &wake_up);
            Ok(())
        });
    }
    let server = on(tasks)
        // A request's timeout counts from the real time, which simulated time leaves far behind.
        .timeout(Duration::from_secs(24 * 3600))
        .state(world.clone())
        .tool(job("once"), async |_: NoArgs, cx| Ok(steps(&cx).await?.to_string()))
        .tool(job("again").idempotent(true), async |_: NoArgs, cx| {
            let sum = steps(&cx).await?;
            let now = async || Ok(Instant::now().duration_since(cx.state().began).as_secs());
            let fell_asleep = cx.step("time", now).await?;
            cx.sleep("nap", Duration::from_secs(NAP)).await?;
            if now().await? + 1 < fell_asleep + NAP {
                cx.state().log.lock().unwrap().faults.push("a sleep ended early".into());
            }
            if cx.state().chance("passing error", 30) {
                return Err("the connection was reset".into());
            }
            let (a, b) = tokio::try_join!(ask_name(&cx, "a"), ask_name(&cx, "b"))?;
            Ok(format!("{sum} {a} {b}"))
        });
    McpService::new(server.build().unwrap())
}

/// Tries one instance after another until the request is not refused.
async fn request(world: &World, fleet: &[McpService], method: &str, params: Value) -> Value {
    let name = params
        .get("name")
        .unwrap_or(&params["taskId"])
        .as_str()
        .unwrap()
        .to_owned();
    let body = declaring(method, params).to_string();
    loop {
        let service = fleet[world.rng.lock().unwrap().usize(..INSTANCES)].clone();
        let request = http::Request::post("/")
            .header("content-type", "application/json")
            .header("accept", "application/json")
            .header("mcp-protocol-version", tests::MODERN)
            .header("mcp-method", method)
            .header("mcp-name", &name);
        let response = service.oneshot(request.body(body.clone()).unwrap()).await.unwrap();
        if response.status() != 503 {
            let mut reply: Value = serde_json::from_slice(&response.collect().await.unwrap().to_bytes()).unwrap();
            assert!(reply["result"].is_object(), "{reply}");
            return reply["result"].take();
        }
    }
}

/// Follows one task to its end, and has it retried if that is unknown. Returns its id, its result and the retries.
async fn client(world: Arc<World>, fleet: Vec<McpService>, tool: &str) -> (String, Value, u32) {
    let ask = |method, params| request(&world, &fleet, method, params);
    let id = loop {
        let mut handle = ask("tools/call", json!({ "name": tool })).await;
        if handle["taskId"].is_string() {
            break handle["taskId"].take();
        }
        assert!(handle.to_string().contains("may have taken effect"), "{handle}");
    };
    let (mut has_answered, mut retries) = (false, 0);
    loop {
        sleep(Duration::from_secs(2)).await;
        let task = ask("tasks/get", json!({ "taskId": id })).await;
        match task["status"].as_str().unwrap() {
            "working" => {}
            "input_required" => {
                assert!(
                    !std::mem::replace(&mut has_answered, true),
                    "an answer was lost: {task}"
                );
                let answer = |key: &str| {
                    ask(
                        "tasks/update",
                        json!({ "taskId": id, "inputResponses": { key: named(key) } }),
                    )
                };
                tokio::join!(answer("a"), answer("b"));
            }
            _ => {
                // Late messages and cut-off workers have had time to do their worst.
                sleep(Duration::from_secs(120)).await;
                assert_eq!(
                    ask("tasks/get", json!({ "taskId": id })).await,
                    task,
                    "a task ended twice"
                );
                let id = id.as_str().unwrap();
                if task["status"] == "completed" {
                    return (id.to_owned(), task["result"]["content"][0]["text"].clone(), retries);
                }
                let message = task["error"]["message"].as_str().unwrap();
                assert!(tool == "once" && message.contains("outcome is unknown"), "{task}");
                world.chance("unknown outcome", 100);
                while fleet[0].server().retry_task(id).await.is_err() {}
                retries += 1;
            }
        }
    }
}

async fn cut_off_instances(world: Arc<World>) {
    for _ in 0..8 {
        world.pause(15_000).await;
        let is_outage = world.chance("outage", 20);
        let (mut rng, mut instances) = (world.rng.lock().unwrap(), world.cut_off_until.lock().unwrap());
        let until = Instant::now() + Duration::from_secs(rng.u64(5..60));
        if is_outage {
            instances.fill(until);
        }
        instances[rng.usize(..INSTANCES)] = until;
    }
}

/// Returns the kinds of thing that happened.
async fn simulate(seed: u64) -> HashSet<&'static str> {
    let is_woken = seed % 2 == 1;
    let world = Arc::new(World {
        rng: Rng::with_seed(seed).into(),
        began: Instant::now(),
        memory: Memory::new(),
        woken: Mutex::default(),
        cut_off_until: [Instant::now(); INSTANCES].into(),
        log: Mutex::default(),
    });
    let fleet: Vec<_> = (0..INSTANCES).map(|index| instance(&world, index, is_woken)).collect();
    if is_woken {
        world.woken.lock().unwrap().clone_from(&fleet);
        tokio::spawn(sweep(world.clone()));
    }
    tokio::spawn(cut_off_instances(world.clone()));
    let clients = ["once", "again"].into_iter().cycle().take(TASKS).map(|tool| {
        let client = client(world.clone(), fleet.clone(), tool);
        async move { (tool, client.await) }
    });
    let ends = tokio::time::timeout(Duration::from_secs(3600), JoinSet::from_iter(clients).join_all()).await;

    world.woken.lock().unwrap().clear();

    let mut log = world.log.lock().unwrap();
    for (tool, (id, result, retries)) in ends.expect("a task never ended") {
        let repeats = (1..=STEPS).map(|step| log.starts[&(id.clone(), step)] - 1).sum::<u32>();
        if tool == "again" {
            assert_eq!(result, "6 a b");
            log.events.extend((repeats > 0).then_some("resumed"));
        } else {
            assert_eq!(result, "6");
            assert!(repeats <= retries, "unfinished work was repeated unasked");
        }
    }
    assert_eq!(log.faults, [""; 0]);
    std::mem::take(&mut log.events)
}

#[tokio::test(start_paused = true)]
async fn every_task_ends_once_and_no_stored_step_runs_again() {
    let mut events = HashSet::new();
    for seed in 0..8 {
        println!("seed {seed}");
        events.extend(simulate(seed).await);
    }
    for event in [
        "lost",
        "repeated",
        "late",
        "lost answer",
        "conflict",
        "outage",
        "passing error",
        "resumed",
        "unknown outcome",
    ] {
        assert!(events.contains(event), "nothing was {event}");
    }
}
