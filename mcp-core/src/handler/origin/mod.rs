//! Whoever started a run and waits for its end: a request, or a task's worker.

mod control;
mod mailbox;
mod memory;
mod progress;
mod reply_limits;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use http::{Extensions, HeaderMap, Uri};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use control::{Control, Counted, DeadlineTimer, Pause};
pub(crate) use mailbox::{Mailbox, Post};
pub(crate) use memory::Memory;
pub use progress::Progress;
pub(crate) use reply_limits::ReplyLimits;

use super::caller::Caller;
use super::error::Error;
use super::questions::Conversation;
use crate::protocol::{Capability, Envelope, LogLevel, Message, Obstacle, Revision};
use crate::support::json;
use crate::support::limits::{Budget, Owner, Permit, Permits};
use crate::support::unwind::Panic;
use crate::support::util::BoxFuture;

pub(crate) struct Origin {
    /// `None` where nobody is authenticated, and so nothing is private.
    pub(crate) caller: Option<Caller>,
    pub(crate) revision: Revision,
    /// `None` in a task, and for a session's stream of notifications.
    pub(crate) envelope: Option<Arc<Envelope>>,
    /// The task that is being run, if any.
    pub(crate) task: Option<Arc<dyn Durable>>,
    /// The task that is being run, or that the request made or asked about, for the log.
    pub(crate) task_id: OnceLock<String>,
    /// Whether the request has made a task, whose end is then the call's.
    pub(crate) has_made_task: AtomicBool,
    pub(crate) uri: Option<Uri>,
    pub(crate) headers: HeaderMap,
    pub(crate) extensions: Extensions,
    /// The client's capabilities as JSON, if they were declared before this message.
    pub(crate) capabilities: Option<Arc<str>>,
    /// Whether a run may stop for answers at all. Answers that are already known need no more than this.
    pub(crate) takes_answers: bool,
    /// Why no question can be delivered, if none can.
    pub(crate) unreachable: Option<Obstacle>,
    /// Whether progress, logs and changes cannot be.
    pub(crate) is_reply_only: bool,
    pub(crate) reply_limits: ReplyLimits,
    pub(crate) logs: ClientLogs,
    /// Set if the call may become a task.
    pub(crate) task_offer: OnceLock<Arc<dyn TaskOffer>>,
    pub(crate) control: Control,
    pub(crate) conversation: Conversation,
    pub(crate) mailbox: Mailbox,
    pub(crate) memory: Memory,
}

/// The least level of the log messages that the client wants.
pub(crate) enum ClientLogs {
    /// The server has not said that it sends any.
    Undeclared,
    Fixed(Option<LogLevel>),
    /// A legacy client may change it during a call.
    OfSession(Arc<Mutex<Option<LogLevel>>>),
}

/// What a request for a task's tool can do.
pub(crate) trait TaskOffer: Send + Sync {
    /// Whether a task would be run.
    fn has_workers(&self) -> bool;
    /// Whether the client would get its handle, and not wait for it all the same.
    fn can_follow(&self) -> bool;
    /// Waits until the request may do the task's work itself, as a worker would.
    fn take_worker<'a>(&'a self, origin: &'a Arc<Origin>) -> BoxFuture<'a, Result<(), Error>>;
    fn release_worker(&self);
}

/// What a running task keeps from one run to the next.
pub(crate) trait Durable: Send + Sync {
    fn id(&self) -> &str;
    fn traceparent(&self) -> Option<&str>;
    /// Milliseconds since the Unix epoch, and never before the time that the task slept until.
    fn now(&self) -> u64;
    fn expires(&self) -> u64;
    fn set_status(&self, message: String);
    /// Returns `false` if the task should be handed over instead, as it may be.
    fn begin_step(&self, may_hand_over: bool) -> bool;
    fn end_step(&self, took: Duration);
    fn store_step<'a>(&'a self, key: &'a str, json: Box<RawValue>) -> BoxFuture<'a, Result<(), Error>>;
    /// The number of the next delegation, or `None` while another is open.
    fn begin_delegation(&self) -> Result<Option<u32>, Error>;
    fn end_delegation(&self, has_started: bool);
    /// The JSON or the error that another system has reported for a delegation.
    fn report(&self, number: u32) -> Option<Result<&str, &str>>;
}

