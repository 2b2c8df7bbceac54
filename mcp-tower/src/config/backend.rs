//! The backend that a URL names.

use mcp_core::Builder;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::error::ValueError;
use super::secrets::Secret;
use super::values::Setting;

/// It may hold a password, so it is never shown.
#[derive(Clone)]
pub(super) struct BackendUrl(Secret, Backend);

#[derive(Clone)]
enum Backend {
    #[cfg(feature = "postgres")]
    Postgres(crate::Postgres),
    #[cfg(feature = "redis")]
    Redis(crate::Redis),
}

impl Setting for BackendUrl {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let url = Secret::read(value)?;
        Backend::at(&url.0).map(|backend| Self(url, backend))
    }
}

impl Backend {
    fn at(url: &str) -> Result<Self, ValueError> {
        match url.split_once("://").map(|(scheme, _)| scheme) {
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => crate::Postgres::new(url)
                .map(Self::Postgres)
                .map_err(|error| ValueError::Unusable(error.into())),
            #[cfg(not(feature = "postgres"))]
            Some("postgres" | "postgresql") => Err(ValueError::NeedsFeature("postgres")),
            #[cfg(feature = "redis")]
            Some("redis" | "rediss" | "valkey" | "valkeys") => crate::Redis::new(url, "")
                .map(Self::Redis)
                .map_err(|error| ValueError::Unusable(error.into())),
            #[cfg(not(feature = "redis"))]
            Some("redis" | "rediss" | "valkey" | "valkeys") => Err(ValueError::NeedsFeature("redis")),
            _ => Err(ValueError::Expected("a `postgres://`, `redis://` or `rediss://` URL")),
        }
    }
}

impl BackendUrl {
    /// On Redis, the server's name is the prefix.
    #[track_caller]
    #[cfg_attr(not(any(feature = "postgres", feature = "redis")), expect(unused_variables))]
    pub(super) fn apply<S: Send + Sync + 'static>(&self, builder: Builder<S>) -> Builder<S> {
        match self.1 {
            #[cfg(feature = "postgres")]
            Backend::Postgres(ref postgres) => builder.backend(postgres.clone()),
            #[cfg(feature = "redis")]
            Backend::Redis(ref redis) => {
                let prefix = mcp_core::internal::Overrides::name_of(&builder).to_owned();
                builder.backend(redis.with_prefix(prefix))
            }
        }
    }
}

impl Serialize for BackendUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}
