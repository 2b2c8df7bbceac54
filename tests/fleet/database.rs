//! A Postgres server of one test's own, on loopback.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Stdio;
use std::{fs, process};

use mcp_tower::Postgres;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::process::Command;

use crate::eventually;
use crate::store::{output, reserve_port};

pub(crate) struct Database {
    reservation: TcpSocket,
    pub(crate) folder: TempDir,
    server: Option<Daemon>,
}

/// A server, and the signal that ends it and its children when this is dropped.
pub(crate) struct Daemon(process::Child, &'static str);

impl Daemon {
    pub(crate) fn start(command: &mut Command, signal: &'static str) -> Self {
        let command = command.as_std_mut().stdout(Stdio::null()).stderr(Stdio::null());
        Self(command.spawn().unwrap(), signal)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let quit = format!("kill -{} {}", self.1, self.0.id());
        process::Command::new("sh").args(["-c", &quit]).status().unwrap();
        self.0.wait().unwrap();
    }
}

impl Database {
    pub(crate) async fn down() -> Self {
        let database = Self {
            reservation: reserve_port(),
            folder: TempDir::new().unwrap(),
            server: None,
        };
        fs::set_permissions(&database.folder, PermissionsExt::from_mode(0o777)).unwrap();
        // A collation that does not sort by bytes, as most databases have.
        let options = "-D data -U postgres -A trust -N -E UTF8 --locale C --locale-provider icu --icu-locale en";
        output(database.command("initdb").args(options.split(' '))).await;
        database
    }

    pub(crate) async fn up() -> Self {
        let mut database = Self::down().await;
        database.start(&[]).await;
        database
    }

    /// A program in the folder. Postgres and PgBouncer refuse to run as root.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        if fs::metadata(&self.folder).unwrap().uid() == 0 {
            let id = process::Command::new("id").args(["-u", "postgres"]).output().unwrap();
            let id = String::from_utf8(id.stdout).unwrap().trim().parse().unwrap();
            command.uid(id).gid(id);
        }
        command.current_dir(&self.folder);
        command
    }

    /// Only processes die in these tests, and never the machine, so nothing need reach the disk.
    pub(crate) async fn start(&mut self, settings: &[&str]) {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "-p", &self.port()]);
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        self.server = Some(Daemon::start(&mut command, "QUIT"));
        wait_for(&self.url()).await;
    }

    /// Stops it as a crash would, so that it must recover when it starts.
    pub(crate) fn kill(&mut self) {
        self.server = None;
    }

    pub(crate) fn port(&self) -> String {
        self.reservation.local_addr().unwrap().port().to_string()
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port())
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A client with connections of its own, as each instance has.
    pub(crate) fn client(&self) -> Postgres {
        Postgres::new(&self.url()).unwrap()
    }

    pub(crate) async fn ask(&self, sql: &str) -> String {
        output(&mut psql(&self.url(), sql)).await
    }
}

fn psql(url: &str, sql: &str) -> Command {
    let mut command = Command::new("psql");
    command.args(["-XAtq", url, "-c", sql]);
    command
}

pub(crate) async fn wait_for(url: &str) {
    let answers = async || psql(url, "select").output().await.unwrap().status.success();
    eventually("Postgres answers", answers).await;
}
