//! The [`Call`] that a transport polls, and how it ends.

use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Instant;

use serde_json::json;

use super::outbox::Post;
use super::probe::Probe;
use super::request::Request;
use super::state::{Answered, Exchange};
use super::{dispatch, listen, telemetry};
use crate::handler::context::Origin;
use crate::handler::error::{CallError, Error, Outcome, OutcomeKind};
use crate::protocol::{Message, Op};
use crate::run::encode::{Asked, Report};
use crate::server::settings::Core;
use crate::support::unwind::Panic;
use crate::support::util::{BoxFuture, opaque_debug};

/// The server's answer to one message, as it unfolds: any notifications and questions, then at most one reply.
///
/// A call owns its handler's future and spawns nothing, so it makes progress only while polled, and dropping it
/// cancels it. It has no timer either. A transport must:
///
/// - poll it until it gives `None`;
/// - call [`expire`](Self::expire) when the [`deadline`](Self::deadline) passes;
/// - [`disconnect`](Self::disconnect) it when the client goes away.
#[must_use = "a call does nothing unless polled"]
pub struct Call {
    pub(crate) exchange: Arc<Exchange>,
    /// `None` once the call has ended and its interceptors have been told.
    work: Option<BoxFuture<'static, Result<Answered, Error>>>,
    reply: Option<Message>,
    /// Set once the client is owed nothing more, though a handler that runs to completion may still be running.
    interruption: Option<Interruption>,
    span: tracing::Span,
}

opaque_debug!(Call);

/// Why a call was stopped from outside.
#[derive(Clone, Copy, PartialEq)]
enum Interruption {
    Cancelled,
    TimedOut,
}

/// A call's end, for the client, the log and the interceptors.
struct Conclusion {
    reply: Option<Message>,
    outcome: Outcome,
    code: Option<i32>,
    reference: Option<String>,
}

impl Call {
    pub(crate) fn new(server: Arc<Core>, request: Request) -> Self {
        let exchange = Exchange::new(server, request);
        if let Some(session) = exchange.request.tracking_session() {
            session.enter(&exchange);
        }
        Self {
            span: Panic::catch_and_log("the subscriber", || telemetry::span(&exchange))
                .unwrap_or_else(tracing::Span::none),
            work: Some(Box::pin(dispatch::answer(exchange.clone()))),
            exchange,
            reply: None,
            interruption: None,
        }
    }

