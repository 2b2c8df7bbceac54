//! The backend that a URL names.

use mcp_core::Builder;
use serde::Serialize;
use serde_json::Value;

use super::error::ValueError;
use super::secrets::{Secret, secret};

/// It may hold a password, so it is never shown.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub(super) struct BackendUrl(Secret, #[serde(skip)] Backend);

#[derive(Clone)]
enum Backend {
    #[cfg(feature = "postgres")]
    Postgres(crate::Postgres),
    #[cfg(feature = "redis")]
    Redis(crate::Redis),
}

pub(super) fn backend_url(value: &Value) -> Result<BackendUrl, ValueError> {
    let url = secret(value)?;
    Backend::at(&url.0, COMPILED).map(|backend| BackendUrl(url, backend))
}

/// The backends' features that are compiled in.
const COMPILED: &[&str] = &[
    #[cfg(feature = "postgres")]
    "postgres",
    #[cfg(feature = "redis")]
    "redis",
];

impl Backend {
    fn at(url: &str, compiled: &[&str]) -> Result<Self, ValueError> {
        let feature = match url.split_once("://").map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => "postgres",
            Some("redis" | "rediss" | "valkey" | "valkeys") => "redis",
            _ => return Err(ValueError::Expected("a `postgres://`, `redis://` or `rediss://` URL")),
        };
        match compiled.iter().find(|other| **other == feature) {
            #[cfg(feature = "postgres")]
            Some(&"postgres") => crate::Postgres::new(url)
                .map(Self::Postgres)
                .map_err(|error| ValueError::Unusable(error.into())),
            #[cfg(feature = "redis")]
            Some(&"redis") => crate::Redis::new(url, "")
                .map(Self::Redis)
                .map_err(|error| ValueError::Unusable(error.into())),
            _ => Err(ValueError::NeedsFeature(feature)),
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

#[cfg(test)]
mod tests {
    use super::Backend;

    #[test]
    fn a_url_whose_feature_is_not_compiled_in_is_an_error_that_names_it() {
        for (url, other, needed) in [
            ("redis://127.0.0.1", "postgres", "redis"),
            ("postgres://127.0.0.1", "redis", "postgres"),
        ] {
            let error = Backend::at(url, &[other]).err().unwrap().to_string();
            assert!(
                error.contains(&format!("needs mcp-tower's `{needed}` feature")),
                "{error}"
            );
        }
    }
}
