//! The browser's way from a client's request to its code.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::ORIGIN;
use http::request::Parts;
use mcp_core::Error;
use mcp_core::internal::Panic;
use mcp_core::transport::RecordStore;
use serde::{Deserialize, Serialize};

use super::connections::{StoredConnection, Upstream, UserId};
use super::cookies::{self, Cookies};
use super::definition::{Hook, Sealed, SignIn, Source};
use super::error::{Code, FlowError};
use super::login::{Browser, Login};
use super::pages::{self, Consent, html};
use super::params::Params;
use super::provider::{Attempt, Provider};
use super::redirect::Redirect;
use super::request::{Authorization, Requester, ReturnAddress};
use super::secrets::{digest, has_digest, random};
use super::tokens::AuthorizationCode;
use super::users::Admitted;
use crate::auth::endpoints::Resolver;
use crate::auth::oauth::throttle::Sender;
use crate::support::callback::run_callback;
use crate::support::util::{lock, normalize_origin};

/// How many milliseconds a user has for the consent page, and then for the provider's.
const PAGE_TIMEOUT: u64 = 10 * 60_000;

/// The cookie that tells one browser from another.
const BROWSER: &str = "browser";

/// What a browser is answered, with any `Set-Cookie`.
pub(super) enum Step {
    Page {
        html: String,
        cookie: String,
    },
    Redirect {
        url: String,
        cookie: Option<String>,
    },
    /// The client is told of a refusal.
    Return {
        url: String,
        error: FlowError,
    },
}

/// What a consent page showed, and to whom.
#[derive(Deserialize, Serialize)]
struct Offer {
    authorization: Authorization,
    /// The digest of the browser's cookie.
    browser: String,
    user: Option<UserId>,
    expires: u64,
}

impl Sealed for Offer {
    const PREFIX: &str = "mcp_offer1_";
}

/// What a user has agreed to, while they are at the provider. Only their browser has it.
#[derive(Deserialize, Serialize)]
struct Agreed {
    authorization: Authorization,
    attempt: Attempt,
    expires: u64,
}

impl Sealed for Agreed {
    const PREFIX: &str = "mcp_agreed1_";
}

fn stale() -> FlowError {
    Code::InvalidRequest
        .because("This sign-in has expired, has been used, or began in another browser. It needs cookies.")
}

/// Each sign-in has a cookie of its own, so that several can be under way.
fn consent_cookie(state: &str) -> String {
    format!("consent-{:.16}", digest(state))
}

impl SignIn {
    fn cookies(&self) -> Cookies {
        Cookies {
            are_secure: self.settings.resource.url.is_https(),
        }
    }

    fn endpoint_path(&self, name: &str) -> String {
        format!("{}/oauth/{name}", self.settings.resource.url.path())
    }

    fn refuse_to(&self, address: &ReturnAddress, error: FlowError) -> Step {
        let code = serde_json::to_value(error.code).unwrap_or_default();
        let answer = [
            ("error", code.as_str().unwrap_or_default()),
            ("error_description", &error.description),
        ];
        let url = address.url(self.issuer(), &answer);
        Step::Return { url, error }
    }

    /// Checks a client's request, finds out who the user is if the application knows, and asks them.
    pub(super) async fn authorize(
        &self,
        resolve: Resolver<'_>,
        request: &Parts,
        query: &[u8],
    ) -> Result<Step, FlowError> {
        let params = Params::parse(query);
        let requester = self.requester(&params, Sender::of(request)).await?;
        let mut authorization = match self.authorization(&requester, &params) {
            Ok(authorization) => authorization,
            // Anyone can register a site, so sending the browser there unasked would be an open redirect.
            Err(error) if requester.is_listed || requester.redirect.is_loopback() => {
                return Ok(self.refuse_to(&requester.return_address, error));
            }
            Err(error) => return Err(error),
        };
        let (user, allowed) = match &self.settings.source {
            Source::Provider(_) => (None, self.settings.scopes.keys().cloned().collect()),
            Source::Login(login) => {
                let return_to = self.endpoint_path(&format!("authorize/{}", URL_SAFE_NO_PAD.encode(query)));
                let admitted = match ask_login(login, request, return_to).await? {
                    Login::Known(caller) => self.admit(resolve, caller).await?,
                    Login::Redirect(url) => return Ok(Step::Redirect { url, cookie: None }),
                };
                (Some(admitted.user), admitted.scopes)
            }
        };
        if authorization.scopes.is_empty() {
            authorization.scopes = allowed;
        } else {
            authorization.scopes.retain(|scope| allowed.contains(scope));
        }
        let browser = self.cookies().get(&request.headers, BROWSER);
        let browser = browser.filter(|value| URL_SAFE_NO_PAD.decode(value).is_ok_and(|bytes| bytes.len() == 32));
        let browser = browser.map_or_else(random, Ok)?;
        let offer = Offer {
            authorization,
            browser: digest(&browser),
            user,
            expires: RecordStore::now() + PAGE_TIMEOUT,
        };
        Ok(Step::Page {
            html: self.render(&requester, &offer).await?,
            cookie: self.cookies().set(BROWSER, &browser, PAGE_TIMEOUT),
        })
    }

