//! Either kind of backend, for the tests that hold for both.

use std::path::Path;

use crate::database::Database;
use crate::store::{DURABLE, Store};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Redis,
    Postgres,
}

/// It keeps its data when it is killed.
pub(crate) enum Backend {
    Redis(Store),
    Postgres(Database),
}

impl Backend {
    pub(crate) async fn up(kind: Kind) -> Self {
        let mut backend = match kind {
            Kind::Redis => Self::Redis(Store::down()),
            Kind::Postgres => Self::Postgres(Database::down().await),
        };
        backend.start().await;
        backend
    }

    pub(crate) async fn start(&mut self) {
        match self {
            Self::Redis(store) => store.start(DURABLE).await,
            Self::Postgres(database) => database.start(&[]).await,
        }
    }

    pub(crate) async fn kill(&mut self) {
        match self {
            Self::Redis(store) => store.kill().await,
            Self::Postgres(database) => database.kill(),
        }
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Redis(store) => store.url(),
            Self::Postgres(database) => database.url(),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        match self {
            Self::Redis(store) => store.folder.path(),
            Self::Postgres(database) => database.path(),
        }
    }
}
