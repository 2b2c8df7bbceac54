//! What a client carries. The JSON of each type is format 1 of it.
//!
//! None is good by itself: each names a connection, by a random id that only the backend and its client have.

use serde::{Deserialize, Serialize};

use super::connections::Locator;
use super::definition::Sealed;

#[derive(Deserialize, Serialize)]
pub(super) struct AuthorizationCode {
    pub(super) connection: Locator,
    pub(super) redirect_digest: String,
    pub(super) challenge: String,
}

#[derive(Deserialize, Serialize)]
pub(super) struct AccessToken {
    pub(super) connection: Locator,
    pub(super) scopes: Vec<String>,
    pub(super) expires: u64,
}

#[derive(Deserialize, Serialize)]
pub(super) struct RefreshToken {
    pub(super) connection: Locator,
    pub(super) generation: u64,
}

impl Sealed for AuthorizationCode {
    const PREFIX: &str = "mcp_code1_";
}

impl Sealed for AccessToken {
    const PREFIX: &str = "mcp_at1_";
}

impl Sealed for RefreshToken {
    const PREFIX: &str = "mcp_rt1_";
}
