//! Who is calling.

mod api_keys;
mod authenticators;
pub(crate) mod oauth;
mod resolving;
mod sign_in;
mod streams;
