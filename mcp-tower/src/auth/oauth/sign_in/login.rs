//! The application's own login, as a sign-in asks it who the user is.

use std::fmt;

use http::request::Parts;
use http::{Extensions, HeaderMap};
use mcp_core::Caller;

/// The request of a browser whose user is connecting a client.
pub struct Browser {
    pub(super) request: Parts,
    pub(super) return_to: String,
}

impl Browser {
    /// Its headers, with the application's cookies.
    pub fn headers(&self) -> &HeaderMap {
        &self.request.headers
    }

    /// What the application's middleware attached to it, such as a session.
    pub fn extensions(&self) -> &Extensions {
        &self.request.extensions
    }

    /// The path that the login page sends the browser back to. It needs no escaping in a query or a page.
    pub fn return_to(&self) -> &str {
        &self.return_to
    }
}

impl fmt::Debug for Browser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Browser").finish_non_exhaustive()
    }
}

/// What the application knows of a [`Browser`]'s user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Login {
    /// The user is logged in. The caller has their tenant, and the most scopes that they may grant. Extras are not kept.
    Known(Caller),
    /// The user must first log in at this URL or path, and then come back to [`Browser::return_to`].
    Redirect(String),
}
