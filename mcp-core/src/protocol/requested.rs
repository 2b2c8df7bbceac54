//! Reads the revision that a request names.

use http::{HeaderMap, HeaderName};
use serde_json::json;

use super::rpc_error::code;
use super::{Revision, RpcError};
use crate::support::util::cut;

pub(super) static REVISION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");

impl Revision {
    /// The revision of this name, or the error that lists those that there are.
    pub(super) fn supported(name: &str) -> Result<Self, RpcError> {
        Self::parse(name).ok_or_else(|| Self::unsupported(name))
    }

    /// The revision that an HTTP request's header names, if it has one.
    pub(crate) fn in_header(headers: Option<&HeaderMap>) -> Result<Option<Self>, RpcError> {
        let Some(header) = headers.and_then(|headers| headers.get(&REVISION_HEADER)) else {
            return Ok(None);
        };
        // A name that is written exactly needs no check that it is text, and no trimming.
        if let Some(revision) = Self::ALL.into_iter().find(|revision| header == revision.as_str()) {
            return Ok(Some(revision));
        }
        let name = header.to_str().unwrap_or("(not text)");
        Self::supported(name.trim_ascii()).map(Some)
    }

    #[cold]
    fn unsupported(name: &str) -> RpcError {
        let name = cut(name, 64);
        let supported = Self::ALL.map(Self::as_str);
        let message = format!(
            "unsupported protocol version {name:?}; supported: {}",
            supported.join(", ")
        );
        RpcError::bad_request(code::UNSUPPORTED_REVISION, message)
            .with_data(json!({ "supported": supported, "requested": name }))
    }
}
