//! Finds the issuer's metadata and, through it, its keys and its other endpoints.

use mcp_core::BoxError;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::error::SettingError;
use super::fetch::FetchError;
use super::url::Url;
use crate::outbound::client::Client;

pub(super) type Metadata = Map<String, Value>;

#[derive(Clone)]
pub(super) struct Issuer {
    pub(super) url: Url,
    pub(super) client: Client,
    /// Given where it cannot be discovered.
    pub(super) key_set: Option<Url>,
}

impl Issuer {
    pub(super) fn new(url: Url) -> Result<Self, SettingError> {
        Ok(Self {
            url,
            client: Client::new(None).map_err(SettingError::Tls)?,
            key_set: None,
        })
    }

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
            None => {
                self.read_metadata(|metadata| self.endpoint(metadata, "jwks_uri"))
                    .await?
            }
        };
        let set = self.client.get::<KeySet>(url.as_str()).await;
        set.map(|set| set.keys)
            .map_err(|error| FetchError::at(url.as_str(), error))
    }

    /// What `read` makes of the first document of the issuer's that it takes.
    pub(super) async fn read_metadata<T>(
        &self,
        read: impl Fn(&Metadata) -> Result<T, BoxError>,
    ) -> Result<T, FetchError> {
        let mut attempts = Vec::new();
        for url in self.metadata_urls() {
            match self.look_up(&url).await.and_then(|metadata| read(&metadata)) {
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

    async fn look_up(&self, metadata_url: &str) -> Result<Metadata, BoxError> {
        let metadata = self.client.get(metadata_url).await?;
        let issuer = text(&metadata, "issuer")?;
        if issuer != self.name() {
            return Err(format!("its issuer is {issuer:?}, which must be exactly {:?}", self.name()).into());
        }
        Ok(metadata)
    }

    /// The URL that is in this field of the issuer's metadata.
    pub(super) fn endpoint(&self, metadata: &Metadata, field: &'static str) -> Result<Url, BoxError> {
        let url = Url::parse(field, text(metadata, field)?)?;
        if self.url.is_https() && !url.is_https() {
            return Err(format!("its `{field}` must be `https`, as the issuer is").into());
        }
        Ok(url)
    }
}

fn text<'a>(metadata: &'a Metadata, field: &str) -> Result<&'a str, BoxError> {
    metadata
        .get(field)
        .and_then(Value::as_str)
        .ok_or_else(|| format!("it has no `{field}`").into())
}
