//! A Redis server of one test's own, on loopback and by default without persistence.

use std::process::Stdio;

use mcp_tower::Redis;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

/// The settings with which Redis loses no write that it has confirmed.
pub(crate) const DURABLE: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

pub(crate) struct Store {
    reservation: TcpSocket,
    pub(crate) folder: TempDir,
    child: Option<Child>,
}

impl Store {
    pub(crate) fn down() -> Self {
        Self {
            reservation: reserve_port(),
            folder: TempDir::new().unwrap(),
            child: None,
        }
    }

    pub(crate) async fn up() -> Self {
        let mut store = Self::down();
        store.start(&[]).await;
        store
    }

    pub(crate) async fn start(&mut self, options: &[&str]) {
        let mut command = Command::new(std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
        command
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &self.port(),
                "--save",
                "",
                "--appendonly",
                "no",
            ])
            .args(options);
        let mut child = command
            .current_dir(&self.folder)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stdout.take().unwrap()).lines();
        while !log
            .next_line()
            .await
            .unwrap()
            .expect("Redis did not start")
            .contains("Ready to accept connections")
        {}
        tokio::spawn(async move { tokio::io::copy(&mut log.into_inner(), &mut tokio::io::sink()).await });
        self.child = Some(child);
    }

    pub(crate) async fn kill(&mut self) {
        self.child.take().unwrap().kill().await.unwrap();
    }

    /// After `STOP` the system still accepts connections for it, and nothing answers until `CONT`.
    pub(crate) async fn signal(&self, name: &str) {
        signal(self.child.as_ref().unwrap(), name).await;
    }

    pub(crate) fn port(&self) -> String {
        self.reservation.local_addr().unwrap().port().to_string()
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// A client with a connection of its own, as each instance has.
    pub(crate) fn client(&self) -> Redis {
        Redis::new(&self.url(), "shop").unwrap()
    }

    pub(crate) fn cli(&self, words: &[&str]) -> Command {
        let mut command = Command::new("redis-cli");
        command
            .args(["-h", "127.0.0.1", "-p", &self.port()])
            .args(words)
            .kill_on_drop(true);
        command
    }

    /// Runs a command whose words are separated by spaces.
    pub(crate) async fn ask(&self, command: &str) -> String {
        output(&mut self.cli(&command.split(' ').collect::<Vec<_>>())).await
    }
}

/// Bound but not listening, so that nobody else is given the port while its server is down.
pub(crate) fn reserve_port() -> TcpSocket {
    let reservation = TcpSocket::new_v4().unwrap();
    reservation.set_reuseaddr(true).unwrap();
    reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
    reservation
}

pub(crate) async fn signal(child: &Child, name: &str) {
    let id = child.id().unwrap();
    output(Command::new("sh").args(["-c", &format!("kill -{name} {id}")])).await;
}

/// What a program that must succeed prints.
pub(crate) async fn output(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
