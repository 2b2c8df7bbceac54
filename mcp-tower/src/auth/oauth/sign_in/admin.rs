//! What an application can do with its users' connections.

use std::time::{Duration, SystemTime};

use mcp_core::{Caller, Error};

use super::connections::UserId;
use super::definition::SignIn;

/// One client's access on one user's behalf.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Connection {
    /// What to give [`SignIn::end_connection`].
    pub id: String,
    /// What the client called itself. It is a stranger's text, so escape it in a page.
    pub client_name: String,
    /// The host that the code was sent to.
    pub redirect_host: String,
    /// What it may do.
    pub scopes: Vec<String>,
    /// When the user agreed to it.
    pub created_at: SystemTime,
    /// When it last got a token.
    pub refreshed_at: SystemTime,
}

/// # A user's connections
///
/// `user` has the tenant and the subject that handlers see. These work on any instance, and fail if the backend does.
/// Other instances refuse the tokens of a connection within 30 seconds of its end.
impl SignIn {
    /// The one that was last refreshed comes first.
    pub async fn connections(&self, user: &Caller) -> Result<Vec<Connection>, Error> {
        let time = |milliseconds| SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds);
        let all = self.store()?.list(&owner(user)?).await?.into_iter();
        Ok(all
            .map(|(at, connection)| Connection {
                id: at.id,
                client_name: connection.client_name,
                redirect_host: connection.redirect_host,
                scopes: connection.scopes,
                created_at: time(connection.created),
                refreshed_at: time(connection.refreshed),
            })
            .collect())
    }

    /// Returns whether the user had a connection with this id.
    pub async fn end_connection(&self, user: &Caller, id: &str) -> Result<bool, Error> {
        self.end(&owner(user)?, Some(id)).await
    }

    /// Signs the user out of every client, and voids any code that is yet to be redeemed.
    pub async fn end_connections(&self, user: &Caller) -> Result<(), Error> {
        self.end(&owner(user)?, None).await.map(drop)
    }
}

fn owner(user: &Caller) -> Result<UserId, Error> {
    Ok(UserId::of(user).ok_or("an anonymous caller has no connections")?)
}
