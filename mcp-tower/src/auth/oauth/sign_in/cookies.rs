//! The cookies that tie a sign-in to one browser.

use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use http::HeaderMap;
use http::header::COOKIE;

/// Browsers drop a longer one in silence.
pub(super) const MAX_BYTES: usize = 4000;

pub(super) struct Cookies {
    /// Not on loopback, where there is no TLS and some browsers would drop a secure cookie.
    pub(super) are_secure: bool,
}

impl Cookies {
    /// No other host can set a cookie with this prefix.
    fn full_name(&self, name: &str) -> String {
        format!("{}mcp-{name}", if self.are_secure { "__Host-" } else { "" })
    }

    pub(super) fn get(&self, headers: &HeaderMap, name: &str) -> Option<String> {
        let name = self.full_name(name);
        let lines = headers
            .get_all(COOKIE)
            .into_iter()
            .map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        cookies
            .find(|cookie| cookie.name() == name)
            .map(|cookie| cookie.value().to_owned())
    }

    /// The value of a `Set-Cookie` header. With no time to live, it deletes the cookie.
    pub(super) fn set(&self, name: &str, value: &str, milliseconds: u64) -> String {
        Cookie::build((self.full_name(name), value))
            .path("/")
            .secure(self.are_secure)
            .http_only(true)
            .same_site(SameSite::Lax)
            .max_age(Duration::milliseconds(milliseconds.cast_signed()))
            .to_string()
    }
}
