//! What a transport hands to the server: a message, and what it knows about the sender.

use std::sync::Arc;
use std::time::Instant;

use http::{Extensions, HeaderMap, Uri};

use super::session::Session;
use crate::handler::caller::Caller;
use crate::protocol::{AdmissionError, Envelope, Kind, Op, Revision, RpcError};
use crate::run::encode::Challenger;
use crate::support::clock::Clock;
use crate::support::limits;
use crate::support::unwind::Panic;
use crate::support::util::opaque_debug;

/// One incoming message. Only a transport needs this type: see [`Server::call`](crate::Server::call).
#[must_use]
pub struct Request {
    /// `None` if this asks for a session's notifications, which takes no message.
    pub(crate) envelope: Option<Arc<Envelope>>,
    /// About how much memory the message takes, parsed.
    pub(crate) weight: usize,
    /// `None` where nobody is authenticated, and so nothing is private.
    pub(crate) caller: Option<Caller>,
    pub(crate) headers: HeaderMap,
    pub(crate) uri: Option<Uri>,
    pub(crate) is_http: bool,
    pub(crate) extensions: Extensions,
    pub(crate) session: Option<Session>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) max_reply_size: usize,
    /// The largest message that the transport takes, which a retry with its state must fit.
    pub(crate) max_size: usize,
    pub(crate) reply_only: bool,
    pub(crate) clock: &'static Clock,
    pub(crate) host: Host,
    pub(crate) refusal: Option<AdmissionError>,
    pub(crate) challenger: Option<Box<Challenger>>,
}

opaque_debug!(Request);

/// What becomes of this process once the request has been answered.
#[derive(Clone, Copy)]
pub(crate) enum Host {
    /// It goes on, with any workers that it has.
    Lasting,
    /// It may be frozen or ended.
    Fleeting,
    /// It is a test, which runs tasks by itself.
    Test,
}

impl Request {
    /// Reads one JSON-RPC message. A malformed one is still a `Request`, whose call replies with the error.
    pub fn parse(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        let weight = limits::weight(&bytes);
        let mut request = Self::new(Some(Arc::new(Envelope::parse(bytes))));
        request.weight = weight;
        request
    }

    /// Asks for the change notifications of a session. The call yields them until the session is closed or asked
    /// again, and ends at once if the server has no notifier.
    pub fn notifications(session: Session) -> Self {
        Self::new(None).session(session)
    }

    fn new(envelope: Option<Arc<Envelope>>) -> Self {
        Self {
            envelope,
            weight: 0,
            caller: None,
            headers: HeaderMap::new(),
            uri: None,
            is_http: false,
            extensions: Extensions::new(),
            session: None,
            deadline: None,
            max_reply_size: usize::MAX,
            max_size: usize::MAX,
            reply_only: false,
            clock: Clock::WITHOUT_TIMER,
            host: Host::Lasting,
            refusal: None,
            challenger: None,
        }
    }

    /// Says who is calling. [`Caller::anonymous`] may use only public items; with no caller set, nothing is private.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.caller = Some(caller);
        self
    }

    /// Adds the HTTP request's headers. The revision and routing headers are then checked against the message.
    pub fn http_headers(mut self, headers: HeaderMap) -> Self {
        self.headers = headers;
        self.is_http = true;
        self
    }

    /// Adds the HTTP request's URI, for [`CallInfo::path`](crate::CallInfo::path).
    pub fn http_uri(mut self, uri: Uri) -> Self {
        self.uri = Some(uri);
        self
    }

    /// Adds typed values for handlers to read.
    pub fn extensions(mut self, extensions: Extensions) -> Self {
        self.extensions = extensions;
        self
    }

    /// Makes the message part of a session.
    pub fn session(mut self, session: Session) -> Self {
        self.session = Some(session);
        self
    }

    /// Ends the call by this time, if its own timeout has not ended it sooner.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Replaces a reply of more than this many bytes with an error that says so. The reply is measured as escaped
    /// inside a JSON string, which is how a serverless host carries it.
    pub fn max_reply_size(mut self, bytes: usize) -> Self {
        self.max_reply_size = bytes;
        self
    }

    /// Says how large a message the transport takes.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
        self
    }

    /// Lends the call a timer, for the waits that its deadline does not cover.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn clock(mut self, clock: &'static Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Says that the process may be frozen once the request has been answered, so it cannot run tasks itself.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn fleeting(mut self) -> Self {
        self.host = Host::Fleeting;
        self
    }

    /// Makes a tool call that lacks a scope end in a failed result, with the challenges that this gives for the
    /// required scopes. If it gives none, the call is refused as usual.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn challenge_in_result(
        mut self,
        challenger: impl Fn(&[String]) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.challenger = Some(Box::new(challenger));
        self
    }

    /// Says that nothing but the reply can be delivered. Progress and logs are dropped, and nothing is held open.
    pub fn reply_only(mut self) -> Self {
        self.reply_only = true;
        self
    }

    /// Turns the request away without running it.
    pub fn refuse(mut self, refusal: AdmissionError) -> Self {
        self.refusal = Some(refusal);
        self
    }

    /// Whether this is the `initialize` that begins a legacy session.
    pub fn opens_session(&self) -> bool {
        self.expects_reply()
            && self
                .envelope
                .as_ref()
                .is_some_and(|envelope| envelope.op == Op::Initialize)
            && !self.is_stateless()
    }

    /// Whether the message names its own revision, as modern ones do, and so needs no session.
    pub fn is_stateless(&self) -> bool {
        self.envelope
            .as_ref()
            .is_some_and(|envelope| envelope.meta.protocol_version.is_some())
    }

    pub(super) fn expects_reply(&self) -> bool {
        self.envelope
            .as_ref()
            .is_some_and(|envelope| envelope.kind == Kind::Request)
    }

    /// Whether this asks for notifications, and so has no timeout.
    pub(super) fn is_stream(&self) -> bool {
        self.envelope.as_ref().is_none_or(|envelope| envelope.op == Op::Listen)
    }

    /// The session, if this is something that it can cancel: a request or its stream.
    pub(super) fn tracking_session(&self) -> Option<&Session> {
        let session = self.session.as_ref()?;
        (self.expects_reply() || self.envelope.is_none()).then_some(session)
    }

    /// The revision that the request speaks: by its `_meta`, or else its header, or else its session.
    pub(super) fn revision(&self) -> Result<Revision, RpcError> {
        let headers = self.routing_headers();
        let named = match &self.envelope {
            Some(envelope) => envelope.revision(headers)?,
            None => Revision::in_header(headers)?,
        };
        Ok(named
            .or_else(|| self.session.as_ref()?.revision())
            .unwrap_or(Revision::ASSUMED))
    }

    pub(crate) fn routing_headers(&self) -> Option<&HeaderMap> {
        self.is_http.then_some(&self.headers)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // These hold values of the application's.
        let held = (
            self.caller.take(),
            self.challenger.take(),
            std::mem::take(&mut self.extensions),
        );
        Panic::catch_and_log("an extension's destructor", || drop(held));
    }
}
