//! GitHub, which is OAuth without OpenID Connect.

use mcp_core::Error;
use serde_json::Value;

use super::http::read;
use super::rules::{Address, Allowlist};
use crate::auth::oauth::claims::Claims;
use crate::auth::oauth::issuer::Issuer;

pub(super) fn scopes(rules: &Allowlist) -> impl Iterator<Item = &'static str> {
    ["user:email"]
        .into_iter()
        .chain((!rules.organizations.is_empty()).then_some("read:org"))
}

/// The user's number and profile, and whether the rules admit them. A login can pass to someone else, so it is no subject.
pub(super) async fn identify(github: &Issuer, rules: &Allowlist, token: &str) -> Result<(String, Claims, bool), Error> {
    let api = match github.name().trim_end_matches('/') {
        "https://github.com" => "https://api.github.com".to_owned(),
        enterprise => format!("{enterprise}/api/v3"),
    };
    let get = async |path: &str| read(&github.client, &format!("{api}/{path}"), token).await;
    let Some(Value::Object(mut user)) = get("user").await? else {
        return Err("GitHub gave no user".into());
    };
    let subject = user
        .get("id")
        .and_then(Value::as_u64)
        .ok_or("GitHub gave a user with no id")?;

    // The profile's own address need not be verified.
    let emails = get("user/emails?per_page=100").await?.unwrap_or_default();
    let verified = emails
        .as_array()
        .into_iter()
        .flatten()
        .filter(|email| email["verified"] == true);
    let primary = verified.clone().find(|email| email["primary"] == true);
    user.insert(
        "email".into(),
        primary.map(|email| email["email"].clone()).unwrap_or_default(),
    );
    user.insert("email_verified".into(), primary.is_some().into());

    let addresses = verified.filter_map(|email| email["email"].as_str());
    let mut is_admitted = rules.admit(addresses.map(|text| Address {
        text,
        shows_domain: true,
    }));
    let mut failure = None;
    for organization in &rules.organizations {
        if !is_admitted {
            // An organization that blocks the app fails, which must not keep the members of the next one out.
            match get(&format!("user/memberships/orgs/{organization}")).await {
                Ok(membership) => is_admitted = membership.is_some_and(|membership| membership["state"] == "active"),
                Err(error) => failure = Some(error),
            }
        }
    }
    match failure.filter(|_| !is_admitted) {
        Some(error) => Err(error),
        None => Ok((subject.to_string(), Claims(user), is_admitted)),
    }
}
