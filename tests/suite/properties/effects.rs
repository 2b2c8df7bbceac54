//! Handlers made of steps, nested calls, questions and hand-overs have each of their effects once.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use mcp_tower::testing::TestClient;
use mcp_tower::{Context, Error, Json, NoArgs, Revision, Server, Tasks, Tool};
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::seeded;
use crate::fixtures::handlers::{accept, ask_name, named};

#[derive(Clone, Debug)]
enum Op {
    /// A step that waits this many times halfway through.
    Step(usize),
    Ask,
    BecomeTask,
    /// A tool that runs its body, has an effect of its own, and then may fail. Its caller goes on either way.
    Call {
        tool: &'static str,
        fails: bool,
        body: Box<Op>,
    },
    Then(Box<Op>, Box<Op>),
    Beside(Box<Op>, Box<Op>),
}

fn programs() -> impl Strategy<Value = Op> {
    let leaf = prop_oneof![3 => (0..4_usize).prop_map(Op::Step), 2 => Just(Op::Ask), 1 => Just(Op::BecomeTask)];
    leaf.prop_recursive(4, 16, 2, |op| {
        let op = op.prop_map(Box::new).boxed();
        let tool = prop::sample::select(["plain", "confirmed"].as_slice());
        prop_oneof![
            (tool, any::<bool>(), op.clone()).prop_map(|(tool, fails, body)| Op::Call { tool, fails, body }),
            (op.clone(), op.clone()).prop_map(|(first, second)| Op::Then(first, second)),
            (op.clone(), op).prop_map(|(left, right)| Op::Beside(left, right)),
        ]
    })
}

impl Op {
    /// The part that a path of `a`s and `b`s leads to.
    fn at(&self, path: &str) -> &Self {
        path.chars().fold(self, |op, turn| match (op, turn) {
            (Self::Call { body: next, .. } | Self::Then(next, _) | Self::Beside(next, _), 'a')
            | (Self::Then(_, next) | Self::Beside(_, next), _) => next,
            _ => unreachable!("{path} leads nowhere"),
        })
    }

    /// What one run from top to bottom returns. Its effects are added to `effects`.
    fn expect(&self, path: &str, effects: &mut BTreeMap<String, usize>) -> String {
        if matches!(self, Self::Step(_) | Self::Call { .. }) {
            effects.extend([(format!("{path} began"), 1), (format!("{path} ended"), 1)]);
        }
        match self {
            Self::Step(_) => format!("step {path}"),
            Self::Ask => "Ada".into(),
            Self::BecomeTask => String::new(),
            Self::Call { fails, body, .. } => {
                let inner = body.expect(&format!("{path}a"), effects);
                format!("{}({inner})", if *fails { "failed" } else { "called" })
            }
            Self::Then(a, b) | Self::Beside(a, b) => {
                let a = a.expect(&format!("{path}a"), effects);
                format!("{a},{}", b.expect(&format!("{path}b"), effects))
            }
        }
    }

    fn is_sequential(&self) -> bool {
        match self {
            Self::Beside(..) => false,
            Self::Call { body, .. } => body.is_sequential(),
            Self::Then(a, b) => a.is_sequential() && b.is_sequential(),
            _ => true,
        }
    }
}

struct App {
    program: Op,
    effects: Mutex<BTreeMap<String, usize>>,
}

impl App {
    async fn effect(&self, path: &str, waits: usize) {
        let count = |what| {
            *self
                .effects
                .lock()
                .unwrap()
                .entry(format!("{path} {what}"))
                .or_default() += 1
        };
        count("began");
        for _ in 0..waits {
            tokio::task::yield_now().await;
        }
        count("ended");
    }
}

type Cx = Context<Arc<App>>;

fn run(cx: &Cx, path: String) -> Pin<Box<dyn Future<Output = Result<String, Error>> + Send + '_>> {
    Box::pin(async move {
        let (a, b) = (format!("{path}a"), format!("{path}b"));
        match cx.state().program.at(&path) {
            Op::Step(waits) => {
                let work = || async {
                    cx.state().effect(&path, *waits).await;
                    Ok(format!("step {path}"))
                };
                cx.step(&path, work).await
            }
            Op::Ask => ask_name(cx, &format!("{path}/name")).await,
            Op::BecomeTask => cx.become_task().await.map(|()| String::new()),
            Op::Call { tool, .. } => match cx.call_tool(tool, json!({ "path": path })).await {
                Ok(reply) => reply.data(),
                Err(error) => Ok(error.to_string()),
            },
            Op::Then(..) => Ok(format!("{},{}", run(cx, a).await?, run(cx, b).await?)),
            Op::Beside(..) => tokio::try_join!(run(cx, a), run(cx, b)).map(|(a, b)| format!("{a},{b}")),
        }
    })
}

#[derive(Deserialize, JsonSchema)]
struct Part {
    path: String,
}

async fn called(Part { path }: Part, cx: Cx) -> Result<Json<String>, Error> {
    let inner = run(&cx, format!("{path}a")).await?;
    cx.state().effect(&path, 2).await;
    match cx.state().program.at(&path) {
        Op::Call { fails: true, .. } => Err(Error::tool(format!("failed({inner})"))),
        _ => Ok(Json(format!("called({inner})"))),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Client {
    Legacy,
    Modern,
    /// The whole call is a task.
    Task,
    /// The worker dies each time that it has stored something.
    CrashingTask,
}

async fn outcome(program: &Op, client: Client) -> (String, BTreeMap<String, usize>) {
    let app = Arc::new(App {
        program: program.clone(),
        effects: Mutex::default(),
    });
    let tool = |name| Tool::new(name, "Do it.").may_become_task();
    let main = match client {
        Client::Legacy | Client::Modern => tool("main"),
        Client::Task | Client::CrashingTask => tool("main").task().idempotent(true),
    };
    let server = Server::builder("effects", "1.0")
        .tasks(Tasks::in_memory())
        .max_rounds(100)
        .state(app.clone())
        .tool(main, async |_: NoArgs, cx| run(&cx, String::new()).await.map(Json))
        .tool(tool("plain"), called)
        .tool(tool("confirmed").confirm("Sure?"), called);
    let test = TestClient::new(&server.build().unwrap())
        .answer("name", named("Ada"))
        .answer("mcp.confirm", accept(json!({ "confirm": true })));
    let result = match client {
        Client::Legacy => test.revision(Revision::V2025_11_25).call("main", json!({})).await,
        Client::Modern | Client::Task => test.call("main", json!({})).await,
        Client::CrashingTask => {
            let task = test.start_task("main", json!({})).await.unwrap();
            while task.kill_after_steps(1).await.unwrap()["status"] == "working" {}
            task.finish().await
        }
    };
    let effects = app.effects.lock().unwrap().clone();
    (result.unwrap(), effects)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn each_effect_happens_once_and_the_result_is_that_of_one_run(program in programs()) {
        let mut effects = BTreeMap::new();
        let expected = (program.expect("", &mut effects), effects);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        for client in [Client::Legacy, Client::Modern, Client::Task, Client::CrashingTask] {
            // A crash may cut short what runs beside the step that was stored.
            if client != Client::CrashingTask || program.is_sequential() {
                prop_assert_eq!(&runtime.block_on(outcome(&program, client)), &expected, "{:?}", client);
            }
        }
    }
}
