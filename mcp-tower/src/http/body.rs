//! The response's body: one reply, or an event stream that goes on polling its call.

use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use http_body::{Body, Frame, SizeHint};
use mcp_core::transport::{Call, Message, SessionLease};
use pin_project_lite::pin_project;
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use crate::support::util::{BoxFuture, READER_GRACE, lock};

/// An event stream's comment, which clients ignore. It keeps a quiet connection open.
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// A longer message is sent as it is, because a copy would not count against the memory budget.
const MAX_COPIED: usize = 64 * 1024;

/// The body of an [`McpService`](crate::McpService)'s response. Dropping it is how a disconnect is noticed.
#[derive(Default)]
pub struct ResponseBody {
    chunks: Chunks,
    /// Where further chunks come from. Boxed so that a plain reply stays small, and this type stays `Unpin`.
    stream: Option<Pin<Box<EventStream>>>,
}

/// Bytes that are ready to be sent.
#[derive(Default)]
struct Chunks {
    next: Option<Bytes>,
    /// What follows `next`, in reverse. Most replies have one chunk, and so allocate nothing for this.
    rest: Vec<Bytes>,
}

impl Chunks {
    fn new(chunks: impl IntoIterator<Item = Bytes>) -> Self {
        let mut this = Self::default();
        for chunk in chunks {
            match this.next {
                None => this.next = Some(chunk),
                Some(_) => this.rest.insert(0, chunk),
            }
        }
        this
    }

    /// A message as an event. Its JSON has no line break in it, so it is one `data` line.
    fn event(message: Message) -> Self {
        const START: &[u8] = b"data: ";
        const END: &[u8] = b"\n\n";

        let json = message.into_bytes();
        if json.len() > MAX_COPIED {
            Self::new([START.into(), json, END.into()])
        } else {
            Self::new([[START, &json, END].concat().into()])
        }
    }

    fn is_empty(&self) -> bool {
        self.next.is_none()
    }

    fn size(&self) -> u64 {
        self.next.iter().chain(&self.rest).map(|bytes| bytes.len() as u64).sum()
    }

    fn pop(&mut self) -> Option<Bytes> {
        std::mem::replace(&mut self.next, self.rest.pop())
    }
}

impl ResponseBody {
    /// A body that is complete already.
    pub(super) fn whole(chunks: impl IntoIterator<Item = Bytes>) -> Self {
        Self {
            chunks: Chunks::new(chunks),
            stream: None,
        }
    }

    /// An event stream that has only the reply in it.
    pub(super) fn event(reply: Message) -> Self {
        Self {
            chunks: Chunks::event(reply),
            stream: None,
        }
    }

    /// An event stream of a call's messages, of which `first` has been taken already. It ends when `lapse` is ready.
    pub(super) fn stream(
        call: Call,
        first: Option<Message>,
        keep_alive: Duration,
        lease: Option<SessionLease>,
        lapse: Option<BoxFuture<'static, ()>>,
    ) -> Self {
        let relay = Arc::new(Relay {
            reading: Mutex::new(Reading {
                call: Some(call),
                unread_since: Some(Instant::now()),
            }),
            changed: Notify::new(),
        });
        tokio::spawn(attend(relay.clone(), lapse));
        let stream = EventStream {
            relay: RelayOwner(relay),
            keep_alive,
            silence: sleep(keep_alive),
            _lease: lease,
        };
        let chunks = match first {
            Some(message) => Chunks::event(message),
            // Some servers and proxies hold the headers back until there is a body to send.
            None => Chunks::new([COMMENT]),
        };
        Self {
            chunks,
            stream: Some(Box::pin(stream)),
        }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.chunks.is_empty()
            && let Some(stream) = &mut self.stream
        {
            match ready!(stream.as_mut().poll_next(cx)) {
                Step::More(chunks) => self.chunks = chunks,
                Step::Last(chunks) => {
                    self.chunks = chunks;
                    self.stream = None;
                }
            }
        }
        Poll::Ready(self.chunks.pop().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.chunks.is_empty() && self.stream.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.stream {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.chunks.size()),
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody")
            .field("streams", &self.stream.is_some())
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// A call's messages as events, with a comment whenever it has been silent for `keep_alive`.
    struct EventStream {
        relay: RelayOwner,
        keep_alive: Duration,
        #[pin]
        silence: Sleep,
        _lease: Option<SessionLease>,
    }
}

/// What an [`EventStream`] sends next.
enum Step {
    More(Chunks),
    Last(Chunks),
}

impl EventStream {
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Step> {
        let mut this = self.project();
        let mut reading = lock(&this.relay.0.reading);
        reading.unread_since = None;
        let polled = match &mut reading.call {
            Some(call) => call.poll_next(cx),
            None => Poll::Ready(None),
        };
        let step = match polled {
            Poll::Ready(None) => Step::Last(Chunks::default()),
            Poll::Ready(Some(reply)) if reply.is_reply() => Step::Last(Chunks::event(reply)),
            Poll::Ready(Some(message)) => Step::More(Chunks::event(message)),
            Poll::Pending => {
                ready!(this.silence.as_mut().poll(cx));
                Step::More(Chunks::new([COMMENT]))
            }
        };
        reading.unread_since = Some(Instant::now());
        this.relay.0.changed.notify_one();
        this.silence.set(sleep(*this.keep_alive));
        Poll::Ready(step)
    }
}

/// What the body shares with its [`stand_in`]. The call wakes whichever of the two polled it last.
struct Relay {
    reading: Mutex<Reading>,
    changed: Notify,
}

struct Reading {
    /// `None` once the body is dropped.
    call: Option<Call>,
    /// When the body gave out a frame, unless it has been asked for the next.
    unread_since: Option<Instant>,
}

/// The body's hold on the relay. Dropping it disconnects the call and ends the stand-in.
struct RelayOwner(Arc<Relay>);

impl Drop for RelayOwner {
    fn drop(&mut self) {
        lock(&self.0.reading).call = None;
        self.0.changed.notify_one();
    }
}

/// What goes on beside a stream whether or not its client reads, for as long as its call lasts.
async fn attend(relay: Arc<Relay>, lapse: Option<BoxFuture<'static, ()>>) {
    let Some(lapse) = lapse else {
        return stand_in(&relay).await;
    };
    if let Either::Right(_) = select(pin!(stand_in(&relay)), lapse).await
        && let Some(call) = &mut lock(&relay.reading).call
    {
        call.expire();
    }
}

/// A client that stops reading stops the body from being polled. This runs the call meanwhile, so that its handler
/// is not held up halfway and still times out.
async fn stand_in(relay: &Relay) {
    loop {
        let unread_since = match &*lock(&relay.reading) {
            Reading { call: None, .. } => return,
            reading => reading.unread_since,
        };
        let Some(since) = unread_since else {
            // The body is waiting for the call itself.
            relay.changed.notified().await;
            continue;
        };
        let running = async {
            sleep_until(since + READER_GRACE).await;
            poll_fn(|cx| match &mut *lock(&relay.reading) {
                Reading {
                    call: Some(call),
                    unread_since,
                } if *unread_since == Some(since) => call.poll_handler(cx),
                _ => Poll::Pending,
            })
            .await;
        };
        if let Either::Right(_) = select(pin!(relay.changed.notified()), pin!(running)).await {
            return;
        }
    }
}
