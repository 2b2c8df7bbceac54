//! Tokens that an RSA key signs, as most issuers' are.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Algorithm::{PS256, PS384, PS512, RS256, RS384, RS512};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::issuer::{Issuer, changed};
use crate::fixtures::access::{answer, bearing, behind};

/// It is kept, because making one is slow. It guards nothing.
fn key() -> EncodingKey {
    EncodingKey::from_rsa_der(include_bytes!("rsa-test-key.der"))
}

/// The public key, for any algorithm.
fn jwk() -> Value {
    let jwk = Jwk::from_encoding_key(&key(), RS256).unwrap();
    changed(json!(jwk), json!({ "alg": null }))
}

fn token(issuer: &Issuer, algorithm: Algorithm) -> String {
    jsonwebtoken::encode(&Header::new(algorithm), &issuer.claims(json!({})), &key()).unwrap()
}

#[tokio::test]
async fn each_algorithm_admits_its_own_signature_and_no_other() {
    let issuer = Issuer::start().await;
    issuer.publish(&[&jwk()]);
    let client = behind(issuer.oauth()).await;
    let tokens = [RS256, RS384, RS512, PS256, PS384, PS512].map(|algorithm| token(&issuer, algorithm));
    let parts = tokens.each_ref().map(|token| token.rsplit_once('.').unwrap());
    for (message, own) in parts {
        for (_, signature) in parts {
            let (token, expected) = (
                format!("{message}.{signature}"),
                if signature == own { "ada" } else { "401" },
            );
            assert_eq!(answer(&bearing(&client, &token), "private").await, expected, "{token}");
        }
    }
}

#[tokio::test]
async fn a_modulus_may_begin_with_a_sign_byte() {
    let (issuer, mut jwk) = (Issuer::start().await, jwk());
    let modulus = URL_SAFE_NO_PAD.decode(jwk["n"].as_str().unwrap()).unwrap();
    jwk["n"] = URL_SAFE_NO_PAD.encode([vec![0], modulus].concat()).into();
    issuer.publish(&[&jwk]);
    let client = bearing(&behind(issuer.oauth()).await, &token(&issuer, RS256));
    assert_eq!(answer(&client, "private").await, "ada");
}
