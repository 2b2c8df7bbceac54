//! The URLs that OAuth may rely on.

use http::Uri;

use super::error::SettingError;
use crate::support::util::is_loopback;

/// An absolute URL that is `https`, or `http` on loopback.
#[derive(Clone)]
pub(super) struct Url {
    /// As it was given, since issuers are compared letter for letter.
    text: String,
    uri: Uri,
}

impl Url {
    /// `name` is what an error calls the URL.
    pub(super) fn parse(name: &'static str, text: &str) -> Result<Self, SettingError> {
        let text = text.trim();
        let malformed = || SettingError::MalformedUrl(name, text.into());

        let uri = text.parse::<Uri>().map_err(|_| malformed())?;
        let authority = match uri.authority() {
            Some(authority) if !authority.host().is_empty() => authority,
            _ => return Err(malformed()),
        };
        if authority.as_str().contains('@') {
            return Err(SettingError::UrlHasUser(name));
        }
        let scheme = uri.scheme_str().ok_or_else(malformed)?;
        if !text.is_ascii() {
            return Err(SettingError::UrlNotAscii(name, text.into()));
        }
        if text.contains('#') {
            return Err(SettingError::UrlHasFragment(name, text.into()));
        }
        let is_secure = scheme == "https" || (scheme == "http" && is_loopback(authority));
        if !is_secure {
            return Err(SettingError::InsecureUrl(name, text.into()));
        }
        Ok(Self {
            text: text.to_owned(),
            uri,
        })
    }

    /// The URL of an issuer or a resource, which well-known URLs are made from.
    pub(super) fn identifier(name: &'static str, text: &str) -> Result<Self, SettingError> {
        let url = Self::parse(name, text)?;
        match url.uri.query() {
            Some(_) => Err(SettingError::UrlHasQuery(name)),
            None => Ok(url),
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn is_https(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    /// The path, with no final slash.
    pub(super) fn path(&self) -> &str {
        self.uri.path().trim_end_matches('/')
    }

    #[cfg(feature = "sign-in")]
    pub(super) fn uri(&self) -> &Uri {
        &self.uri
    }

    /// This is right only for an [`identifier`](Self::identifier).
    pub(super) fn origin(&self) -> &str {
        let text = self.text.trim_end_matches('/');
        text.strip_suffix(self.path()).unwrap_or(text)
    }

    /// The well-known name goes between the host and the path (RFC 8414 and RFC 9728, section 3.1 of each).
    pub(super) fn well_known(&self, name: &str) -> String {
        format!("{}/.well-known/{name}{}", self.origin(), self.path())
    }

    /// Whether `other` is this URL, but for a final slash and the case of its scheme and host.
    pub(super) fn is(&self, other: &str) -> bool {
        other
            .trim_end_matches('/')
            .strip_suffix(self.path())
            .is_some_and(|rest| rest.eq_ignore_ascii_case(self.origin()))
    }
}
