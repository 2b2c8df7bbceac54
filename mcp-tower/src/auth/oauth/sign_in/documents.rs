//! Clients whose id is the URL of their metadata.

use std::time::Duration;

use http::Request;
use http::header::ACCEPT;
use http_body_util::Full;
use mcp_core::Error;
use mcp_core::internal::Errands;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::clients::{ClientMetadata, OAuthClient};
use super::error::{Code, FlowError, LOG_TARGET};
use super::redirect::Redirect;
use crate::auth::oauth::throttle::Sender;
use crate::outbound::guarded::GuardedClient;

const MAX_BYTES: usize = 16 * 1024;
const MAX_CACHED: usize = 500;
const MAX_AGE: Duration = Duration::from_secs(300);

/// Strangers choose what is fetched, so only this many fetches run at once. With no room for one, a document may be older.
const MAX_FETCHES: usize = 256;
const MAX_STALE_AGE: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Documents {
    cache: Cache<String, (Instant, OAuthClient)>,
    fetches: Errands,
}

/// The host that answers for the client, if its id is a document's URL.
pub(super) fn host_of(client_id: &str) -> Option<String> {
    let url = Redirect::parse(client_id)?;
    let path = client_id.split('?').next()?.splitn(4, '/').nth(3)?;
    let is_plain = !path.is_empty() && !path.split('/').any(|segment| matches!(segment, "." | ".."));
    is_plain.then(|| url.host().to_owned())
}

/// What a document's host has in common with the others that its owner can make up: its last two labels. All addresses
/// are one site.
fn site_of(url: &str) -> String {
    let host = host_of(url).unwrap_or_default().to_ascii_lowercase();
    match host.trim_end_matches('.').rsplit('.').collect::<Vec<_>>()[..] {
        [top, name, ..] if top.starts_with(char::is_alphabetic) => format!("{name}.{top}"),
        _ => String::new(),
    }
}

impl Default for Documents {
    fn default() -> Self {
        Self {
            cache: Cache::new(MAX_CACHED),
            fetches: Errands::new(MAX_FETCHES),
        }
    }
}

impl Documents {
    pub(super) async fn get(&self, http: &GuardedClient, url: &str, sender: Sender) -> Result<OAuthClient, FlowError> {
        let cached = self
            .cache
            .get(url)
            .filter(|(fetched, _)| fetched.elapsed() < MAX_STALE_AGE);
        if let Some((_, client)) = cached.as_ref().filter(|(fetched, _)| fetched.elapsed() < MAX_AGE) {
            return Ok(client.clone());
        }
        let address = sender.peer.map(|address| address.to_string()).unwrap_or_default();
        // A flood of other URLs must not lock out a client that is known.
        let Some(fetched) = self.fetches.run(&address, &site_of(url), fetch(http, url)).await else {
            return cached.map(|(_, client)| client).ok_or_else(FlowError::unavailable);
        };
        self.cache.remove(url);
        let client = read(url, &fetched?).map_err(|error| Code::InvalidClient.because(error.to_string()))?;
        self.cache.insert(url.to_owned(), (Instant::now(), client.clone()));
        Ok(client)
    }
}

/// Why a fetch failed would tell a stranger about the server's network, so only the log has that.
async fn fetch(http: &GuardedClient, url: &str) -> Result<bytes::Bytes, FlowError> {
    let request = Request::get(url)
        .header(ACCEPT, "application/json")
        .body(Full::default());
    let fetched = match request {
        Ok(request) => http.send(request, MAX_BYTES).await,
        Err(error) => Err(error.into()),
    };
    fetched.map_err(|error| {
        let cause = Error::from(error).to_string();
        tracing::info!(target: LOG_TARGET, url, cause, "a client's metadata could not be fetched");
        Code::InvalidClient.because("The application's metadata could not be fetched from its address.")
    })
}

/// Why a document that was fetched describes no client.
#[derive(Debug, thiserror::Error)]
enum DocumentError {
    #[error("The application's metadata is not JSON with a list of `redirect_uris`.")]
    Malformed,
    #[error("The application's metadata has a `client_id` that is not its own address.")]
    WrongClientId,
    #[error("The application's metadata does not allow the authentication method `none`.")]
    NeedsSecret,
}

fn read(url: &str, document: &[u8]) -> Result<OAuthClient, DocumentError> {
    let document = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
    let metadata: ClientMetadata = serde_json::from_slice(document).or(Err(DocumentError::Malformed))?;
    if metadata.client_id.as_deref() != Some(url) {
        return Err(DocumentError::WrongClientId);
    }
    if !metadata.can_be_public() {
        return Err(DocumentError::NeedsSecret);
    }
    Ok(metadata.to_client())
}

#[cfg(test)]
mod tests {
    use super::site_of;

    #[test]
    fn subdomains_are_one_site_and_so_are_addresses() {
        let site = |host| site_of(&format!("https://{host}/client"));
        assert_eq!(["app.test", "a.b.App.test:8443"].map(site), ["app.test"; 2]);
        assert_eq!(["192.0.2.1", "[2001:db8::1]"].map(site), [""; 2]);
    }
}
