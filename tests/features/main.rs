//! An application that uses rustls and jsonwebtoken itself, and turns on `oauth`.
//!
//! Their providers are the whole process's, so this is a program of its own, with one test.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use mcp_tower::auth::OAuth;
use mcp_tower::{McpService, NoArgs, Server, Tool};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{Ed25519KeyPair, KeyPair};
use rustls::crypto::{CryptoProvider, GetRandomFailed};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ServerConfig};
use serde_json::{Value, json};
use tests::{serve, tool_call};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const RESOURCE: &str = "https://mcp.example/mcp";

#[allow(deprecated, reason = "rustls's other provider is slow to compile")]
fn applications_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// An authorization server on loopback, with TLS. It asks for no default provider.
struct Issuer {
    url: String,
    certificate: String,
    key: Ed25519KeyPair,
}

impl Issuer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
        let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(key.public_key()) });
        // One document is both the metadata and the key set.
        let document = json!({ "issuer": url, "jwks_uri": url, "keys": [jwk] });
        let site = TowerToHyperService::new(axum::Router::new().fallback(axum::Json(document)));

        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let secret = PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
        let tls = ServerConfig::builder_with_provider(applications_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![certified.cert.der().clone()], secret);
        let acceptor = TlsAcceptor::from(Arc::new(tls.unwrap()));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                if let Ok(stream) = acceptor.accept(stream).await {
                    let http = hyper::server::conn::http1::Builder::new();
                    tokio::spawn(http.serve_connection(TokioIo::new(stream), site.clone()));
                }
            }
        });
        let certificate = certified.cert.pem();
        Self { url, certificate, key }
    }

    fn oauth(&self) -> OAuth {
        OAuth::new(&self.url, RESOURCE).unwrap()
    }

    fn trusted(&self) -> OAuth {
        self.oauth().root_certificates(&self.certificate).unwrap()
    }

    /// The status of a call with one of this issuer's tokens.
    async fn sign_in(&self, oauth: OAuth) -> u16 {
        let expiry = jsonwebtoken::get_current_timestamp() + 600;
        let claims = json!({ "iss": self.url, "aud": RESOURCE, "sub": "ada", "exp": expiry });
        let parts = [json!({ "alg": "EdDSA", "typ": "at+jwt" }), claims];
        let message = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = URL_SAFE_NO_PAD.encode(self.key.sign(message.as_bytes()));

        let server = Server::builder("app", "1.0").tool(Tool::new("t", "A tool."), async |_: NoArgs, _| Ok(()));
        let client = serve(McpService::new(server.build().unwrap()).authenticator(oauth)).await;
        let client = client.with("authorization", &format!("Bearer {message}.{signature}"));
        client.post(&tool_call("t", json!({}))).await.status.as_u16()
    }
}

/// Shows whether a provider took part in a handshake.
#[derive(Debug)]
struct WatchedRandom(AtomicBool);

impl rustls::crypto::SecureRandom for WatchedRandom {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        self.0.store(true, Relaxed);
        SystemRandom::new().fill(bytes).or(Err(GetRandomFailed))
    }
}

#[tokio::test]
#[allow(deprecated, reason = "applications call `ClientConfig::builder`")]
async fn the_providers_are_the_applications_to_choose() {
    static RANDOM: WatchedRandom = WatchedRandom(AtomicBool::new(false));

    // It need choose none.
    let issuer = Issuer::start().await;
    assert_eq!(issuer.sign_in(issuer.trusted()).await, 200);
    assert_eq!(issuer.sign_in(issuer.oauth()).await, 503, "the certificate is checked");

    // It can still choose afterwards.
    let tls = CryptoProvider {
        secure_random: &RANDOM,
        ..applications_provider()
    };
    tls.install_default().expect("rustls had no default");
    let jwt = &jsonwebtoken::crypto::rust_crypto::DEFAULT_PROVIDER;
    jwt.install_default().expect("jsonwebtoken had no default");

    // Its own calls work.
    assert!(Arc::ptr_eq(
        ClientConfig::builder().crypto_provider(),
        CryptoProvider::get_default().unwrap()
    ));
    let claims = json!({ "exp": u32::MAX });
    let secret = jsonwebtoken::EncodingKey::from_secret(&[7; 32]).unwrap();
    let token = jsonwebtoken::encode(&Default::default(), &claims, &secret).unwrap();
    let secret = jsonwebtoken::DecodingKey::from_secret(&[7; 32]).unwrap();
    let decoded = jsonwebtoken::decode::<Value>(token, &secret, &Default::default()).unwrap();
    assert_eq!(decoded.claims, claims);

    // The library's connections use the provider that it chose.
    assert!(!RANDOM.0.load(Relaxed));
    assert_eq!(issuer.sign_in(issuer.trusted()).await, 200);
    assert!(RANDOM.0.load(Relaxed));
}
