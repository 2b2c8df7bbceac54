//! Signals, over a channel.

use std::convert::Infallible;
use std::time::Duration;

use mcp_core::BoxError;
use mcp_core::backend::{Signal, Signals};
use redis::{AsyncConnectionConfig, Cmd, Msg};
use tokio::time::timeout;

use super::store::Store;
use super::target::ServerError;

/// How often a subscription is checked. A server that has hung looks just like one with nothing to say.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Unlike keys, channels are shared by all of a server's databases.
fn channel(store: &Store) -> String {
    store.name(format_args!("changes:{}", store.target.database()))
}

pub(super) async fn publish(store: &Store, message: &str) -> Result<(), BoxError> {
    store.run(&Cmd::publish(channel(store), message)).await
}

pub(super) async fn subscribe(store: &Store, signals: Signals) -> Result<Infallible, BoxError> {
    let (target, receiver) = (&store.target, signals.clone());
    // This runs as each message is read, so nothing queues here.
    let config = AsyncConnectionConfig::new().set_push_sender(move |push| {
        if let Some(message) = Msg::from_push_info(push) {
            receiver.send(Signal::Message(message.get_payload_bytes()));
        }
        Ok::<_, Infallible>(())
    });
    let subscribing = async {
        let mut connection = target.connect(config).await?;
        connection.client.subscribe(channel(store)).await?;
        Ok(connection)
    };
    let mut connection = target.with_timeout(subscribing).await?;
    signals.send(Signal::Subscribed);
    while timeout(HEARTBEAT, connection.driver.join_next()).await.is_err() {
        let ping = async { Ok(connection.query::<()>(&Cmd::ping()).await?) };
        target.with_timeout(ping).await?;
    }
    let address = target.to_string();
    Err(ServerError::Closed { address }.into())
}
