//! Runs the calls of one connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::poll_immediate;
use mcp_core::transport::{Call, Message, Request, Session};
use mcp_core::{Caller, Server};
use serde_json::Value;
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::ids::{Id, IdFinder};
use super::lines::{Line, Lines};
use super::output::{Output, Writer};

/// What a [`Stdio`](super::Stdio) was told.
#[derive(Clone, Debug)]
pub(super) struct StdioSettings {
    pub(super) server: Server,
    pub(super) caller: Caller,
    pub(super) max_line_size: usize,
    pub(super) drain_timeout: Duration,
}

struct Connection {
    settings: StdioSettings,
    session: Session,
    output: Arc<Output>,
    calls: JoinSet<io::Result<()>>,
    /// Replies that the client is yet to read. Waiting for it instead would block one that writes before it reads.
    writes: JoinSet<io::Result<()>>,
    /// Changes when the drain's time is up.
    expiry: watch::Sender<()>,
}

pub(super) async fn serve(settings: StdioSettings, input: impl AsyncRead + Unpin, output: Writer) -> io::Result<()> {
    let lines = Lines::new(input, settings.max_line_size);
    let mut connection = Connection {
        settings,
        session: Session::new(),
        output: Arc::new(Output::new(output)),
        calls: JoinSet::new(),
        writes: JoinSet::new(),
        expiry: watch::Sender::new(()),
    };
    let read = connection.read(lines).await;
    let drained = connection.drain().await;
    match read.and(drained) {
        // A client that closes its end has simply left. A socket is reset if it had not read everything.
        Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(()),
        result => result,
    }
}

impl Connection {
    async fn read(&mut self, mut lines: Lines<impl AsyncRead + Unpin>) -> io::Result<()> {
        let mut notifications = self.start(Request::notifications(self.session.clone()));
        // If this call is ready at once it was refused, and that reply answers no request of the client's.
        if poll_immediate(notifications.next()).await.is_none() {
            self.follow(notifications, None).await?;
        }
        loop {
            tokio::select! {
                Some(finished) = self.calls.join_next() => finished??,
                Some(written) = self.writes.join_next() => written??,
                line = lines.next() => match line? {
                    Some(Line::Message(message)) => self.answer(&message).await?,
                    Some(Line::TooLong(ids)) => {
                        let cause = format!("the line is over the limit of {} bytes", self.settings.max_line_size);
                        self.output.catch_up().await;
                        self.refuse(Message::unreadable(cause), || ids).await?;
                    }
                    None => return Ok(()),
                },
            }
        }
    }

    fn start(&self, request: Request) -> Call {
        let request = request
            .session(self.session.clone())
            .only_caller(self.settings.caller.clone());
        self.settings.server.call(request.max_size(self.settings.max_line_size))
    }

    /// Calls begin in the order they came, so a handshake takes effect before the next line. Only one that has to
    /// wait gets a task.
    async fn answer(&mut self, line: &[u8]) -> io::Result<()> {
        self.output.catch_up().await;
        let mut call = self.start(Request::parse(line));
        match poll_immediate(call.next()).await {
            Some(None) => Ok(()),
            Some(Some(error)) if error.status().is_client_error() => {
                self.refuse(error, || IdFinder::ids_in(line)).await
            }
            Some(Some(reply)) if reply.is_reply() => self.reply(reply.into_bytes()).await,
            first => self.follow(call, first.flatten()).await,
        }
    }

    /// Sends an error. One with no id is given to everyone who waits on the line that caused it.
    async fn refuse(&mut self, error: Message, find_ids: impl FnOnce() -> Vec<Id>) -> io::Result<()> {
        let json = error.into_bytes();
        let without_id = serde_json::from_slice(&json).ok();
        let Some(mut error) = without_id.filter(|error: &Value| error.get("id").is_none()) else {
            return self.reply(json).await;
        };
        let mut is_told = false;
        for id in find_ids() {
            match id {
                Id::Request(id) => {
                    error["id"] = id;
                    self.reply(error.to_string().into()).await?;
                    is_told = true;
                }
                Id::Response(id) => {
                    error["id"] = id;
                    let call = self.start(Request::parse(error.to_string()));
                    self.follow(call, None).await?;
                }
            }
        }
        if is_told { Ok(()) } else { self.reply(json).await }
    }

    async fn reply(&mut self, json: Bytes) -> io::Result<()> {
        let output = self.output.clone();
        begin(&mut self.writes, async move { output.send(json).await }).await
    }

    /// Relays a call's messages until it ends. `first` has been taken from it already.
    async fn follow(&mut self, mut call: Call, first: Option<Message>) -> io::Result<()> {
        let output = self.output.clone();
        let mut expiry = self.expiry.subscribe();
        let relay = async move {
            if let Some(first) = first {
                output.relay(first, &mut call, &mut expiry).await?;
            }
            loop {
                tokio::select! {
                    Ok(()) = expiry.changed() => call.expire(),
                    message = call.next() => match message {
                        Some(message) => output.relay(message, &mut call, &mut expiry).await?,
                        None => return Ok(()),
                    },
                }
            }
        };
        begin(&mut self.calls, relay).await
    }

    /// Lets the calls and writes finish after the input has ended. Only handlers have a time limit: a reply waits until
    /// the client reads it or closes its end.
    async fn drain(mut self) -> io::Result<()> {
        self.session.close();
        let mut result = Ok(());
        join_all(&mut self.writes, &mut result).await;
        let in_time = timeout(self.settings.drain_timeout, join_all(&mut self.calls, &mut result)).await;
        if in_time.is_err() {
            self.expiry.send_replace(());
            join_all(&mut self.calls, &mut result).await;
        }
        result
    }
}

/// Waits for every task. The first failure goes to `result`, where it is kept even if this is cancelled.
async fn join_all(tasks: &mut JoinSet<io::Result<()>>, result: &mut io::Result<()>) {
    while let Some(joined) = tasks.join_next().await {
        if result.is_ok() {
            *result = joined.unwrap_or_else(|panic| Err(panic.into()));
        }
    }
}

/// Polls `work` once here, so that it takes its place in the output's queue, and gives it a task only if it must wait.
async fn begin(
    tasks: &mut JoinSet<io::Result<()>>,
    work: impl Future<Output = io::Result<()>> + Send + 'static,
) -> io::Result<()> {
    // On the heap, because it may have to move to a task after it has been polled.
    let mut work = Box::pin(work);
    if let Some(result) = poll_immediate(&mut work).await {
        return result;
    }
    tasks.spawn(work);
    Ok(())
}
