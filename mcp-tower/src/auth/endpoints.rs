//! The endpoints that an authenticator has the service serve beside its own.

use std::fmt;
use std::sync::Arc;

use http::Response;
use http::request::Parts;
use mcp_core::{Caller, Error, Server};

use crate::support::util::BoxFuture;

/// The endpoints at which a `SignIn` issues its tokens: see [`Authenticator::endpoints`](super::Authenticator::endpoints).
#[derive(Clone)]
pub struct Endpoints(pub(crate) Arc<dyn ServeEndpoints>);

impl fmt::Debug for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoints").finish_non_exhaustive()
    }
}

/// Gives the caller that the service's handlers would see, or a denial.
pub(crate) type Resolver<'a> = &'a (dyn Fn(Caller) -> BoxFuture<'a, Result<Caller, Error>> + Sync);

pub(crate) trait ServeEndpoints: Send + Sync {
    fn attach(&self, server: &Server);

    /// The same endpoints, which may fetch from these origins though they are not `https` or not public.
    fn exempting(&self, origins: &[String]) -> Endpoints;

    /// Whether only this process would know the tokens that it issues.
    fn is_per_process(&self) -> bool;

    fn serves(&self, path: &str) -> bool;

    /// It fails if the application gave a URL that no header can hold.
    fn respond<'a>(
        &'a self,
        resolve: Resolver<'a>,
        request: &'a Parts,
        body: &'a [u8],
    ) -> BoxFuture<'a, http::Result<Response<String>>>;

    /// Hears that a legacy client has been told to ask for more scopes.
    fn note_missing_scope<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, ()>;
}
