//! Puts each caller in the tenant that its subject names.

use mcp_tower::auth::Claims;
use mcp_tower::{Caller, Error};

/// Puts the key of `acme/ada` in the tenant `acme`. A key that names no tenant, there or in its `tenant`, is refused.
pub(crate) async fn with_tenant(caller: Caller) -> Result<Caller, Error> {
    // A user may be able to choose a token's subject, so only its issuer can give it a tenant.
    if caller.tenant().is_some() || caller.extra::<Claims>().is_some() {
        return tenant_of(&caller).map(|_| caller);
    }
    let subject = caller.subject().unwrap_or_default();
    match subject.split_once('/') {
        Some((tenant, _)) if !tenant.is_empty() => Ok(caller.clone().with_tenant(tenant)),
        _ => Err(Error::denied(format!("the subject {subject:?} is not TENANT/NAME"))),
    }
}

/// A provider's subjects name no tenant, so all whom `MCP_SIGN_IN_ALLOW` admits are one team.
pub(crate) async fn in_one_team(caller: Caller) -> Result<Caller, Error> {
    if caller.extra::<Claims>().is_some() {
        return with_tenant(caller).await;
    }
    Ok(caller.with_tenant("team"))
}

/// A caller that has no tenant is refused.
pub(crate) fn tenant_of(caller: &Caller) -> Result<String, Error> {
    match caller.tenant() {
        Some(tenant) => Ok(tenant.to_owned()),
        None => Err(Error::denied("the caller has no tenant")),
    }
}
