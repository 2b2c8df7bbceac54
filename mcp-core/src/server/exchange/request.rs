//! What a transport hands to the server: a message, and what it knows about the sender.

use std::sync::Arc;

use http::{Extensions, HeaderMap, Uri};

use super::invocation::Invocation;
use crate::extensions::Host;
use crate::handler::caller::Caller;
use crate::protocol::{AdmissionError, Envelope, Kind, Op, Revision, RpcError};
use crate::run::encode::Challenger;
use crate::server::sessions::Session;
use crate::support::limits;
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
    pub(crate) is_only_caller: bool,
    pub(crate) invocation: Option<Box<Invocation>>,
    /// The largest message that the transport takes, which a retry with its state must fit.
    pub(crate) max_size: usize,
    pub(crate) reply_only: bool,
    pub(crate) host: Host,
    pub(crate) admission_error: Option<AdmissionError>,
    pub(crate) challenger: Option<Challenger>,
}

opaque_debug!(Request);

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
            is_only_caller: false,
            invocation: None,
            max_size: usize::MAX,
            reply_only: false,
            host: Host::LongRunning,
            admission_error: None,
            challenger: None,
        }
    }

    /// Says who is calling. [`Caller::anonymous`] may use only public items; with no caller set, nothing is private.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.caller = Some(caller);
        self
    }

    /// Like [`caller`](Self::caller), for a transport that can have no other. It need leave no share of a limit for others.
    pub fn only_caller(mut self, caller: Caller) -> Self {
        self.is_only_caller = true;
        self.caller(caller)
    }

    /// Adds the HTTP request's headers. The revision and routing headers are then checked against the message.
    #[inline]
    pub fn http_headers(mut self, headers: HeaderMap) -> Self {
        self.headers = headers;
        self.is_http = true;
        self
    }

    /// Adds the HTTP request's URI, for [`CallInfo::path`](crate::CallInfo::path).
    #[inline]
    pub fn http_uri(mut self, uri: Uri) -> Self {
        self.uri = Some(uri);
        self
    }

    /// Adds typed values for handlers to read.
    #[inline]
    pub fn extensions(mut self, extensions: Extensions) -> Self {
        self.extensions = extensions;
        self
    }

    /// Makes the message part of a session.
    pub fn session(mut self, session: Session) -> Self {
        self.session = Some(session);
        self
    }

    /// Holds the call to what a serverless host allows.
    pub fn invocation(mut self, invocation: Invocation) -> Self {
        self.reply_only |= invocation.reply_only;
        self.invocation = Some(Box::new(invocation));
        self.host = Host::Serverless;
        self
    }

    /// Says how large a message the transport takes.
    #[inline]
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
        self
    }

    /// Gives a 401 or a 403 the HTTP challenges that `challenges` makes of the required scopes.
    ///
    /// With `uses_results`, a tool call that lacks a scope ends in a failed result that holds the bearer challenges.
    pub fn challenger(
        mut self,
        uses_results: bool,
        challenges: impl Fn(&[String]) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        let challenges = Box::new(challenges);
        self.challenger = Some(Challenger {
            challenges,
            uses_results,
        });
        self
    }

    /// Says that nothing but the reply can be delivered. Progress and logs are dropped, and nothing is held open.
    pub fn reply_only(mut self) -> Self {
        self.reply_only = true;
        self
    }

    /// Turns the request away without running it.
    pub fn refuse(mut self, admission_error: AdmissionError) -> Self {
        self.admission_error = Some(admission_error);
        self
    }

    /// Whether this is the `initialize` that begins a legacy session.
    #[inline]
    pub fn opens_session(&self) -> bool {
        self.expects_reply()
            && self
                .envelope
                .as_ref()
                .is_some_and(|envelope| envelope.op == Op::Initialize)
            && !self.is_stateless()
    }

    /// Whether the message names its own revision, as modern ones do, and so needs no session.
    #[inline]
    pub fn is_stateless(&self) -> bool {
        self.envelope
            .as_ref()
            .is_some_and(|envelope| envelope.meta.protocol_version.is_some())
    }

    #[inline]
    pub(super) fn expects_reply(&self) -> bool {
        self.envelope
            .as_ref()
            .is_some_and(|envelope| envelope.kind == Kind::Request)
    }

    /// Whether this asks for notifications, and so has no timeout.
    pub fn is_stream(&self) -> bool {
        self.envelope.as_ref().is_none_or(|envelope| envelope.op.is_stream())
    }

    /// The revision that the request speaks: by its `_meta`, or else its header, or else its session.
    pub(super) fn revision(&self) -> Result<Revision, RpcError> {
        let headers = self.is_http.then_some(&self.headers);
        let named = match &self.envelope {
            Some(envelope) => envelope.revision(headers)?,
            None => Revision::in_header(headers)?,
        };
        Ok(named
            .or_else(|| self.session.as_ref()?.revision())
            .unwrap_or(Revision::ASSUMED))
    }
}
