//! Finds the issuer's metadata and, through it, its keys and its other endpoints.

use mcp_core::BoxError;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::client::{Client, FetchError};
use super::url::Url;

#[derive(Clone)]
pub(super) struct Issuer {
    pub(super) url: Url,
    pub(super) client: Client,
    /// Given where it cannot be discovered.
    pub(super) key_set: Option<Url>,
}

impl Issuer {
    pub(super) fn name(&self) -> &str {
        self.url.as_str()
    }

    /// The members of the issuer's key set. Discovery is repeated each time, because the set may move.
    pub(super) async fn fetch_keys(&self) -> Result<Vec<Value>, FetchError> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }

        let url = match &self.key_set {
            Some(url) => url.clone(),
            None => self.discover("jwks_uri").await?,
        };
        let set = self.client.get::<KeySet>(url.as_str()).await;
        set.map(|set| set.keys)
            .map_err(|error| FetchError::at(url.as_str(), error))
    }

    /// The URL that is in this field of the issuer's metadata.
    pub(super) async fn discover(&self, field: &str) -> Result<Url, FetchError> {
        let mut attempts = Vec::new();
        for url in self.metadata_urls() {
            match self.look_up(&url, field).await {
                Ok(found) => return Ok(found),
                Err(error) => attempts.push((url, error)),
            }
        }
        Err(FetchError::Failed(attempts))
    }

    /// Where the issuer's metadata may be, in the order that the specification has clients try.
    fn metadata_urls(&self) -> Vec<String> {
        let mut urls = vec![
            self.url.well_known("oauth-authorization-server"),
            self.url.well_known("openid-configuration"),
            format!("{}/.well-known/openid-configuration", self.name().trim_end_matches('/')),
        ];
        urls.dedup();
        urls
    }

    async fn look_up(&self, metadata_url: &str, field: &str) -> Result<Url, BoxError> {
        let metadata: Map<String, Value> = self.client.get(metadata_url).await?;
        let text = |name| match metadata.get(name) {
            Some(Value::String(text)) => Ok(text),
            _ => Err(format!("it has no `{name}`")),
        };
        let issuer = text("issuer")?;
        if issuer != self.name() {
            return Err(format!("its issuer is {issuer:?}, which must be exactly {:?}", self.name()).into());
        }
        let url = Url::parse(field, text(field)?)?;
        if self.url.is_https() && !url.is_https() {
            return Err(format!("its `{field}` must be `https`, as the issuer is").into());
        }
        Ok(url)
    }
}