    async fn render(&self, requester: &Requester, offer: &Offer) -> Result<String, Error> {
        let settings = &self.settings;
        let meaning = |scope: &String| settings.scopes.get(scope).filter(|meaning| !meaning.is_empty());
        let scopes = offer.authorization.scopes.iter();
        let provider = match self.provider() {
            Some(provider) => Some((
                html(provider.host()),
                provider.scopes().await?.iter().map(|scope| html(scope)).collect(),
            )),
            None => None,
        };
        let consent = Consent {
            server: html(settings.resource.url.uri().host().unwrap_or_default()),
            client_name: html(&requester.client.name),
            client_host: requester.document_host.as_deref().map(html),
            is_listed: requester.is_listed,
            redirect_uri: html(&requester.return_address.redirect_uri),
            redirect_host: (!requester.redirect.is_loopback()).then(|| html(requester.redirect.host())),
            user: offer
                .user
                .as_ref()
                .and_then(|user| user.to_caller().subject().map(html)),
            scopes: scopes
                .map(|scope| (html(scope), meaning(scope).map(|text| html(text))))
                .collect(),
            provider,
            form: pages::form(&self.endpoint_path("consent"), &self.seal(offer)?),
        };
        match &settings.consent_page {
            Some(render) => {
                Ok(Panic::catch_and_log("the consent page", || render(&consent)).ok_or("the consent page panicked")?)
            }
            None => Ok(pages::consent(&consent)),
        }
    }

    /// Takes the user's answer, if it comes from the page and the browser that were asked.
    pub(super) async fn consent(&self, resolve: Resolver<'_>, request: &Parts, form: &[u8]) -> Result<Step, FlowError> {
        let params = Params::parse(form);
        let offer: Offer = self.open(params.required("request")?).ok_or_else(stale)?;
        let browser = self.cookies().get(&request.headers, BROWSER).ok_or_else(stale)?;
        // A page's referrer policy can make its origin `null`. The cookie is the proof, and this a second line.
        let ours = normalize_origin(self.settings.resource.url.origin());
        let is_foreign = |origin: &http::HeaderValue| origin != "null" && origin != ours.as_str();
        if !has_digest(&browser, &offer.browser)
            || RecordStore::now() >= offer.expires
            || request.headers.get(ORIGIN).is_some_and(is_foreign)
        {
            return Err(stale());
        }
        let Offer {
            authorization, user, ..
        } = offer;
        if params.required("decision")? != "allow" {
            let error = Code::AccessDenied.because("The user did not allow it.");
            return Ok(self.refuse_to(&authorization.return_address, error));
        }
        match &self.settings.source {
            Source::Provider(provider) => self.send_to_provider(provider, authorization).await,
            Source::Login(login) => {
                let Login::Known(caller) = ask_login(login, request, "/".into()).await? else {
                    return Err(stale());
                };
                let admitted = self.admit(resolve, caller).await?;
                if Some(&admitted.user) != user.as_ref() {
                    return Err(stale());
                }
                let url = self.connect(admitted, authorization, random()?, None).await?;
                Ok(Step::Redirect { url, cookie: None })
            }
        }
    }

