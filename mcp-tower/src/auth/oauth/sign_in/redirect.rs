//! Where a browser may be sent with a code.

use crate::auth::oauth::url::Url;
use crate::support::util::is_loopback;

const MAX_BYTES: usize = 512;

/// The parameters that an answer may have.
const ANSWER: [&str; 6] = ["code", "state", "iss", "error", "error_description", "error_uri"];

/// A URL that is `https`, or `http` on loopback.
pub(super) struct Redirect(Url);

impl Redirect {
    /// A browser and the parser here must agree on the host, so only its plainest spelling is taken.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let url = Url::parse("redirect URI", text).ok()?;
        let authority = url.uri().authority()?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
        let has_good_port = authority.as_str() == authority.host() || authority.port_u16().is_some();
        let is_good = text.len() <= MAX_BYTES && url.as_str() == text && authority.as_str().bytes().all(is_plain);
        // A client that reads the first `iss` would send its code to whoever had registered one of their own.
        let mut query = form_urlencoded::parse(url.uri().query().unwrap_or_default().as_bytes());
        let has_answer = query.any(|(name, _)| ANSWER.contains(&&*name));
        (is_good && has_good_port && !has_answer).then_some(Self(url))
    }

    pub(super) fn host(&self) -> &str {
        self.0.uri().host().unwrap_or_default()
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.0.uri().authority().is_some_and(is_loopback)
    }

    /// Letter for letter, but for the port on loopback, which a program picks when it runs (RFC 8252, section 7.3).
    pub(super) fn is(&self, registered: &str) -> bool {
        let same_but_for_port = |other: Self| {
            let (ours, theirs) = (self.0.uri(), other.0.uri());
            (ours.scheme(), ours.host(), ours.path(), ours.query())
                == (theirs.scheme(), theirs.host(), theirs.path(), theirs.query())
        };
        self.0.as_str() == registered || (self.is_loopback() && Self::parse(registered).is_some_and(same_but_for_port))
    }
}
