//! Carries changes between instances, as a backend's signals.
//!
//! A signal may be lost, so whenever one may have been, the listeners are ended and their clients fetch afresh. That is
//! so when this instance's subscription breaks, and when another instance could not publish.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::{Change, Listeners};
use crate::backend::erased::SharedBackend;
use crate::backend::interface::{Signal, Signals};
use crate::backend::queue::TIMEOUT;
use crate::handler::error::BoxError;
use crate::support::unwind::describe;
use crate::support::util::lock;

/// How long a backend is left alone after a failure.
const PAUSE: Duration = Duration::from_millis(250);

/// What is published. This is format 1 of the change channel.
#[derive(Deserialize, Serialize)]
struct Message {
    /// Without a name, it is for every server on the backend.
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    #[serde(flatten)]
    notice: Notice,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Notice {
    /// The sender failed to publish a change this long ago.
    Lost { ms_ago: u64 },
    /// News of a legacy session. It shares the channel so that a subscription arrives before the changes that follow it.
    Session { sealed: String },
    /// There are new events under this digest of a type and an audience.
    Topic { digest: String },
    #[serde(untagged)]
    Change(Change),
}

type Handler = Box<dyn Fn(&str) + Send + Sync>;

/// Dropping it ends the subscription.
pub(crate) struct Channel {
    link: Arc<Link>,
    following: Mutex<JoinSet<()>>,
}

struct Link {
    backend: SharedBackend,
    server: Option<String>,
    listeners: Listeners,
    session_handlers: Mutex<Vec<Handler>>,
    topic_handler: OnceLock<Handler>,
    /// When a change last failed to be published, until the other instances have been told.
    lost: Mutex<Option<Instant>>,
    subscription: watch::Sender<Subscription>,
}

#[derive(Clone, PartialEq)]
enum Subscription {
    Untried,
    Since(Instant),
    Failed(String),
}

impl Channel {
    pub(crate) fn new(backend: SharedBackend, server: Option<String>, listeners: Listeners) -> Self {
        let link = Link {
            backend,
            server,
            listeners,
            session_handlers: Mutex::default(),
            topic_handler: OnceLock::new(),
            lost: Mutex::default(),
            subscription: watch::Sender::new(Subscription::Untried),
        };
        Self {
            link: Arc::new(link),
            following: Mutex::default(),
        }
    }

    /// Subscribes, unless it has.
    pub(crate) fn start(&self) {
        let mut following = lock(&self.following);
        if following.is_empty() {
            following.spawn(self.link.clone().follow());
        }
    }

    /// Like [`start`](Self::start), and waits for the first attempt.
    pub(crate) async fn follow(&self) {
        let mut subscription = self.link.subscription.subscribe();
        self.start();
        let tried = subscription.wait_for(|subscription| *subscription != Subscription::Untried);
        if timeout(TIMEOUT, tried).await.is_err() {
            self.link.suspend(format!("no answer within {TIMEOUT:?}"));
        }
    }

    pub(crate) fn on_session_news(&self, handler: impl Fn(&str) + Send + Sync + 'static) {
        lock(&self.link.session_handlers).push(Box::new(handler));
    }

    pub(crate) async fn publish_session_news(&self, sealed: String) -> Result<(), BoxError> {
        self.publish_notice(Notice::Session { sealed }).await
    }

    #[cfg(feature = "events")]
    pub(crate) fn on_topic_news(&self, handler: impl Fn(&str) + Send + Sync + 'static) {
        self.link.topic_handler.get_or_init(|| Box::new(handler));
    }

    /// Its loss ends no listener, since whoever reads events also polls for them.
    #[cfg(feature = "events")]
    pub(crate) async fn publish_topic_news(&self, digest: String) -> Result<(), BoxError> {
        self.link.send(Notice::Topic { digest }).await
    }

    pub(super) async fn publish(&self, change: Change) -> Result<(), BoxError> {
        self.publish_notice(Notice::Change(change)).await
    }

    async fn publish_notice(&self, notice: Notice) -> Result<(), BoxError> {
        let link = self.link.clone();
        // In a task, since the change has happened even if the call that announces it is now cancelled.
        let sending = tokio::spawn(async move {
            let sent = link.send(notice).await;
            if sent.is_err() && lock(&link.lost).replace(Instant::now()).is_none() {
                tokio::spawn(link.report_loss());
            }
            sent
        });
        sending.await?
    }
}

impl Link {
    async fn send(&self, notice: Notice) -> Result<(), BoxError> {
        let server = self.server.clone();
        let message = serde_json::to_string(&Message { server, notice })?;
        timeout(TIMEOUT, self.backend.publish(&message)).await?
    }

    /// Tells the other instances of a lost change, as soon as it can, unless the channel is dropped first.
    async fn report_loss(self: Arc<Self>) {
        let link = Arc::downgrade(&self);
        drop(self);
        loop {
            sleep(PAUSE).await;
            let Some(link) = link.upgrade() else { return };
            let lost = *lock(&link.lost);
            let ms_ago = lost.map_or(0, |at| at.elapsed().as_millis() as u64);
            // A change that is lost meanwhile needs a report of its own.
            if link.send(Notice::Lost { ms_ago }).await.is_ok()
                && lock(&link.lost).take_if(|latest| Some(*latest) == lost).is_some()
            {
                return;
            }
        }
    }

    async fn follow(self: Arc<Self>) {
        loop {
            let link = self.clone();
            let Err(error) = self
                .backend
                .subscribe(Signals::new(move |signal| link.receive(signal)))
                .await;
            self.suspend(describe(&*error));
            sleep(PAUSE).await;
        }
    }

    /// Each new cause is logged once.
    fn suspend(&self, cause: String) {
        self.listeners.suspend();
        let failed = Subscription::Failed(cause.clone());
        if self.subscription.send_replace(failed.clone()) != failed {
            tracing::warn!(target: "mcp_tower::backend", cause, "change notifications are suspended");
        }
    }

    fn receive(&self, signal: Signal<'_>) {
        let message = match signal {
            Signal::Message(bytes) => serde_json::from_slice::<Message>(bytes),
            Signal::Subscribed => {
                self.listeners.resume();
                if let Subscription::Failed(_) = self.subscription.send_replace(Subscription::Since(Instant::now())) {
                    tracing::info!(target: "mcp_tower::backend", "change notifications have resumed");
                }
                return;
            }
        };
        // What a later version adds is ignored.
        let Ok(Message { server, notice }) = message else {
            return;
        };
        if server
            .as_ref()
            .zip(self.server.as_ref())
            .is_some_and(|(theirs, ours)| theirs != ours)
        {
            return;
        }
        match (notice, &*self.subscription.borrow()) {
            (Notice::Change(change), _) => self.listeners.deliver(&change),
            (Notice::Session { sealed }, _) => lock(&self.session_handlers).iter().for_each(|handler| handler(&sealed)),
            (Notice::Topic { digest }, _) => self
                .topic_handler
                .get()
                .into_iter()
                .for_each(|handler| handler(&digest)),
            // Every listener is younger than this subscription, so none has missed a change that is older.
            (Notice::Lost { ms_ago }, Subscription::Since(since))
                if Duration::from_millis(ms_ago) <= since.elapsed() =>
            {
                self.listeners.suspend();
                self.listeners.resume();
            }
            (Notice::Lost { .. }, _) => {}
        }
    }
}
