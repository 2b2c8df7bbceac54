//! An authorization server's metadata, keys and introspection on loopback, which a test can change or break.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::Form;
use axum::response::{IntoResponse, Redirect};
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderMap, StatusCode, Uri};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, get_current_timestamp};
use mcp_tower::auth::OAuth;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};
use tests::Client;
use tokio::sync::{Notify, RwLock};

use crate::fixtures::access::Trail;

pub(crate) const RESOURCE: &str = "https://mcp.example/prod/mcp";
pub(crate) const METADATA: &str = "/.well-known/oauth-authorization-server";

pub(crate) const INTROSPECTION: &str = "/introspect";

/// `server:s3cret` in base64.
const CLIENT: &str = "Basic c2VydmVyOnMzY3JldA==";

/// What precedes the seed in a private key (RFC 8410). ring writes a later form, which jsonwebtoken does not read.
const ED25519_PKCS8: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(crate) struct Key {
    secret: EncodingKey,
    algorithm: Algorithm,
    pub(crate) jwk: Value,
}

impl Key {
    pub(crate) fn new(id: &str) -> Self {
        Self::of(Algorithm::ES256, id)
    }

    pub(crate) fn of(algorithm: Algorithm, id: &str) -> Self {
        let random = SystemRandom::new();
        let seed: [u8; 32] = ring::rand::generate(&random).unwrap().expose();
        let on_curve = |curve| EncodingKey::from_ec_der(EcdsaKeyPair::generate_pkcs8(curve, &random).unwrap().as_ref());
        let secret = match algorithm {
            Algorithm::ES256 => on_curve(&ECDSA_P256_SHA256_FIXED_SIGNING),
            Algorithm::ES384 => on_curve(&ECDSA_P384_SHA384_FIXED_SIGNING),
            Algorithm::EdDSA => EncodingKey::from_ed_der(&[ED25519_PKCS8, &seed].concat()),
            _ => EncodingKey::from_secret(&seed).unwrap(),
        };
        let jwk = changed(
            json!(Jwk::from_encoding_key(&secret, algorithm).unwrap()),
            json!({ "kid": id }),
        );
        Self { secret, algorithm, jwk }
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        self.sign_with(json!({}), claims)
    }

    pub(crate) fn sign_with(&self, header: Value, claims: &Value) -> String {
        let header = changed(
            json!({ "alg": self.algorithm, "kid": self.jwk["kid"], "typ": "at+jwt" }),
            header,
        );
        let message = [&header, claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        format!(
            "{message}.{}",
            jsonwebtoken::crypto::sign(message.as_bytes(), &self.secret, self.algorithm).unwrap()
        )
    }
}

/// An object with some members replaced, and those that are null removed.
pub(crate) fn changed(mut object: Value, mut changes: Value) -> Value {
    object.as_object_mut().unwrap().append(changes.as_object_mut().unwrap());
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

#[derive(Default)]
pub(crate) struct Site {
    /// By path. A string is a redirect to it.
    documents: Mutex<HashMap<String, Value>>,
    /// What is said of each opaque token. A null is a 500, and any other token is not active.
    answers: Mutex<HashMap<String, Value>>,
    /// Whether the client's secret must be in the form, and not in a header.
    pub(crate) takes_only_post: AtomicBool,
    pub(crate) requests: Trail,
    /// The tokens that it was asked about.
    pub(crate) asked: Trail,
    pub(crate) was_asked: Notify,
    /// Nothing is answered while a test holds this.
    pub(crate) stall: RwLock<()>,
}

impl Site {
    async fn introspect(&self, headers: HeaderMap, form: &HashMap<String, String>) -> Result<String, StatusCode> {
        let token = form["token"].as_str();
        self.asked.add(token);
        self.was_asked.notify_one();
        drop(self.stall.read().await);
        let basic = headers.get("authorization").map(|value| value.to_str().unwrap());
        let posted = ["client_id", "client_secret"].map(|name| form.get(name).map(String::as_str));
        let expected = match self.takes_only_post.load(Ordering::Relaxed) {
            true => (None, [Some("server"), Some("s3&c=r+t")]),
            false => (Some(CLIENT), [None, None]),
        };
        if (basic, posted) != expected {
            return Err(StatusCode::UNAUTHORIZED);
        }
        match self.answers.lock().unwrap().get(token) {
            Some(Value::Null) => Err(StatusCode::INTERNAL_SERVER_ERROR),
            Some(answer) => Ok(answer.to_string()),
            None => Ok(json!({ "active": false }).to_string()),
        }
    }
}

pub(crate) struct Issuer {
    pub(crate) url: String,
    pub(crate) key: Key,
    pub(crate) site: Arc<Site>,
}

impl Issuer {
    pub(crate) async fn start() -> Self {
        let site = Arc::new(Site::default());
        let served = site.clone();
        let asked = site.clone();
        let introspect =
            async move |headers, Form(form): Form<HashMap<String, String>>| asked.introspect(headers, &form).await;
        let router = axum::Router::new()
            .route(INTROSPECTION, post(introspect))
            .fallback(async move |uri: Uri| {
                served.requests.add(uri.path());
                served.was_asked.notify_one();
                drop(served.stall.read().await);
                match served.documents.lock().unwrap().get(uri.path()) {
                    Some(Value::String(target)) => Redirect::temporary(target).into_response(),
                    Some(Value::Null) | None => StatusCode::NOT_FOUND.into_response(),
                    Some(document) => document.to_string().into_response(),
                }
            });
        let issuer = Self {
            url: format!("http://{}", Client::of(router).await.address()),
            key: Key::new("first"),
            site,
        };
        issuer.put(METADATA, issuer.metadata(&issuer.url));
        issuer.publish(&[&issuer.key.jwk]);
        issuer
    }

    pub(crate) fn metadata(&self, issuer: &str) -> Value {
        json!({
            "issuer": issuer,
            "jwks_uri": format!("{}/keys", self.url),
            "introspection_endpoint": format!("{}{INTROSPECTION}", self.url),
        })
    }

    pub(crate) fn put(&self, path: &str, document: Value) {
        self.site.documents.lock().unwrap().insert(path.into(), document);
    }

    pub(crate) fn publish(&self, keys: &[&Value]) {
        self.put("/keys", json!({ "keys": keys }));
    }

    /// How often the keys were asked for since this was last called.
    pub(crate) fn fetches(&self) -> usize {
        self.site.requests.take().iter().filter(|path| *path == "/keys").count()
    }

    pub(crate) fn oauth(&self) -> OAuth {
        OAuth::new(&self.url, RESOURCE).unwrap()
    }

    pub(crate) fn introspecting(&self) -> OAuth {
        self.oauth().introspect("server", "s3cret")
    }

    /// Sets the whole answer about an opaque token.
    pub(crate) fn say(&self, token: &str, answer: Value) {
        self.site.answers.lock().unwrap().insert(token.into(), answer);
    }

    /// Makes an opaque token active, with the [`claims`](Self::claims) of a JWT.
    pub(crate) fn grant(&self, token: &str, changes: Value) {
        self.say(token, changed(self.claims(changes), json!({ "active": true })));
    }

    pub(crate) fn revoke(&self, token: &str) {
        self.say(token, json!({ "active": false }));
    }

    /// The claims of a valid token for `ada`, with changes.
    pub(crate) fn claims(&self, changes: Value) -> Value {
        changed(
            json!({ "iss": self.url, "aud": RESOURCE, "sub": "ada", "exp": get_current_timestamp() + 3600 }),
            changes,
        )
    }

    pub(crate) fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }
}
