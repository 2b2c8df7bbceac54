//! What a call is about, who may use it, and the audit of how it ended.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::handler::caller::Caller;
use crate::handler::context::{CallInfo, Context, Nesting, Subject, Values};
use crate::handler::error::{CallError, Effects, Error, Outcome};
use crate::handler::guard::Guards;
use crate::handler::interceptor::DynInterceptor;
use crate::handler::item::ItemKind;
use crate::handler::origin::Origin;
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::support::json::SharedJson;
use crate::support::unwind::Panic;
use crate::support::util::{lock, out_of_line};

/// The item that a call names, which need not exist, with the arguments that were sent for it.
pub(crate) struct Target {
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) entry: Option<Arc<Entry>>,
    /// What policy is told the item is called.
    pub(crate) name: Option<Arc<str>>,
    /// `None` if the item is only being asked about, or the arguments must not be read.
    pub(crate) arguments: Option<SharedJson>,
    pub(super) nesting: Option<Arc<Nesting>>,
    /// The arguments that were last admitted, if an interceptor will want them.
    admitted: Mutex<Option<SharedJson>>,
    /// The furthest [`Stage`] that the call has reached.
    stage: AtomicU8,
}

/// How far a call has come. It begins before the first of these.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    HandlerStarted = 1,
    HandlerFailed,
    HandlerSucceeded,
    /// The hooks around the handler have succeeded too.
    Succeeded,
}

impl Target {
    pub(crate) fn new(inventory: &Arc<Inventory>, entry: Option<&Arc<Entry>>, name: Option<Arc<str>>) -> Self {
        Self {
            inventory: inventory.clone(),
            entry: entry.cloned(),
            name,
            arguments: None,
            nesting: None,
            admitted: Mutex::default(),
            stage: AtomicU8::new(0),
        }
    }

    /// The item of this kind that has this name, or this text if it is a template.
    pub(crate) fn named(inventory: &Arc<Inventory>, kind: ItemKind, key: &str) -> Self {
        let entry = inventory.registry.find(kind, key);
        Self::new(
            inventory,
            entry,
            Some(entry.map_or_else(|| key.into(), |entry| entry.key.clone())),
        )
    }

    /// The resource at this URI. A template's placeholders are its arguments.
    pub(crate) fn resource(inventory: &Arc<Inventory>, uri: &str) -> Self {
        let Some(found) = inventory.registry.find_resource(uri) else {
            return Self::new(inventory, None, Some(uri.into())).with_arguments("{}".to_owned().into());
        };
        Self::new(inventory, Some(found.entry), Some(found.uri)).with_arguments(found.placeholders.into())
    }

    pub(crate) fn with_arguments(mut self, arguments: SharedJson) -> Self {
        self.arguments = Some(arguments);
        self
    }

    #[inline]
    pub(crate) fn timeout(&self) -> Duration {
        let own = self.entry.as_ref().and_then(|entry| entry.policy.timeout);
        own.unwrap_or(self.inventory.rules.timeout)
    }

    /// Checks that the caller may see the item, has its scopes, and satisfies its authorizers.
    pub(crate) async fn permit(&self, origin: &Arc<Origin>) -> Result<&Arc<Entry>, Error> {
        let caller = origin.caller();
        let entry = match &self.entry {
            Some(entry) if entry.is_visible_to(caller) => entry,
            _ => return Err(Error::unknown_item(caller)),
        };
        if !entry.item.is_in_scope_of(Caller::or_anonymous(caller)) {
            return Err(CallError::MissingScopes(entry.item.scopes.clone()).into());
        }
        if !entry.authorizers.is_empty() {
            out_of_line(self.authorize(entry, origin)).await?;
        }
        Ok(entry)
    }

    async fn authorize(&self, entry: &Entry, origin: &Arc<Origin>) -> Result<(), Error> {
        for authorizer in &entry.authorizers {
            if !authorizer(self.hook_context(origin)).await? {
                return Err(Error::denied("an authorizer refused"));
            }
        }
        Ok(())
    }

    /// Whether the caller may use the item. It fails if an authorizer could not decide, which is not a refusal.
    pub(crate) async fn is_permitted(&self, origin: &Arc<Origin>) -> Result<bool, Error> {
        match self.permit(origin).await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.inner(), CallError::Internal) => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// Awaits a check of this target on a stream, which has no timeout of its own.
    pub(crate) async fn in_time<T>(&self, check: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let after = self.timeout();
        let late = |_| format!("an authorizer did not answer within {after:?}");
        tokio::time::timeout(after, check).await.map_err(late)?
    }

    /// The context of an authorizer, a completer or a lister.
    pub(crate) fn hook_context(&self, origin: &Arc<Origin>) -> Context {
        Context::stateless(self.view(origin.clone(), None))
    }

