//! Change notifications over a channel.
//!
//! Redis keeps no published message, so whenever one may have been missed the listeners are ended, and their clients
//! fetch afresh. That is so when this instance's subscription breaks, and when another instance could not publish.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::{BoxError, Broadcast, Change, Listeners, Notifier};
use redis::{AsyncConnectionConfig, Cmd, Msg, PushInfo};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::commands::PAUSE;
use super::store::Store;
use super::target::{Connection, ServerError};
use crate::support::util::lock;

/// How often a subscription is checked. A server that has hung looks just like one with nothing to say.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// What is published.
#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Notice {
    /// The sender failed to publish a change this long ago.
    Lost { ms_ago: u64 },
    #[serde(untagged)]
    Change(Change),
}

struct Channel {
    store: Store,
    name: String,
    /// When a change last failed to be published, until the other instances have been told.
    lost: Mutex<Option<Instant>>,
    /// Changes after each attempt to subscribe, whether or not it succeeded.
    attempted: watch::Sender<()>,
}

/// The notifier's end of the channel. Dropping it ends the task that follows the channel.
struct Subscriber {
    channel: Arc<Channel>,
    task: Mutex<JoinSet<Infallible>>,
}

pub(super) async fn notifier(store: Store) -> Notifier {
    // Unlike keys, channels are shared by all of a server's databases.
    let name = store.name(format_args!("changes:{}", store.target.database()));
    let (attempted, mut first_attempt) = watch::channel(());
    let channel = Arc::new(Channel {
        store,
        name,
        lost: Mutex::default(),
        attempted,
    });
    let notifier = Notifier::with_broadcast(Subscriber {
        channel,
        task: Mutex::default(),
    });
    first_attempt.changed().await.ok();
    notifier
}

impl Broadcast for Subscriber {
    fn attach(&self, listeners: Listeners) {
        lock(&self.task).spawn(self.channel.clone().follow(listeners));
    }

    async fn publish(&self, change: Change) -> Result<(), BoxError> {
        // In a task, since the change has happened even if the call that announces it is now cancelled.
        tokio::spawn(self.channel.clone().send(Notice::Change(change))).await?
    }
}

impl Channel {
    fn publish_command(&self, notice: &Notice) -> Result<Cmd, BoxError> {
        Ok(Cmd::publish(&self.name, serde_json::to_string(notice)?))
    }

    async fn send(self: Arc<Self>, notice: Notice) -> Result<(), BoxError> {
        let command = self.publish_command(&notice)?;
        let sent = self.store.run(&command).await;
        if sent.is_err() {
            *lock(&self.lost) = Some(Instant::now());
        }
        sent
    }

    /// Stays subscribed for as long as it runs, and logs each new reason why it cannot.
    async fn follow(self: Arc<Self>, listeners: Listeners) -> Infallible {
        let mut reported = None;
        loop {
            let error = match self.store.target.with_timeout(self.subscribe(listeners.clone())).await {
                Ok(connection) => {
                    listeners.resume();
                    self.attempted.send_replace(());
                    if reported.take().is_some() {
                        tracing::info!("change notifications have resumed");
                    }
                    self.hold(connection).await
                }
                Err(error) => error,
            };
            let cause = error.to_string();
            listeners.suspend();
            self.attempted.send_replace(());
            if reported.as_ref() != Some(&cause) {
                tracing::warn!(cause, "change notifications are suspended");
            }
            reported = Some(cause);
            sleep(PAUSE).await;
        }
    }

    async fn subscribe(&self, listeners: Listeners) -> Result<Connection, BoxError> {
        let since = Instant::now();
        let config = AsyncConnectionConfig::new().set_push_sender(move |push| {
            receive(push, &listeners, since);
            Ok::<_, Infallible>(())
        });
        let mut connection = self.store.target.connect(config).await?;
        connection.client.subscribe(&self.name).await?;
        Ok(connection)
    }

    /// Checks the connection at each heartbeat until it is of no more use, and returns why.
    async fn hold(&self, mut connection: Connection) -> ServerError {
        loop {
            if let Err(error) = self.store.target.with_timeout(self.beat(&connection)).await {
                return error;
            }
            if timeout(HEARTBEAT, connection.driver.join_next()).await.is_ok() {
                return ServerError::Closed {
                    address: self.store.target.to_string(),
                };
            }
        }
    }

    /// Pings the server or, if a change could not be published, tells the other instances so.
    async fn beat(&self, connection: &Connection) -> Result<(), BoxError> {
        let lost = *lock(&self.lost);
        let command = match lost {
            Some(at) => {
                let ms_ago = at.elapsed().as_millis() as u64;
                self.publish_command(&Notice::Lost { ms_ago })?
            }
            None => Cmd::ping(),
        };
        connection.query::<()>(&command).await?;
        // A change that was lost meanwhile is left for the next beat.
        let mut latest = lock(&self.lost);
        if *latest == lost {
            *latest = None;
        }
        Ok(())
    }
}

/// Runs as each message is read, so nothing queues here. What a later version adds is ignored.
fn receive(push: PushInfo, listeners: &Listeners, since: Instant) {
    let Some(message) = Msg::from_push_info(push) else {
        return;
    };
    match serde_json::from_slice(message.get_payload_bytes()) {
        Ok(Notice::Change(change)) => listeners.deliver(&change),
        // Every listener is younger than this subscription, so none has missed a change that is older.
        Ok(Notice::Lost { ms_ago }) if Duration::from_millis(ms_ago) <= since.elapsed() => {
            listeners.suspend();
            listeners.resume();
        }
        Ok(Notice::Lost { .. }) | Err(_) => {}
    }
}