    async fn send_to_provider(&self, provider: &Provider, authorization: Authorization) -> Result<Step, FlowError> {
        let attempt = Attempt::new()?;
        let url = provider.authorization_url(&attempt, &self.callback_url()).await?;
        let name = consent_cookie(&attempt.state);
        let agreed = Agreed {
            authorization,
            attempt,
            expires: RecordStore::now() + PAGE_TIMEOUT,
        };
        let cookie = self.cookies().set(&name, &self.seal(&agreed)?, PAGE_TIMEOUT);
        if cookie.len() > cookies::MAX_BYTES {
            return Err(Code::InvalidRequest
                .because("The request's `state`, `scope` and `redirect_uri` are too long together."));
        }
        Ok(Step::Redirect {
            url,
            cookie: Some(cookie),
        })
    }

    /// Takes the provider's answer, if this browser agreed to the sign-in that it names.
    pub(super) async fn callback(
        &self,
        resolve: Resolver<'_>,
        request: &Parts,
        query: &[u8],
    ) -> Result<Step, FlowError> {
        let (provider, params) = (self.provider().ok_or_else(stale)?, Params::parse(query));
        let state = params.required("state")?;
        let cookie = self.cookies().get(&request.headers, &consent_cookie(state));
        let agreed: Agreed = cookie.and_then(|cookie| self.open(&cookie)).ok_or_else(stale)?;
        if agreed.attempt.state != state || RecordStore::now() >= agreed.expires {
            return Err(stale());
        }
        if params.optional("error")? == Some("access_denied") {
            let error = Code::AccessDenied.because("The user did not sign in at the provider.");
            return Ok(self.refuse_to(&agreed.authorization.return_address, error));
        }
        // Anyone can come this far with an invented code, and a provider that is sent many refuses everyone's.
        let sender = Sender::of(request);
        {
            let mut throttle = lock(&self.shared.throttle);
            if !throttle.allows(sender) {
                return Err(FlowError::unavailable());
            }
            throttle.count_miss(sender);
        }
        let (upstream, subject, claims) = provider.sign_in(&params, &agreed.attempt, &self.callback_url()).await?;
        lock(&self.shared.throttle).forgive(sender);
        let admitted = self.admit(resolve, self.caller_at_provider(&subject, claims)).await?;
        // A state that is used again finds its id taken.
        let url = self
            .connect(admitted, agreed.authorization, digest(state), Some(upstream))
            .await?;
        Ok(Step::Redirect { url, cookie: None })
    }

    /// Deletes the cookie of the sign-in that a callback names, however that ends.
    pub(super) fn spent_cookie(&self, query: &[u8]) -> Option<String> {
        let name = consent_cookie(Params::parse(query).required("state").ok()?);
        Some(self.cookies().set(&name, "", 0))
    }

    /// Stores the connection, and returns the URL that takes its code to the client.
    async fn connect(
        &self,
        admitted: Admitted,
        authorization: Authorization,
        id: String,
        upstream: Option<Upstream>,
    ) -> Result<String, FlowError> {
        let (address, now) = (&authorization.return_address, RecordStore::now());
        let connection = StoredConnection {
            scopes: admitted.allowed_of(&authorization.scopes),
            user: admitted.user,
            login: admitted.login,
            client_digest: authorization.client_digest,
            client_name: authorization.client_name,
            redirect_host: Redirect::parse(&address.redirect_uri)
                .ok_or_else(stale)?
                .host()
                .to_owned(),
            created: now,
            refreshed: now,
            generation: 0,
            rotations: Vec::new(),
            lacked_scope: 0,
            upstream,
        };
        let code = AuthorizationCode {
            connection: self
                .store()?
                .add(admitted.owner, id, connection)
                .await?
                .ok_or_else(stale)?,
            redirect_digest: digest(&address.redirect_uri),
            challenge: authorization.challenge,
        };
        Ok(address.url(self.issuer(), &[("code", &self.seal(&code)?)]))
    }
}

async fn ask_login(login: &Hook<Browser, Login>, request: &Parts, return_to: String) -> Result<Login, Error> {
    let request = request.clone();
    let answer = run_callback(async { login(Browser { request, return_to }).await }).await;
    answer.map_err(|error| format!("the login failed: {error}"))?
}
