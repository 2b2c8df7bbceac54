//! What an authenticator is.

use http::request::Parts;
use mcp_core::Caller;
use mcp_core::internal::Panic;
use serde_json::Value;

use super::endpoints::Endpoints;
use crate::support::util::BoxFuture;

/// One way of proving who is calling. A service's authenticators are alternatives, and their order does not matter.
pub trait Authenticator: Send + Sync + 'static {
    /// Judges a request's credential. Taking over 10 seconds counts as [`Decision::Unavailable`].
    fn authenticate(&self, request: &Parts) -> impl Future<Output = Decision> + Send;

    /// Whether the request's credential is this authenticator's, good or bad, as an issuer's name or a prefix shows.
    ///
    /// If any authenticator recognizes a request, only those that do are asked about it. So a bad credential is a 401
    /// whatever becomes of the others. The default is `false`.
    fn recognizes(&self, request: &Parts) -> bool {
        let _ = request;
        false
    }

    /// Whether [`authenticate`](Self::authenticate) would send the request's credential to another service.
    ///
    /// It is then asked only if the credential can be nobody else's: no other authenticator would send it too, and
    /// each has found it [`Absent`](Decision::Absent). The default is `false`.
    fn forwards(&self, request: &Parts) -> bool {
        let _ = request;
        false
    }

    /// This authenticator's part of the `WWW-Authenticate` header of a 401, or of a 403 for missing scopes.
    fn challenge(&self, denial: &Denial) -> Option<String> {
        let _ = denial;
        None
    }

    /// The public JSON document at `/.well-known/` followed by `name`, if this authenticator has one there.
    fn well_known(&self, name: &str) -> Option<Value> {
        let _ = name;
        None
    }

    /// The endpoints that the service must serve for it. One that wraps a `SignIn` passes that one's on.
    fn endpoints(&self) -> Option<Endpoints> {
        None
    }
}

/// An authenticator's decision about one request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Decision {
    /// The credential is good.
    Admit(Caller),
    /// The request has no credential of this kind.
    Absent,
    /// It has one, and it is wrong. Unless another authenticator admits the request, the answer is 401.
    Invalid,
    /// It could not be checked. Unless another authenticator admits the request, the answer is 503.
    Unavailable,
}

/// Why a client is being challenged.
#[derive(Debug)]
pub struct Denial {
    pub(super) had_credential: bool,
    pub(super) required_scopes: Vec<String>,
    pub(super) held_scopes: Vec<String>,
}

impl Denial {
    /// Whether the request had a credential, right or wrong.
    pub fn had_credential(&self) -> bool {
        self.had_credential
    }

    /// All the scopes that the item requires, if the caller lacks any. Empty for a 401.
    pub fn required_scopes(&self) -> &[String] {
        &self.required_scopes
    }

    /// The scopes that the credential itself has, without those that the application granted. Empty for a 401.
    ///
    /// Name them in a challenge too: some clients ask for exactly what it names, and so would lose them.
    pub fn held_scopes(&self) -> &[String] {
        &self.held_scopes
    }
}

/// [`Authenticator`] with a boxed future, so that a service can hold several kinds.
pub(super) trait DynAuthenticator: Send + Sync {
    fn authenticate<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Decision>;
    fn recognizes(&self, request: &Parts) -> bool;
    fn forwards(&self, request: &Parts) -> bool;
    fn challenge(&self, denial: &Denial) -> Option<String>;
    fn well_known(&self, name: &str) -> Option<Value>;
}

impl<T: Authenticator> DynAuthenticator for T {
    fn authenticate<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Decision> {
        Box::pin(Authenticator::authenticate(self, request))
    }

    fn recognizes(&self, request: &Parts) -> bool {
        // An unwinding panic would also end the task that checks an open stream's credential, and leave the stream open.
        Panic::catch_and_log("an authenticator", || Authenticator::recognizes(self, request)).unwrap_or(false)
    }

    fn forwards(&self, request: &Parts) -> bool {
        Panic::catch_and_log("an authenticator", || Authenticator::forwards(self, request)).unwrap_or(true)
    }

    fn challenge(&self, denial: &Denial) -> Option<String> {
        Authenticator::challenge(self, denial)
    }

    fn well_known(&self, name: &str) -> Option<Value> {
        Authenticator::well_known(self, name)
    }
}