    pub(crate) fn view(&self, origin: Arc<Origin>, arguments: Option<SharedJson>) -> CallInfo {
        let subject = Subject {
            item: self.entry.as_ref().map(|entry| entry.item.clone()),
            name: self.name.clone(),
            arguments,
            nesting: self.nesting.clone(),
            guards: self.guards(),
            values: self.values(),
        };
        CallInfo::new(origin, self.inventory.clone(), subject)
    }

    pub(super) fn values(&self) -> Values {
        self.nesting
            .as_ref()
            .map(|nesting| nesting.values.clone())
            .unwrap_or_default()
    }

    /// What a nested call sends or is told before its reply does not pass through its callers, so it has their guards too.
    fn guards(&self) -> Guards {
        let has_any = |entry: &&Arc<Entry>| !entry.policy.guards.is_empty() || !entry.policy.output_guards.is_empty();
        let mut guards = self
            .entry
            .as_ref()
            .filter(has_any)
            .map_or_else(Guards::default, |entry| Guards {
                input: entry.policy.guards.clone(),
                output: entry.policy.output_guards.clone(),
            });
        if let Some(nesting) = &self.nesting {
            guards.extend(&nesting.outer_guards);
        }
        guards
    }

    pub(super) fn reach(&self, stage: Stage) {
        self.stage.fetch_max(stage as u8, Relaxed);
    }

    pub(super) fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(Relaxed) >= stage as u8
    }

    pub(crate) fn has_started(&self) -> bool {
        self.has_reached(Stage::HandlerStarted)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.has_reached(Stage::Succeeded)
    }

    /// Adds to the error of a write what it had done by then.
    pub(crate) fn explain(&self, origin: &Origin, error: Error) -> Error {
        if self.entry.as_ref().is_some_and(|entry| entry.item.read_only) {
            return error.with_effects(None);
        }
        if self.has_reached(Stage::Succeeded) || matches!(error.effects(), Some(Effects::Whole)) {
            return error.with_effects(Effects::Whole);
        }
        // The journal is the whole request's, so only the outermost call reports it.
        let finished = match self.nesting {
            None => origin.conversation.with_journal(|journal| journal.effects()),
            Some(_) => None,
        };
        let effects = match (error.inner(), finished) {
            // A handler that words its own failure knows of its own steps.
            (cause, Some(Effects::Part { tools, .. }))
                if cause.has_own_words() && tools.is_empty() && self.has_reached(Stage::HandlerFailed) =>
            {
                None
            }
            (_, Some(finished)) => Some(finished),
            (
                CallError::TimedOut {
                    still_running: false, ..
                }
                | CallError::Panic(_),
                None,
            ) if self.has_started() => Some(Effects::Unknown),
            // A hook that words its own failure may have undone the handler's work.
            (cause, None) if cause.has_own_words() => None,
            _ => self.has_reached(Stage::HandlerSucceeded).then_some(Effects::Unknown),
        };
        let effects = effects.or_else(|| error.effects().cloned());
        error.with_effects(effects)
    }

    fn interceptors(&self) -> &[Arc<dyn DynInterceptor>] {
        self.entry
            .as_ref()
            .map_or(&self.inventory.rules.interceptors, |entry| &entry.policy.interceptors)
    }

    #[inline]
    pub(super) fn record(&self, admitted: &SharedJson) {
        if !self.interceptors().is_empty() {
            *lock(&self.admitted) = Some(admitted.clone());
        }
    }

    /// Tells the interceptors and the metrics how the call ended.
    pub(crate) fn audit(&self, origin: Arc<Origin>, outcome: &Outcome) {
        #[cfg(feature = "metrics")]
        if self.nesting.is_some() || origin.method() == "tools/call" {
            Panic::catch_and_log("the metrics recorder", || self.count(outcome));
        }
        self.tell_interceptors(origin, outcome);
    }

    pub(crate) fn tell_interceptors(&self, origin: Arc<Origin>, outcome: &Outcome) {
        if self.interceptors().is_empty() {
            return;
        }
        let arguments = lock(&self.admitted).take().or_else(|| self.arguments.clone());
        let call = self.view(origin, arguments);
        for interceptor in self.interceptors() {
            Panic::catch_and_log("an interceptor", || interceptor.after(&call, outcome));
        }
    }

    /// Only names that the server defined are labels, so neither a client nor a tenant can invent any.
    #[cfg(feature = "metrics")]
    fn count(&self, outcome: &Outcome) {
        let tool = match &self.entry {
            None => "(unknown)",
            Some(entry) if self.inventory.registry.is_added(entry) => "(catalog)",
            Some(entry) => entry.item.name(),
        };
        metrics::counter!("mcp_tool_calls", "tool" => tool.to_owned(), "outcome" => outcome.kind().as_str())
            .increment(1);
        metrics::histogram!("mcp_tool_duration", "tool" => tool.to_owned()).record(outcome.duration());
    }
}
