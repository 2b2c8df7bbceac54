//! One application's part of a Redis server.

use std::fmt;
use std::sync::Arc;

use mcp_core::BoxError;
use redis::{Cmd, FromRedisValue};

use super::commands::Commands;
use super::target::Target;

/// Some three centuries. Redis refuses an expiry that overflows its clock.
pub(super) const MAX_EXPIRY_MS: u64 = 10_000_000_000_000;

/// A server, and the prefix of the names that are used on it. Clones share a connection.
#[derive(Clone)]
pub(super) struct Store {
    pub(super) target: Target,
    pub(super) prefix: String,
    commands: Arc<Commands>,
}

/// A command that runs a Lua script on one key. The script's arguments are yet to be added.
pub(super) fn script(source: &str, key: &str) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(source).arg(1).arg(key);
    command
}

impl Store {
    pub(super) fn new(target: Target, prefix: String) -> Self {
        Self {
            target,
            prefix,
            commands: Arc::default(),
        }
    }

    /// The full name of a key or a channel.
    pub(super) fn name(&self, rest: fmt::Arguments<'_>) -> String {
        format!("{}:mcp:v1:{rest}", self.prefix)
    }

    pub(super) async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, BoxError> {
        self.commands.run(&self.target, command).await
    }
}
