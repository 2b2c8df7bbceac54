//! The application in a process of its own, which is a copy of this test program.

use std::env;
use std::net::SocketAddr;
use std::process::Stdio;

use mcp_tower::Tasks;
use tokio::process::{Child, Command};

use super::app::service;
use super::journal::{Event, Journal};
use crate::backend::Backend;
use crate::eventually;

/// The test that calls [`play_role`] first.
const ENTRY: &str = "tasks::workers::a_step_that_blocks_its_thread_for_longer_than_a_lease_runs_once";

const SETTINGS: &str = "FLEET_PROCESS";

#[derive(Clone, Copy, PartialEq, serde::Deserialize, serde::Serialize)]
pub(super) enum Role {
    /// Serves HTTP and runs tasks.
    Instance,
    /// The same, in a version that lacks a tool.
    OldInstance,
    /// Only runs tasks.
    Worker,
}

/// Dropping it kills it.
pub(super) struct Process {
    pub(super) child: Child,
    pub(super) id: u32,
    pub(super) address: Option<SocketAddr>,
}

impl Process {
    pub(super) async fn start(backend: &Backend, role: Role, workers: usize) -> Self {
        let settings = serde_json::to_string(&(role, workers, backend.url(), backend.folder())).unwrap();
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", ENTRY])
            .env(SETTINGS, settings)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let id = child.id().unwrap();
        let journal = Journal::new(backend.folder());
        let ready = || {
            journal.entries().into_iter().find_map(|entry| match entry.event {
                Event::Ready(address) if entry.process == id => Some(address),
                _ => None,
            })
        };
        eventually("the process is ready", async || ready().is_some()).await;
        let address = ready().unwrap();
        Self { child, id, address }
    }

    pub(super) fn begin_shutdown(&mut self) {
        self.child.stdin = None;
    }
}

/// In a copy, runs the application until its input closes. Returns whether this process is a copy.
pub(super) async fn play_role() -> bool {
    let Ok(settings) = env::var(SETTINGS) else {
        return false;
    };
    let (role, workers, url, folder): (Role, usize, String, String) = serde_json::from_str(&settings).unwrap();
    let journal = Journal::new(folder);
    let service = service(
        &url,
        Tasks::default().workers(workers),
        &journal,
        role == Role::OldInstance,
    );
    let shutdown = async {
        let input = tokio::task::spawn_blocking(|| std::io::stdin().lines().count());
        input.await.unwrap();
        journal.note(Event::Stopping);
    };
    match role {
        Role::Instance | Role::OldInstance => {
            let client = tests::serve(service).await;
            journal.note(Event::Ready(Some(client.address())));
            shutdown.await;
        }
        Role::Worker => {
            journal.note(Event::Ready(None));
            // The service is dropped once `work` has the workers, so that they stop with that.
            let server = service.server().clone();
            let shutdown = async {
                drop(service);
                shutdown.await;
            };
            mcp_tower::tasks::work(server, shutdown).await;
        }
    }
    true
}
