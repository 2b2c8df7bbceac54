//! Writes messages a line at a time, and keeps those that wait for a slow client from piling up.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use mcp_core::transport::{Call, Message};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use crate::support::util::READER_GRACE;

/// How many bytes may wait to be written before no more input is taken.
const MAX_BACKLOG: usize = 4 * 1024 * 1024;

/// Roughly what the task behind a waiting message costs.
const OVERHEAD: usize = 2048;

/// Up to this size, copying a message to add its newline costs less than a second write.
const MAX_COPY: usize = 16 * 1024;

pub(super) type Writer = Box<dyn AsyncWrite + Unpin + Send>;

pub(super) struct Output {
    /// The lock is fair, so messages are written in the order in which they asked for it.
    writer: Mutex<Writer>,
    /// What the messages that are waiting for the lock cost, in bytes.
    backlog: AtomicUsize,
}

impl Output {
    pub(super) fn new(writer: Writer) -> Self {
        Self {
            writer: Mutex::new(writer),
            backlog: AtomicUsize::new(0),
        }
    }

    /// Holds `json` until it is written. Only the end of the connection may cancel this, or half a line would be left.
    pub(super) async fn send(&self, json: Bytes) -> io::Result<()> {
        let cost = json.len() + OVERHEAD;
        self.backlog.fetch_add(cost, Relaxed);
        let mut writer = self.writer.lock().await;
        self.backlog.fetch_sub(cost, Relaxed);
        if json.len() <= MAX_COPY {
            writer.write_all(&[&json[..], b"\n"].concat()).await?;
        } else {
            writer.write_all(&json).await?;
            writer.write_all(b"\n").await?;
        }
        writer.flush().await
    }

    /// Sends a call's message. If the client is slow to read it, the handler runs on meanwhile, and times out when
    /// `expiry` changes.
    pub(super) async fn relay(
        &self,
        message: Message,
        call: &mut Call,
        expiry: &mut watch::Receiver<()>,
    ) -> io::Result<()> {
        let mut sending = pin!(self.send(message.into_bytes()));
        let running_on = async {
            sleep(READER_GRACE).await;
            loop {
                tokio::select! {
                    biased;
                    () = poll_fn(|cx| call.poll_handler(cx)) => return,
                    Ok(()) = expiry.changed() => call.expire(),
                }
            }
        };
        tokio::select! {
            biased;
            sent = &mut sending => sent,
            () = running_on => sending.await,
        }
    }

    /// If the client is far behind, waits until it has read what is queued. A finished call no longer counts as in
    /// flight, so nothing else limits how many replies wait.
    pub(super) async fn catch_up(&self) {
        if self.backlog.load(Relaxed) > MAX_BACKLOG {
            // The lock comes only after every message that is queued now.
            let _turn = self.writer.lock().await;
        }
    }
}
