//! The manual's settings for each provider, with tokens of that provider's shape from an issuer on loopback.

use mcp_tower::auth::Claims;
use mcp_tower::{Caller, Config};
use serde_json::{Value, json};
use tests::{Client, serve};

use super::issuer::{Issuer, changed};
use crate::fixtures::access::{answer, bearing, builder, challenge};

const MANUAL: &str = include_str!("../../../../docs/oauth-issuers.md");
const RESOURCE: &str = "https://orders.example.com/mcp";

/// A server with the settings under one of the manual's headings.
struct Provider {
    issuer: Issuer,
    client: Client,
}

/// Moves a provider's URLs to loopback, where its host becomes the first segment of the path.
fn local(issuer: &Issuer, urls: &str) -> String {
    urls.replace("https://", &format!("{}/", issuer.url))
}

/// What the manual's hook does.
fn limited(caller: Caller, claim: &str) -> Caller {
    let groups = caller.extra::<Claims>().unwrap().get(claim).and_then(Value::as_array);
    if groups.is_some_and(|groups| groups.contains(&json!("writers"))) {
        caller
    } else {
        caller.limit_scopes(["read"])
    }
}

impl Provider {
    /// `names` are the values of `iss` that have a discovery document.
    async fn start(heading: &str, names: &[&str]) -> Self {
        let issuer = Issuer::start().await;
        for name in names {
            let path = name.trim_start_matches("https:/").trim_end_matches('/');
            let metadata = issuer.metadata(&local(&issuer, name));
            issuer.put(&format!("{path}/.well-known/openid-configuration"), metadata);
        }
        let (_, section) = MANUAL.split_once(&format!("\n### {heading}\n")).unwrap();
        let block = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();
        let vars = block.lines().map(|line| {
            let (name, value) = line.split_once('=').unwrap();
            // Only these name the server itself. Every other URL could be fetched.
            let is_ours = ["MCP_OAUTH_RESOURCE", "MCP_OAUTH_SCOPE_PREFIX"].contains(&name);
            (
                name,
                if is_ours {
                    value.to_owned()
                } else {
                    local(&issuer, value)
                },
            )
        });
        let service = Config::from_vars(vars).unwrap().service(builder()).unwrap();
        // A section names the claim that its hook reads.
        let section = section.split("\n### ").next().unwrap();
        let claim = section.split_once("[limit their scopes](#limiting-scopes-by-user) by the claim `");
        let claim = claim.and_then(|(_, rest)| rest.split('`').next());
        let service = service.resolve_caller(async move |caller| {
            let caller = claim.into_iter().fold(caller, limited);
            Ok(caller.clone().with_scopes(caller.tenant()))
        });
        let client = serve(service).await;
        Self { issuer, client }
    }

    fn bearing(&self, name: &str, claims: Value) -> Client {
        let claims = changed(self.issuer.claims(json!({ "iss": local(&self.issuer, name) })), claims);
        bearing(
            &self.client,
            &self.issuer.key.sign_with(json!({ "typ": "JWT" }), &claims),
        )
    }

    /// The subject, scopes and tenant with which a token may use a tool that needs `read` and `write`.
    async fn admits(&self, name: &str, claims: Value) -> String {
        answer(&self.bearing(name, claims), "scoped").await
    }
}

/// The scopes that a client is told to ask for.
async fn wanted(client: &Client) -> String {
    let challenge = challenge(client, "scoped").await;
    challenge.split_once(" scope=").unwrap().1.trim_matches('"').to_owned()
}

#[tokio::test]
async fn auth0() {
    let name = "https://example.eu.auth0.com/";
    let auth0 = Provider::start("Auth0", &[name]).await;
    let audiences = [RESOURCE, "https://example.eu.auth0.com/userinfo"];
    let access = json!({ "sub": "auth0|7", "aud": audiences, "azp": "app", "scope": "openid read write" });
    assert_eq!(auth0.admits(name, access).await, "auth0|7 openid read write");
    assert_eq!(auth0.admits(name, json!({ "aud": "app", "nonce": "n" })).await, "401");
}

