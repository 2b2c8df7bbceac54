//! OAuth: tokens, the keys that sign them, and discovery.

mod config;
mod discovery;
pub(crate) mod issuer;
mod keys;
mod opaque;
mod providers;
mod rsa;
mod several_issuers;
mod signing_in;
mod tokens;
