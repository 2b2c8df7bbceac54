//! What a token must say besides who issued it, whether it is a JWT or the issuer was asked about it.

use std::time::Duration;

use jsonwebtoken::get_current_timestamp;

use super::claims::Claims;
use super::error::TokenError;
use super::url::Url;

const DEFAULT_LEEWAY: Duration = Duration::from_secs(5);

/// The claims in which a token may name its kind: Cognito's and Hydra's, Keycloak's, and RFC 7662's.
const KIND_CLAIMS: [&str; 3] = ["token_use", "typ", "token_type"];

/// A token that its issuer stands by, though it may not be meant for this server.
pub(super) struct VerifiedToken<'a> {
    pub(super) claims: Claims,
    /// The `typ` in a JWT's header.
    pub(super) media_type: Option<String>,
    /// The claims that may hold the subject, in order of preference.
    pub(super) subject_claims: &'static [&'static str],
    pub(super) tenant: Option<&'a str>,
}

#[derive(Clone)]
pub(super) struct TokenRules {
    pub(super) audiences: Vec<String>,
    pub(super) client_ids: Option<Vec<String>>,
    pub(super) leeway: Duration,
    pub(super) allows_id_tokens: bool,
}

/// In rising order of what counts, for a token that names several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TokenKind {
    Access,
    Id,
    /// For refreshing, for logging out, or the like.
    Other,
}

impl TokenRules {
    pub(super) fn new() -> Self {
        Self {
            audiences: Vec::new(),
            client_ids: None,
            leeway: DEFAULT_LEEWAY,
            allows_id_tokens: false,
        }
    }

    /// The token's subject, if the token is good for `resource`.
    pub(super) fn check<'a>(&self, token: &'a VerifiedToken<'_>, resource: &Url) -> Result<&'a str, TokenError> {
        let claims = &token.claims;
        self.check_recipient(claims, resource)?;
        // A refresh token commonly has a client and scopes too, and neither an audience nor a kind.
        if !claims.has("aud") && stated_kind(token).is_none() {
            return Err(TokenError::NoAudience);
        }
        match kind(token, resource) {
            TokenKind::Access => {}
            TokenKind::Id if self.allows_id_tokens => {}
            TokenKind::Id => return Err(TokenError::IdToken),
            TokenKind::Other => return Err(TokenError::NotAccessToken),
        }
        // RFC 9449, section 7.2: whoever merely bears such a token may have stolen it.
        if claims.has("cnf") {
            return Err(TokenError::BoundToKey);
        }
        if let (Some(tenant), Some(claimed)) = (token.tenant, claims.get("tid"))
            && claimed != tenant
        {
            return Err(TokenError::WrongTenant);
        }
        let subject = token.subject_claims.iter().find_map(|name| claims.text(name));
        subject.ok_or(TokenError::NoSubject)
    }

    fn check_recipient(&self, claims: &Claims, resource: &Url) -> Result<(), TokenError> {
        if let Some(ids) = &self.client_ids {
            let client_id = claims.text("client_id");
            if !ids.iter().any(|known| client_id == Some(known)) {
                return Err(TokenError::WrongClient);
            }
            if !claims.has("aud") {
                return Ok(());
            }
        }
        let is_ours = |audience| resource.is(audience) || self.audiences.iter().any(|ours| ours == audience);
        if claims.texts("aud").any(is_ours) {
            Ok(())
        } else {
            Err(TokenError::WrongAudience)
        }
    }
}

fn stated_kind(token: &VerifiedToken<'_>) -> Option<TokenKind> {
    let labels = KIND_CLAIMS.iter().filter_map(|name| token.claims.text(name));
    labels.chain(token.media_type.as_deref()).filter_map(named_kind).max()
}

fn kind(token: &VerifiedToken<'_>, resource: &Url) -> TokenKind {
    if let Some(kind) = stated_kind(token) {
        return kind;
    }
    let claims = &token.claims;
    // An ID token has no scopes, and its audience is a client's id.
    if claims.has("scope") || claims.has("scp") || claims.texts("aud").any(|audience| resource.is(audience)) {
        return TokenKind::Access;
    }
    let has_any = |names: &[&str]| names.iter().any(|name| claims.has(name));
    // Entra's two kinds have one audience and one `typ`, but only its access tokens name their client.
    let is_entras_id_token = claims.has("tid") && claims.has("ver") && !has_any(&["azp", "appid", "client_id"]);
    if is_entras_id_token || has_any(&["nonce", "at_hash", "c_hash"]) {
        TokenKind::Id
    } else {
        TokenKind::Access
    }
}

/// `None` for a label that says nothing of the kind, such as `JWT`.
fn named_kind(label: &str) -> Option<TokenKind> {
    let label = label.to_ascii_lowercase();
    let name = label.trim_start_matches("application/").trim_end_matches("+jwt");
    match name.trim_end_matches("_token") {
        "access" | "at" | "bearer" => Some(TokenKind::Access),
        "id" => Some(TokenKind::Id),
        "refresh" | "rt" | "offline" | "logout" | "secevent" | "oauth-id-jag" => Some(TokenKind::Other),
        _ => None,
    }
}

/// Checks `exp` and `nbf` where they are given. `time` reads one of them, in seconds.
pub(super) fn check_times(
    time: impl Fn(&str) -> Result<Option<f64>, TokenError>,
    leeway: Duration,
) -> Result<(), TokenError> {
    let (now, leeway) = (get_current_timestamp() as f64, leeway.as_secs_f64());
    if time("exp")?.is_some_and(|expiry| expiry < now - leeway) {
        return Err(TokenError::Expired);
    }
    if time("nbf")?.is_some_and(|start| start > now + leeway) {
        return Err(TokenError::NotYetValid);
    }
    Ok(())
}