#[tokio::test]
async fn okta() {
    let name = "https://example.okta.com/oauth2/default";
    let okta = Provider::start("Okta", &[name]).await;
    let access =
        json!({ "ver": 1, "jti": "AT.1", "aud": RESOURCE, "cid": "app", "uid": "00u7", "scp": ["read", "write"] });
    assert_eq!(okta.admits(name, access.clone()).await, "ada read write");
    assert_eq!(okta.admits("https://example.okta.com", access).await, "401");
    assert_eq!(
        okta.admits(name, json!({ "ver": 1, "aud": "app", "at_hash": "h" }))
            .await,
        "401"
    );
}

#[tokio::test]
async fn entra() {
    const APP: &str = "00001111-aaaa-2222-bbbb-3333cccc4444";
    const OURS: &str = "aaaabbbb-0000-cccc-1111-dddd2222eeee";
    const THEIRS: &str = "bbbbcccc-1111-dddd-2222-eeee3333ffff";

    let [v2, stranger] = [OURS, THEIRS].map(|tenant| format!("https://login.microsoftonline.com/{tenant}/v2.0"));
    let v1 = format!("https://sts.windows.net/{OURS}/");
    let entra = Provider::start("Microsoft Entra", &[&v1, &v2, &stranger]).await;
    let id = json!({ "ver": "2.0", "aud": APP, "tid": OURS, "oid": "7" });
    let user = changed(
        id.clone(),
        json!({ "azp": "app", "scp": "read write", "roles": ["writers"] }),
    );
    let old = json!({ "ver": "1.0", "aud": RESOURCE, "tid": OURS, "appid": "app", "scp": "read write", "roles": ["writers"] });
    let ada = format!("ada read write {OURS}");
    for (name, claims, expected) in [
        (&v2, user.clone(), &*ada),
        (&v1, old, &ada),
        (&v2, changed(user.clone(), json!({ "roles": null })), "403"),
        (
            &v2,
            changed(id.clone(), json!({ "azp": "robot", "roles": ["read", "write"] })),
            "403",
        ),
        (&v2, id, "401"),
        (&stranger, changed(user.clone(), json!({ "tid": THEIRS })), "401"),
    ] {
        assert_eq!(entra.admits(name, claims.clone()).await, expected, "{claims}");
    }
    assert_eq!(wanted(&entra.client).await, format!("{RESOURCE}/read"));
    let reader = entra.bearing(&v2, changed(user, json!({ "scp": "list" })));
    assert_eq!(
        wanted(&reader).await,
        format!("{RESOURCE}/read {RESOURCE}/write {RESOURCE}/list")
    );
}

#[tokio::test]
async fn cognito() {
    const APP: &str = "1example23456789";

    let name = "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_EXAMPLE";
    let cognito = Provider::start("Amazon Cognito", &[name]).await;
    let scope = format!("openid {RESOURCE}/read {RESOURCE}/write");
    let mut access = json!({ "aud": null, "client_id": APP, "token_use": "access", "scope": scope, "version": 2 });
    let mut reader = access.clone();
    reader["cognito:groups"] = json!(["readers"]);
    access["cognito:groups"] = json!(["writers"]);
    let bound = changed(access.clone(), json!({ "aud": RESOURCE }));
    let mut foreign = access.clone();
    foreign["client_id"] = "other".into();
    for (claims, expected) in [
        (access, "ada openid read write"),
        (bound, "ada openid read write"),
        (reader, "403"),
        (foreign, "401"),
        (json!({ "aud": APP, "token_use": "id" }), "401"),
    ] {
        assert_eq!(cognito.admits(name, claims.clone()).await, expected, "{claims}");
    }
    assert_eq!(wanted(&cognito.client).await, format!("{RESOURCE}/read"));
}

#[tokio::test]
async fn keycloak() {
    let name = "https://keycloak.example.com/realms/company";
    let keycloak = Provider::start("Keycloak", &[name]).await;
    let access = json!({ "typ": "Bearer", "aud": [RESOURCE, "account"], "azp": "app", "scope": "profile read write" });
    for (changes, expected) in [
        (json!({}), "ada profile read write"),
        (json!({ "aud": "account" }), "401"),
        (json!({ "typ": "ID", "scope": null }), "401"),
    ] {
        assert_eq!(keycloak.admits(name, changed(access.clone(), changes)).await, expected);
    }
}
