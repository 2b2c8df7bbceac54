//! The [`Call`] that a transport polls, and how it ends.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::timeout_at;

use super::probe::Probe;
use super::request::Request;
use super::shared::{Answered, Exchange};
use super::{dispatch, listen, telemetry};
use crate::handler::error::{CallError, Error, Outcome, OutcomeKind};
use crate::handler::origin::{DeadlineTimer, Origin, Post};
use crate::protocol::Message;
use crate::run::encode::{ErrorReply, Requested};
use crate::server::sessions::Session;
use crate::server::settings::Core;
use crate::support::unwind::Panic;
use crate::support::util::{BoxFuture, opaque_debug};

/// The server's answer to one message, as it unfolds: any notifications and questions, then at most one reply.
///
/// A call owns its handler's future, so it makes progress only while polled. Poll it until it gives `None`, and drop it
/// when the client goes away. That cancels it, unless its tool runs to completion or it is a legacy request, which then
/// finishes in a task of its own.
#[must_use = "a call does nothing unless polled"]
pub struct Call {
    exchange: Arc<Exchange>,
    /// `None` once the call has ended and its interceptors have been told.
    work: Option<BoxFuture<'static, Result<Answered, Error>>>,
    reply: Option<Message>,
    /// Set once the client is owed nothing more, though a handler that runs to completion may still be running.
    interruption: Option<Interruption>,
    timer: DeadlineTimer,
    /// Is ready when a shutdown runs out of time. Like the timer, it is made when the call first waits.
    cut_short: Option<BoxFuture<'static, ()>>,
    span: tracing::Span,
    has_started: bool,
    is_detached: bool,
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
        let exchange = Arc::new(Exchange::new(server, request));
        if let Some(session) = exchange.tracking_session() {
            session.enter(&exchange.origin);
        }
        Self {
            span: Panic::catch_and_log("the subscriber", || telemetry::span(&exchange))
                .unwrap_or_else(tracing::Span::none),
            work: Some(Box::pin(dispatch::answer(exchange.clone()))),
            exchange,
            reply: None,
            interruption: None,
            timer: DeadlineTimer::default(),
            cut_short: None,
            has_started: false,
            is_detached: false,
        }
    }

    /// The next message for the client.
    pub async fn next(&mut self) -> Option<Message> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Polls for the next message for the client.
    pub fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Option<Message>> {
        let has_ended = self.poll_handler(cx).is_ready();
        let origin = &self.exchange.origin;
        match origin.mailbox.take() {
            Some(message) => {
                origin.control.wake();
                Poll::Ready(Some(message))
            }
            None if has_ended || self.reply.is_some() => Poll::Ready(self.reply.take()),
            None => Poll::Pending,
        }
    }

    /// Runs the handler without taking a message, and is ready once it has ended. This is for when the client is slow.
    /// Meanwhile its messages wait in a bounded queue.
    pub fn poll_handler(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.has_started = true;
        self.exchange.origin.control.driver.register(cx.waker());
        self.step(cx);
        if self.is_owed() && self.is_out_of_time(cx) {
            self.expire();
        }
        if self.work.is_none() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// Whether nothing but the reply can be delivered.
    pub fn is_reply_only(&self) -> bool {
        self.exchange.origin.is_reply_only
    }

    /// Ends the call now, as its timeout would. Its last message is then its reply.
    pub fn expire(&mut self) {
        self.interrupt(Interruption::TimedOut);
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.exchange.origin
    }

    /// Moves what is left of the call to a task of its own, which whoever serves it can wait for.
    #[cold]
    fn detach(&mut self, runtime: &Handle) {
        let mut call = Self {
            exchange: self.exchange.clone(),
            work: self.work.take(),
            reply: None,
            interruption: self.interruption,
            timer: DeadlineTimer::default(),
            cut_short: None,
            span: self.span.clone(),
            has_started: true,
            is_detached: true,
        };
        let (counted, cancel_at) = match &self.exchange.invocation {
            Some(invocation) => (invocation.detached.subscribe(), invocation.cancel_at),
            None => (self.exchange.server.lifecycle.detached.subscribe(), None),
        };
        runtime.spawn(async move {
            let finishing = poll_fn(|cx| call.poll_handler(cx));
            match cancel_at {
                Some(time) => _ = timeout_at(time.into(), finishing).await,
                None => finishing.await,
            }
            // In this order, so that the call has been audited by the time it stops being counted.
            drop(call);
            drop(counted);
        });
    }

    #[inline(never)]
    fn is_out_of_time(&mut self, cx: &mut task::Context<'_>) -> bool {
        let cut_short = self.cut_short.get_or_insert_with(|| {
            let mut is_cut_short = self.exchange.server.lifecycle.is_cut_short.subscribe();
            Box::pin(async move { _ = is_cut_short.wait_for(|is_cut_short| *is_cut_short).await })
        });
        self.timer.poll(&self.exchange.origin.control, cx).is_ready() || cut_short.as_mut().poll(cx).is_ready()
    }

    /// Whether the client is still waiting for this call to end.
    fn is_owed(&self) -> bool {
        self.work.is_some() && self.interruption.is_none()
    }

    fn step(&mut self, cx: &mut task::Context<'_>) {
        if self.exchange.origin.control.is_cancelled() {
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
                    && !self.exchange.origin.control.is_shielded()
                {
                    self.end(interruption.result(&self.exchange));
                }
            }
        }
    }

    /// Stops the call from outside. A handler that runs to completion is left running.
    #[cold]
    fn interrupt(&mut self, interruption: Interruption) {
        if !self.is_owed() {
            return;
        }
        let exchange = &self.exchange;
        if interruption == Interruption::Cancelled {
            exchange.origin.mailbox.discard();
        }
        exchange.origin.control.cancel();
        let result = interruption.result(exchange);
        if exchange.origin.control.is_shielded() {
            self.reply = conclude(exchange, result).reply;
            self.interruption = Some(interruption);
            exchange.origin.mailbox.close();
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
        if let Some(session) = exchange.tracking_session() {
            withdraw_questions(session, &exchange.origin);
        }
        exchange.origin.release_worker();
        exchange.origin.mailbox.close();
        if matches!(outcome.kind, OutcomeKind::InputRequired | OutcomeKind::Task) {
            exchange.origin.control.cancel();
        }
        Panic::catch_and_log("the subscriber", || {
            telemetry::record(&self.span, exchange, &outcome, code, reference.as_deref())
        });
        if let Some(target) = exchange.target() {
            target.audit(exchange.origin.clone(), &outcome);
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
        if self.work.is_none() {
            return;
        }
        // For a legacy client, a disconnect is not a cancellation.
        if self.has_started && self.exchange.expects_reply && !self.exchange.is_modern() {
            self.exchange.origin.mailbox.discard();
        } else {
            self.interrupt(Interruption::Cancelled);
        }
        match Handle::try_current() {
            _ if self.work.is_none() => {}
            Ok(runtime) if !self.is_detached => self.detach(&runtime),
            _ => {
                self.exchange.origin.control.cancel();
                self.end(Interruption::Cancelled.result(&self.exchange));
            }
        }
    }
}

impl Interruption {
    #[cold]
    fn result(self, exchange: &Exchange) -> Result<Answered, Error> {
        match self {
            Self::Cancelled => Ok(Answered {
                reply: None,
                kind: OutcomeKind::Cancelled,
            }),
            // A stream has no timeout of its own. When its host's time is up it ends as it does at shutdown.
            Self::TimedOut if exchange.op().is_stream() => Ok(listen::closing(exchange).into()),
            Self::TimedOut if exchange.is_stream => Ok(Answered::SILENTLY),
            Self::TimedOut => {
                let control = &exchange.origin.control;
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
#[cold]
fn withdraw_questions(session: &Session, origin: &Arc<Origin>) {
    for id in session.leave(origin) {
        let params = json!({ "requestId": id, "reason": "the call that asked this has ended" });
        origin.post(
            Post::Essential,
            Message::notification("notifications/cancelled", &params),
        );
    }
}

fn conclude(exchange: &Exchange, result: Result<Answered, Error>) -> Conclusion {
    let concluded = result.and_then(|Answered { mut reply, kind }| {
        reply.as_mut().map_or(Ok(()), |reply| make_room(exchange, reply))?;
        Ok(Conclusion {
            reply,
            outcome: outcome(exchange, kind, None),
            code: None,
            reference: None,
        })
    });
    concluded.unwrap_or_else(|error| conclude_in_error(exchange, error))
}

fn outcome(exchange: &Exchange, kind: OutcomeKind, error: Option<Error>) -> Outcome {
    Outcome {
        kind,
        duration: exchange.origin.control.elapsed(),
        error,
        is_final: kind != OutcomeKind::InputRequired && !exchange.origin.has_made_task.load(Relaxed),
    }
}

#[cold]
fn conclude_in_error(exchange: &Exchange, error: Error) -> Conclusion {
    let error = match exchange.target() {
        Some(target) => target.explain(&exchange.origin, error),
        None => error,
    };
    let name = exchange.envelope().and_then(|envelope| envelope.target.as_deref());
    let request = Requested {
        op: exchange.op(),
        name: name.unwrap_or(exchange.origin.method()),
    };
    let challenger = exchange.challenger.as_ref();
    let mut reply = ErrorReply::of(exchange.recipient(), request, &error, challenger);
    // Only a handler's own words can be of any length.
    if error.inner().has_own_words()
        && let Err(too_large) = make_room(exchange, &mut reply.message)
    {
        return conclude_in_error(exchange, too_large);
    }
    Conclusion {
        reply: Some(reply.message),
        outcome: outcome(exchange, error.kind(), Some(error)),
        code: reply.code,
        reference: reply.reference,
    }
}

/// Holds a reply to the limits and the memory budget.
fn make_room(exchange: &Exchange, reply: &mut Message) -> Result<(), Error> {
    let mut limits = exchange.origin.reply_limits;
    if exchange.target().is_none() {
        limits.result = usize::MAX;
    }
    limits.check(reply)?;
    exchange.origin.memory.cover_reply(reply)
}
