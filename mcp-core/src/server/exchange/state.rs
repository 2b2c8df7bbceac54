//! One request in flight, as its call and its handler share it.

use std::sync::{Arc, OnceLock};

use http::{Extensions, HeaderMap};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::memory::Memory;
use super::outbox::{Outbox, Post};
use super::request::{Host, Request};
use crate::extensions::tasks;
use crate::handler::caller::Caller;
use crate::handler::context::{Control, Origin, Progress, TaskOffer};
use crate::handler::error::{Error, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::questions::Conversation;
use crate::items::catalogs::SOURCE_DEADLINE;
use crate::protocol::{Envelope, Kind, LogLevel, Message, Op, Recipient, Revision, RpcError, Writer};
use crate::run::{Inventory, Target};
use crate::server::settings::{Core, Settings};
use crate::support::clock::Clock;
use crate::support::json::{self, SharedJson};
use crate::support::limits::{Permit, Permits};

pub(crate) struct Exchange {
    pub(super) server: Arc<Core>,
    pub(super) request: Request,
    /// An error says why no revision could be settled on.
    pub(super) revision: Result<Revision, Box<RpcError>>,
    /// The target among the fixed items.
    target: Option<Target>,
    /// Set once a catalog or a search's `call_tool` has had its say.
    chosen: OnceLock<Box<Chosen>>,
    pub(super) control: Control,
    pub(crate) outbox: Outbox,
    pub(super) conversation: Conversation,
    pub(super) memory: Memory,
}

struct Chosen {
    inventory: Arc<Inventory>,
    target: Option<Target>,
    /// Whether the request names `call_tool`, and not the target.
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
    pub(crate) fn new(server: Arc<Core>, request: Request) -> Arc<Self> {
        let memory = Memory::reserve(&server.settings.budget, &request);
        let mut target = request
            .envelope
            .as_ref()
            .and_then(|envelope| target(&server.catalogs.fixed, envelope));
        if let Some(target) = &mut target
            && memory.is_refused()
        {
            target.arguments = None;
        }
        let control = Control::new(request.clock, request.deadline);
        if !request.is_stream() {
            control.allow_in_all(
                target
                    .as_ref()
                    .map_or(server.catalogs.fixed.rules.timeout, Target::timeout),
            );
        }
        Arc::new(Self {
            revision: request.revision().map_err(Box::new),
            server,
            request,
            target,
            chosen: OnceLock::new(),
            control,
            outbox: Outbox::default(),
            conversation: Conversation::default(),
            memory,
        })
    }

    pub(super) fn origin(self: &Arc<Self>) -> Arc<dyn Origin> {
        self.clone()
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.server.settings
    }

    pub(super) fn inventory(&self) -> &Arc<Inventory> {
        self.chosen
            .get()
            .map_or(&self.server.catalogs.fixed, |chosen| &chosen.inventory)
    }

    /// What a call, a read, a prompt or an extension's method is about. These are the requests that are audited.
    pub(super) fn target(&self) -> Option<&Target> {
        self.chosen.get().map_or(&self.target, |chosen| &chosen.target).as_ref()
    }

    pub(super) fn has_source(&self) -> bool {
        self.server.catalogs.source.is_some()
    }

    /// Whether the fixed items alone may not tell what a request is about.
    pub(super) fn must_choose(&self) -> bool {
        self.has_source() || self.settings().has_search
    }

    pub(super) fn is_redirected(&self) -> bool {
        self.chosen.get().is_some_and(|chosen| chosen.is_redirected)
    }

    /// The fixed items, with those of the caller's catalog.
    pub(super) async fn choose_inventory(self: &Arc<Self>) -> Result<Arc<Inventory>, Error> {
        if !self.has_source() {
            return Ok(self.server.catalogs.fixed.clone());
        }
        let mut permit = self.take_permit(&self.settings().calls)?;
        // Nothing has run yet, so requests that wait for one slow loader can give way to other callers.
        permit.while_idle(self.server.catalogs.choose(&self.origin())).await?
    }

    /// Finds the target again, in the caller's catalog and behind `call_tool`. The timeout begins afresh.
    pub(super) async fn choose_target(self: &Arc<Self>) -> Result<(), Error> {
        // A stream would keep this version of the catalog in memory for good, so it asks whenever it needs one.
        if self.request.is_stream() {
            return Ok(());
        }
        self.control.allow(SOURCE_DEADLINE);
        let inventory = self.choose_inventory().await?;
        let target = self
            .request
            .envelope
            .as_ref()
            .and_then(|envelope| target(&inventory, envelope));
        let redirected = target.as_ref().and_then(|target| self.redirect(target));
        let is_redirected = redirected.is_some();
        let target = redirected.or(target);
        self.control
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

    #[cfg(feature = "search")]
    fn redirect(&self, target: &Target) -> Option<Target> {
        self.settings()
            .has_search
            .then(|| crate::extensions::search::redirect(target, self.caller()))?
    }

    #[cfg(not(feature = "search"))]
    fn redirect(&self, _: &Target) -> Option<Target> {
        None
    }

    /// `None` for a session's stream of notifications, which no message asks for.
    pub(super) fn envelope(&self) -> Option<&Envelope> {
        self.request.envelope.as_deref()
    }

    /// The request's id exactly as it was written.
    pub(super) fn id(&self) -> Option<&str> {
        self.envelope()?.id()
    }

    pub(super) fn op(&self) -> Op {
        self.envelope().map_or(Op::Other, |envelope| envelope.op)
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision().is_modern()
    }

    /// Whether the caller is anonymous on a server that authenticates.
    pub(super) fn is_restricted(&self) -> bool {
        Caller::is_restricted(self.caller())
    }

    pub(super) fn has_tasks_extension(&self) -> bool {
        self.is_modern() && self.client_capabilities()["extensions"][tasks::EXTENSION].is_object()
    }

    /// Whether the client can follow a task, through the extension or through ordinary tools.
    pub(super) fn follows_tasks(&self) -> bool {
        self.server
            .tasks
            .as_ref()
            .is_some_and(|engine| engine.has_fallback_tools() || self.has_tasks_extension())
    }

    pub(super) fn take_permit<'a>(&'a self, permits: &'a Permits) -> Result<Permit<'a>, Error> {
        let is_signed_in = self.caller().and_then(Caller::key).is_some();
        Ok(permits.take(Caller::owner(self.caller()), is_signed_in)?)
    }

    pub(super) fn recipient(&self) -> Recipient<'_> {
        Recipient {
            id: self.id(),
            revision: self.revision(),
            server_info: &self.server.server_info,
        }
    }

    /// Begins the reply. `size` is about how much will be written.
    pub(super) fn reply(&self, size: usize) -> Writer<'_> {
        self.recipient().reply(size)
    }

    /// Queues a message that goes before the reply.
    pub(super) fn post(&self, post: Post, message: Message) {
        if self.outbox.post(post, message) {
            self.control.wake();
        }
    }

    /// Progress and logs may be lost, so one that does not fit the memory budget is.
    fn notify(&self, post: Post, method: &str, params: &impl Serialize) {
        if self.request.reply_only {
            return;
        }
        let mut message = Message::notification(method, params);
        if self.memory.cover(&mut message) {
            self.post(post, message);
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

impl Origin for Exchange {
    fn caller(&self) -> Option<&Caller> {
        self.request.caller.as_ref()
    }

    fn method(&self) -> &str {
        self.envelope().map_or("", |envelope| &envelope.method)
    }

    fn request_id(&self) -> Value {
        self.id()
            .and_then(|id| serde_json::from_str(id).ok())
            .unwrap_or(Value::Null)
    }

    fn meta(&self) -> Map<String, Value> {
        match self.envelope() {
            Some(envelope) if !self.memory.is_refused() => envelope.whole_meta(),
            _ => Map::new(),
        }
    }

    fn traceparent(&self) -> Option<&str> {
        const LENGTH: usize = 55;
        let text = self.envelope()?.meta.traceparent.as_deref()?;
        let is_plausible = text.len() == LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        is_plausible.then_some(text)
    }

    fn path(&self) -> Option<&str> {
        self.request.uri.as_ref().map(http::Uri::path)
    }

    fn headers(&self) -> &HeaderMap {
        &self.request.headers
    }

    fn extensions(&self) -> &Extensions {
        &self.request.extensions
    }

    fn revision(&self) -> Revision {
        *self.revision.as_ref().unwrap_or(&Revision::ASSUMED)
    }

    /// Capabilities that cannot be read declare nothing.
    fn client_capabilities(&self) -> Value {
        let declared = if self.is_modern() {
            self.envelope()
                .and_then(|envelope| json::parse(envelope.client_capabilities()?).ok())
        } else {
            self.request.session.as_ref().and_then(|session| session.capabilities())
        };
        declared.unwrap_or(Value::Null)
    }

    fn takes_answers(&self) -> bool {
        matches!(self.op(), Op::CallTool | Op::GetPrompt | Op::ReadResource)
    }

    fn reaches_client(&self) -> bool {
        self.is_modern() || !self.request.reply_only
    }

    fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    fn progress(&self, Progress { done, total, message }: Progress) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Params<'a> {
            progress_token: &'a RawValue,
            progress: f64,
            #[serde(skip_serializing_if = "Option::is_none")]
            total: Option<f64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<String>,
        }

        if let Some(progress_token) = self.envelope().and_then(Envelope::progress_token) {
            let params = Params {
                progress_token,
                progress: done,
                total,
                message,
            };
            self.notify(Post::Progress(done), "notifications/progress", &params);
        }
    }

    fn log(&self, level: LogLevel, data: &mut dyn FnMut() -> Option<Value>) {
        if !self.settings().client_logs {
            static WARNING: std::sync::Once = std::sync::Once::new();
            WARNING.call_once(|| tracing::warn!(target: "mcp_tower::request", "`Context::log` does nothing without `Builder::client_logs`"));
            return;
        }
        let wanted = match &self.request.session {
            Some(session) if !self.is_modern() => session.log_level(),
            _ => self.envelope().and_then(|envelope| envelope.meta.log_level),
        };
        if wanted.is_some_and(|wanted| level >= wanted)
            && let Some(data) = data()
        {
            self.notify(
                Post::Log,
                "notifications/message",
                &json!({ "level": level, "data": data }),
            );
        }
    }

    fn control(&self) -> &Control {
        &self.control
    }

    fn clock(&self) -> &'static Clock {
        self.request.clock
    }

    fn reserve(&self, result: &RawValue) -> bool {
        self.memory.add(result.get().as_bytes())
    }

    fn task_offer(&self) -> TaskOffer {
        let has_workers = self
            .server
            .tasks
            .as_ref()
            .is_some_and(|engine| match self.request.host {
                Host::Lasting => engine.has_shared_queue() || engine.has_local_workers(),
                Host::Fleeting => engine.has_shared_queue(),
                Host::Test => true,
            });
        match (has_workers, self.follows_tasks()) {
            (false, _) => TaskOffer::Unavailable,
            (true, false) => TaskOffer::Wait,
            (true, true) => TaskOffer::Handle,
        }
    }
}