    /// The next message for the client.
    pub async fn next(&mut self) -> Option<Message> {
        std::future::poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Polls for the next message for the client.
    pub fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Option<Message>> {
        loop {
            self.step(cx);
            if let Some(message) = self.exchange.outbox.take().or_else(|| self.reply.take()) {
                return Poll::Ready(Some(message));
            }
            if self.work.is_none() {
                return Poll::Ready(None);
            }
            if self.exchange.control.sleep(cx.waker()) {
                return Poll::Pending;
            }
        }
    }

    /// Runs the handler without taking a message, and is ready once it has ended. This is for when the client is slow
    /// or gone. Meanwhile its messages wait in a bounded queue.
    pub fn poll_handler(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.step(cx);
        if self.work.is_none() {
            return Poll::Ready(());
        }
        if !self.exchange.control.sleep(cx.waker()) {
            // Looking again here would keep the thread for as long as a handler goes on posting.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Whether nothing but the reply can be delivered.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn is_reply_only(&self) -> bool {
        self.exchange.request.reply_only
    }

    /// A copy of the request's URI, headers and extensions, if it asked for a stream of notifications.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn listener_head(&self) -> Option<http::request::Parts> {
        let request = &self.exchange.request;
        if !request.is_stream() {
            return None;
        }
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.uri = request.uri.clone()?;
        head.headers = request.headers.clone();
        head.extensions = request.extensions.clone();
        Some(head)
    }

    /// When the call should be expired. It moves while a legacy client is answering, so read it after each poll.
    pub fn deadline(&self) -> Option<Instant> {
        if self.is_owed() {
            self.exchange.control.deadline()
        } else {
            None
        }
    }

    /// Says that the deadline has passed. The call's next message is then its reply.
    pub fn expire(&mut self) {
        self.interrupt(Interruption::TimedOut);
    }

    /// Says that the client has gone. Returns the call if it must still be polled to its end: its tool runs to
    /// completion, or it is a legacy request, for which a disconnect is not a cancellation.
    #[must_use = "dropping the call would cut its handler short"]
    pub fn disconnect(mut self) -> Option<Self> {
        if self.exchange.request.expects_reply() && !self.exchange.is_modern() {
            if self.work.is_some() {
                self.exchange.outbox.discard();
            }
        } else {
            self.interrupt(Interruption::Cancelled);
        }
        self.work.is_some().then_some(self)
    }

    /// Whether the client is still waiting for this call to end.
    fn is_owed(&self) -> bool {
        self.work.is_some() && self.interruption.is_none()
    }

    fn step(&mut self, cx: &mut task::Context<'_>) {
        if self.exchange.control.is_cancelled() {
            self.interrupt(Interruption::Cancelled);
        }
        let Some(work) = &mut self.work else {
            return;
        };
        match Panic::catch(|| self.span.in_scope(|| work.as_mut().poll(cx))) {
            Ok(Poll::Ready(result)) => self.end(result),
            Err(panic) => self.end(Err(CallError::Panic(panic).into())),
            Ok(Poll::Pending) => {
                // Only a tool that the handler had called was shielded, and it has finished.
                if let Some(interruption) = self.interruption
                    && !self.exchange.control.is_shielded()
                {
                    self.end(interruption.result(&self.exchange));
                }
            }
        }
    }

    /// Stops the call from outside. A handler that runs to completion is left running.
    fn interrupt(&mut self, interruption: Interruption) {
        if !self.is_owed() {
            return;
        }
        let exchange = &self.exchange;
        if interruption == Interruption::Cancelled {
            exchange.outbox.discard();
        }
        exchange.control.cancel();
        let result = interruption.result(exchange);
        if exchange.control.is_shielded() {
            self.reply = conclude(exchange, result).reply;
            self.interruption = Some(interruption);
            exchange.outbox.close();
        } else {
            self.end(result);
        }
    }

    fn end(&mut self, result: Result<Answered, Error>) {
        let _entered = self.span.enter();
        let work = self.work.take();
        Panic::catch_and_log("a handler's destructor", || drop(work));

        let exchange = &self.exchange;
        let Conclusion {
            reply,
            outcome,
            code,
            reference,
        } = conclude(exchange, result);
        withdraw_questions(exchange);
        exchange.outbox.close();
        if matches!(outcome.kind, OutcomeKind::InputRequired | OutcomeKind::Task) {
            exchange.control.cancel();
        }
        Panic::catch_and_log("the subscriber", || {
            telemetry::record(&self.span, exchange, &outcome, code, reference.as_deref())
        });
        if let Some(target) = exchange.target() {
            target.audit(exchange.origin(), &outcome);
        }
        if self.interruption.is_none() {
            self.reply = reply;
        }
        if let Some(probe) = Probe::of(exchange) {
            probe.note_end(exchange, &outcome);
        }
        if outcome.error.is_some() {
            Panic::catch_and_log("an error's destructor", || drop(outcome));
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.work.is_some() {
            self.exchange.control.cancel();
            self.end(Interruption::Cancelled.result(&self.exchange));
        }
    }
}

impl Interruption {
    fn result(self, exchange: &Exchange) -> Result<Answered, Error> {
        match self {
            Self::Cancelled => Ok(Answered {
                reply: None,
                kind: OutcomeKind::Cancelled,
            }),
            // A stream has no timeout of its own. When its host's time is up it ends as it does at shutdown.
            Self::TimedOut if exchange.op() == Op::Listen => Ok(listen::closing(exchange).into()),
            Self::TimedOut if exchange.request.is_stream() => Ok(Answered::SILENTLY),
            Self::TimedOut => {
                let control = &exchange.control;
                Err(CallError::TimedOut {
                    after: control.elapsed(),
                    still_running: control.is_shielded(),
                }
                .into())
            }
        }
    }
}

/// Takes the call out of its session, and tells the client to stop asking its user what the call asked.
fn withdraw_questions(exchange: &Exchange) {
    let Some(session) = exchange.request.tracking_session() else {
        return;
    };
    for id in session.leave(exchange) {
        let params = json!({ "requestId": id, "reason": "the call that asked this has ended" });
        exchange.post(
            Post::Essential,
            Message::notification("notifications/cancelled", &params),
        );
    }
}

fn conclude(exchange: &Exchange, result: Result<Answered, Error>) -> Conclusion {
    let outcome = |kind, error| Outcome {
        kind,
        duration: exchange.control.elapsed(),
        error,
    };
    let error = match result {
        Ok(Answered { mut reply, kind }) => match reply.as_mut().map_or(Ok(()), |reply| make_room(exchange, reply)) {
            Ok(()) => {
                return Conclusion {
                    reply,
                    outcome: outcome(kind, None),
                    code: None,
                    reference: None,
                };
            }
            Err(error) => error,
        },
        Err(error) => error,
    };
    let error = match exchange.target() {
        Some(target) => target.explain(exchange, error),
        None => error,
    };
    let name = exchange.envelope().and_then(|envelope| envelope.target.as_deref());
    let asked = Asked {
        op: exchange.op(),
        name: name.unwrap_or(exchange.method()),
    };
    let challenger = exchange.request.challenger.as_deref();
    let Report {
        mut message,
        code,
        reference,
    } = Report::of(exchange.recipient(), asked, &error, challenger);
    // Only a handler's own words can be of any length.
    if matches!(error.inner(), CallError::Tool(_))
        && let Err(too_large) = make_room(exchange, &mut message)
    {
        return conclude(exchange, Err(too_large));
    }
    Conclusion {
        reply: Some(message),
        outcome: outcome(error.kind(), Some(error)),
        code,
        reference,
    }
}

/// Holds a reply to the host's limit, the server's limit and the memory budget.
fn make_room(exchange: &Exchange, reply: &mut Message) -> Result<(), Error> {
    let within = |size, limit| {
        if size > limit {
            Err(CallError::TooLarge { size, limit })
        } else {
            Ok(())
        }
    };
    let parts = reply.parts();
    let size = parts.iter().map(|part| part.len()).sum();
    let host_limit = exchange.request.max_reply_size;
    // Escaping at most doubles JSON, so a smaller reply is not worth counting.
    if size > host_limit / 2 {
        let escapes = parts
            .into_iter()
            .flatten()
            .filter(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
        within(size + escapes.count(), host_limit)?;
    }
    if exchange.target().is_some() {
        within(size, exchange.settings().max_result_size)?;
    }
    if exchange.memory.cover_reply(reply) {
        Ok(())
    } else {
        Err(CallError::NoMemory { has_run: true }.into())
    }
}