impl Origin {
    /// For a run that no client waits on, which can send and ask nothing. It is outside the budget for requests.
    pub(crate) fn unattended(caller: Option<Caller>) -> Self {
        Self {
            memory: Memory::reserve(&Budget::new(usize::MAX), Caller::owner(caller.as_ref()).clone(), 0),
            caller,
            revision: Revision::ALL[0],
            envelope: None,
            task: None,
            task_id: OnceLock::new(),
            has_made_task: false.into(),
            uri: None,
            headers: HeaderMap::new(),
            extensions: Extensions::new(),
            capabilities: None,
            takes_answers: false,
            unreachable: Some(Obstacle::NoTasksExtension),
            is_reply_only: true,
            reply_limits: ReplyLimits {
                result: usize::MAX,
                host: usize::MAX,
                server_info: 0,
            },
            logs: ClientLogs::Fixed(None),
            task_offer: OnceLock::new(),
            control: Control::new(None),
            conversation: Conversation::default(),
            mailbox: Mailbox::default(),
        }
    }

    pub(crate) fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// Whose use of shared limits this is.
    pub(crate) fn owner(&self) -> &Owner {
        &self.memory.owner
    }

    pub(crate) fn take_permit<'a>(&'a self, permits: &'a Permits) -> Result<Permit<'a>, Error> {
        let is_signed_in = self.caller().and_then(Caller::key).is_some();
        Ok(permits.take(self.owner(), is_signed_in)?)
    }

    pub(crate) fn note_task(&self, id: &str) {
        self.task_id.get_or_init(|| id.to_owned());
    }

    pub(crate) fn release_worker(&self) {
        if let Some(offer) = self.task_offer.get() {
            offer.release_worker();
        }
    }

    pub(crate) fn method(&self) -> &str {
        match (&self.envelope, self.task_id.get()) {
            (Some(envelope), _) => &envelope.method,
            (None, Some(_)) => "tools/call",
            (None, None) => "",
        }
    }

    /// The request's id exactly as it was written.
    pub(crate) fn id(&self) -> Option<&str> {
        self.envelope.as_ref()?.id()
    }

    pub(crate) fn traceparent(&self) -> Option<&str> {
        const LENGTH: usize = 55;
        let text = match &self.task {
            Some(task) => task.traceparent()?,
            None => self.envelope.as_ref()?.meta.traceparent.as_deref()?,
        };
        let is_plausible = text.len() == LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        is_plausible.then_some(text)
    }

    /// Capabilities that cannot be read declare nothing.
    pub(crate) fn client_capabilities(&self) -> Value {
        let declared = match &self.envelope {
            Some(envelope) if self.revision.is_modern() => envelope.client_capabilities(),
            _ => self.capabilities.as_deref(),
        };
        declared.and_then(|json| json::parse(json).ok()).unwrap_or_default()
    }

    /// `None` if the client can be asked for this.
    pub(crate) fn obstacle_to(&self, capability: Capability) -> Option<Obstacle> {
        match self.unreachable {
            Some(obstacle) => Some(obstacle),
            // Without a session, the revision is only assumed.
            None if self.capabilities.is_some() && !capability.exists_in(self.revision) => Some(Obstacle::OldRevision),
            None if capability.exists_in(self.revision) && capability.is_in(&self.client_capabilities()) => None,
            None => Some(Obstacle::Undeclared),
        }
    }

    /// Queues a message that goes before the reply.
    pub(crate) fn post(&self, post: Post, message: Message) {
        if self.mailbox.post(post, message) {
            self.control.wake();
        }
    }

    /// Progress and logs may be lost, so one that does not fit the memory budget is.
    pub(crate) fn notify(&self, post: Post, method: &str, params: &impl Serialize) {
        if self.is_reply_only {
            return;
        }
        let mut message = Message::notification(method, params);
        if self.memory.cover(&mut message) {
            self.post(post, message);
        }
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        // These hold values of the application's.
        let held = (self.caller.take(), std::mem::take(&mut self.extensions));
        Panic::catch_and_log("an extension's destructor", || drop(held));
    }
}
