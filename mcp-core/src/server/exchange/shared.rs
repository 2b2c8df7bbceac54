//! One request in flight, as its call and the future that answers it share it.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;

use super::invocation::Invocation;
use super::request::Request;
use crate::extensions::{Host, Incoming};
use crate::handler::caller::Caller;
use crate::handler::error::{Error, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::origin::{ClientLogs, Control, Memory, Origin, ReplyLimits};
use crate::items::catalogs::SOURCE_DEADLINE;
use crate::items::inventory::Inventory;
use crate::protocol::{AdmissionError, Envelope, Kind, Message, Obstacle, Op, Recipient, Revision, RpcError, Writer};
use crate::run::Target;
use crate::run::encode::Challenger;
use crate::server::sessions::Session;
use crate::server::settings::{Core, ServerSettings};
use crate::support::json::SharedJson;
use crate::support::limits::Owner;
use crate::support::unwind::Panic;

/// The fields that are not described are those of the [`Request`].
pub(super) struct Exchange {
    pub(super) server: Arc<Core>,
    pub(super) origin: Arc<Origin>,
    pub(super) session: Option<Session>,
    pub(super) is_http: bool,
    pub(super) is_stream: bool,
    pub(super) expects_reply: bool,
    pub(super) max_size: usize,
    pub(super) host: Host,
    pub(super) invocation: Option<Box<Invocation>>,
    pub(super) admission_error: Option<AdmissionError>,
    pub(super) challenger: Option<Challenger>,
    /// Why no revision could be settled on.
    pub(super) revision_error: Option<Box<RpcError>>,
    /// The target among the fixed items.
    target: Option<Target>,
    /// Set once a catalog or an extension has named another.
    chosen: OnceLock<Box<Chosen>>,
}

struct Chosen {
    inventory: Arc<Inventory>,
    target: Option<Target>,
    /// Whether the request names an extension's tool that stands for the target.
    is_redirected: bool,
}

/// A request that ran its course.
pub(super) struct Answered {
    pub(super) reply: Option<Message>,
    pub(super) kind: OutcomeKind,
}

impl Answered {
    pub(super) const SILENTLY: Self = Self {
        reply: None,
        kind: OutcomeKind::Ok,
    };
}

impl From<Message> for Answered {
    fn from(reply: Message) -> Self {
        Self {
            reply: Some(reply),
            kind: OutcomeKind::Ok,
        }
    }
}

impl Exchange {
    pub(super) fn new(server: Arc<Core>, request: Request) -> Self {
        let (revision, is_stream, expects_reply) = (request.revision(), request.is_stream(), request.expects_reply());
        let (revision, revision_error) = match revision {
            Ok(revision) => (revision, None),
            Err(error) => (Revision::ASSUMED, Some(Box::new(error))),
        };
        let Request {
            envelope,
            caller,
            session,
            invocation,
            reply_only,
            ..
        } = request;
        let owner = if request.is_only_caller {
            Owner::SOLE
        } else {
            Caller::owner(caller.as_ref()).clone()
        };
        let memory = Memory::reserve(&server.settings.budget, owner, request.weight);
        let fixed = &server.catalogs.fixed;
        let mut target = envelope.as_ref().and_then(|envelope| target(fixed, envelope));
        if let Some(target) = target.as_mut().filter(|_| memory.is_refused()) {
            target.arguments = None;
        }
        let control = Control::new(invocation.as_ref().and_then(|host| host.deadline).map(Into::into));
        if !is_stream {
            control.allow_in_all(target.as_ref().map_or(fixed.rules.timeout, Target::timeout));
        }
        let legacy_session = session.as_ref().filter(|_| !revision.is_modern());
        let op = envelope.as_ref().map(|envelope| envelope.op);
        let origin = Arc::new(Origin {
            logs: match legacy_session {
                _ if !server.settings.client_logs => ClientLogs::Undeclared,
                Some(session) => ClientLogs::OfSession(session.log_level()),
                None => ClientLogs::Fixed(envelope.as_ref().and_then(|envelope| envelope.meta.log_level)),
            },
            capabilities: legacy_session.and_then(Session::capabilities),
            takes_answers: matches!(op, Some(Op::CallTool | Op::GetPrompt | Op::ReadResource)),
            unreachable: match &session {
                _ if revision.is_modern() => None,
                // With a backend, a client goes without a session only if it declared nothing to ask it.
                None if server.sessions.is_none() => Some(Obstacle::NoSession),
                Some(_) if reply_only => Some(Obstacle::NoStream),
                _ => None,
            },
            is_reply_only: reply_only,
            reply_limits: ReplyLimits {
                result: server.settings.max_result_size,
                host: invocation
                    .as_ref()
                    .and_then(|host| host.max_reply_size)
                    .unwrap_or(usize::MAX),
                server_info: server.server_info.len(),
            },
            has_made_task: false.into(),
            caller,
            revision,
            envelope,
            task: None,
            task_id: OnceLock::new(),
            uri: request.uri,
            headers: request.headers,
            extensions: request.extensions,
            task_offer: OnceLock::new(),
            control,
            conversation: Default::default(),
            mailbox: Default::default(),
            memory,
        });
        Self {
            server,
            origin,
            session,
            is_http: request.is_http,
            is_stream,
            expects_reply,
            max_size: request.max_size,
            host: request.host,
            invocation,
            admission_error: request.admission_error,
            challenger: request.challenger,
            revision_error,
            target,
            chosen: OnceLock::new(),
        }
    }

    pub(super) fn settings(&self) -> &ServerSettings {
        &self.server.settings
    }

    pub(super) fn inventory(&self) -> &Arc<Inventory> {
        self.chosen
            .get()
            .map_or(&self.server.catalogs.fixed, |chosen| &chosen.inventory)
    }

    /// What a call, a read, a prompt or an application's method is about. These are the requests that are audited.
    pub(super) fn target(&self) -> Option<&Target> {
        self.chosen.get().map_or(&self.target, |chosen| &chosen.target).as_ref()
    }

    pub(super) fn has_source(&self) -> bool {
        self.server.catalogs.source.is_some()
    }

    pub(super) fn is_redirected(&self) -> bool {
        self.chosen.get().is_some_and(|chosen| chosen.is_redirected)
    }

    /// The fixed items, with those of the caller's catalog.
    pub(super) async fn choose_inventory(&self) -> Result<Arc<Inventory>, Error> {
        if !self.has_source() {
            return Ok(self.server.catalogs.fixed.clone());
        }
        let mut permit = self.origin.take_permit(&self.settings().calls)?;
        // Nothing has run yet, so requests that wait for one slow loader can give way to other callers.
        permit.while_idle(self.server.catalogs.choose(&self.origin)).await?
    }

    fn redirect(&self, target: Option<&Target>) -> Option<Target> {
        let mut extensions = self.server.extensions.iter();
        extensions.find_map(|extension| extension.redirect(target?, self.caller()))
    }

    /// Whether a catalog or an extension may name another target than the one among the fixed items.
    pub(super) fn has_choice(&self) -> bool {
        // A stream would keep this version of the catalog in memory for good, so it asks whenever it needs one.
        !self.is_stream && (self.has_source() || self.redirect(self.target.as_ref()).is_some())
    }

    /// Finds the target again, in the caller's catalog and behind an extension's tool. The timeout begins afresh.
    pub(super) async fn choose_target(&self, envelope: &Arc<Envelope>) -> Result<(), Error> {
        self.origin.control.allow(SOURCE_DEADLINE);
        let inventory = self.choose_inventory().await?;
        let target = target(&inventory, envelope);
        let redirected = self.redirect(target.as_ref());
        let is_redirected = redirected.is_some();
        let target = redirected.or(target);
        self.origin
            .control
            .allow(target.as_ref().map_or(inventory.rules.timeout, Target::timeout));
        self.chosen.get_or_init(|| {
            Box::new(Chosen {
                inventory,
                target,
                is_redirected,
            })
        });
        Ok(())
    }

    /// `None` for a session's stream of notifications, which no message asks for.
    pub(super) fn envelope(&self) -> Option<&Envelope> {
        self.origin.envelope.as_deref()
    }

    pub(super) fn op(&self) -> Op {
        self.envelope().map_or(Op::Other, |envelope| envelope.op)
    }

    pub(super) fn caller(&self) -> Option<&Caller> {
        self.origin.caller()
    }

    pub(super) fn is_modern(&self) -> bool {
        self.origin.revision.is_modern()
    }

    /// Whether the caller is anonymous on a server that authenticates.
    pub(super) fn is_restricted(&self) -> bool {
        Caller::is_restricted(self.caller())
    }

    /// The session, if this is something that it can cancel: a request or its stream.
    pub(super) fn tracking_session(&self) -> Option<&Session> {
        self.session
            .as_ref()
            .filter(|_| self.expects_reply || self.envelope().is_none())
    }

    pub(super) fn routing_headers(&self) -> Option<&HeaderMap> {
        self.is_http.then_some(&self.origin.headers)
    }

    pub(super) fn recipient(&self) -> Recipient<'_> {
        Recipient {
            id: self.origin.id(),
            revision: self.origin.revision,
            server_info: &self.server.server_info,
        }
    }

    /// Begins the reply. `size` is about how much will be written.
    pub(super) fn reply(&self, size: usize) -> Writer<'_> {
        self.recipient().reply(size)
    }

    pub(super) fn for_extension<'a>(&'a self, envelope: &'a Envelope) -> Incoming<'a> {
        Incoming {
            origin: &self.origin,
            envelope,
            inventory: self.inventory(),
            catalogs: &self.server.catalogs,
            recipient: self.recipient(),
            routing_headers: self.routing_headers(),
            host: self.host,
            calls: &self.settings().calls,
            page_size: self.settings().page_size,
            list_ttl: self.settings().list_ttl,
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(challenger) = self.challenger.take() {
            Panic::catch_and_log("a caller's destructor", || drop(challenger));
        }
    }
}

fn target(inventory: &Arc<Inventory>, envelope: &Arc<Envelope>) -> Option<Target> {
    if envelope.kind != Kind::Request {
        return None;
    }
    let sent = || SharedJson::within(envelope.clone());
    Some(match (envelope.op, envelope.target.as_deref()) {
        (Op::CallTool, Some(name)) => Target::named(inventory, ItemKind::Tool, name).with_arguments(sent()),
        (Op::GetPrompt, Some(name)) => Target::named(inventory, ItemKind::Prompt, name).with_arguments(sent()),
        (Op::ReadResource, Some(uri)) => Target::resource(inventory, uri),
        (Op::CallTool | Op::GetPrompt | Op::ReadResource, None) => {
            Target::new(inventory, None, None).with_arguments(sent())
        }
        (Op::Other, _) => {
            let method = inventory.registry.find(ItemKind::Method, &envelope.method)?;
            Target::new(inventory, Some(method), None).with_arguments(envelope.own_params().into())
        }
        _ => return None,
    })
}
