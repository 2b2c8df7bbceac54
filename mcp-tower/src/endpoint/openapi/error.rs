//! What can be wrong with a document, and with one of its operations.

use super::detail::{INPUT_BUDGET, MAX_NESTING};
use crate::endpoint::error::EndpointError;
use crate::endpoint::reference::ReferenceError;

const KNOWN_VERSIONS: &str = "Swagger 2.0 or OpenAPI 3.0, 3.1 or 3.2";

/// Why a document cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub(super) enum DocumentError {
    #[cfg(feature = "yaml")]
    #[error("the OpenAPI document is not valid {0}; save it as UTF-8")]
    Encoding(&'static str),
    #[cfg(feature = "yaml")]
    #[error("the OpenAPI document cannot be read as JSON: {0}")]
    Json(serde_json::Error),
    #[cfg(feature = "yaml")]
    #[error("the OpenAPI document cannot be read as JSON or YAML: {0}")]
    Yaml(mcp_core::BoxError),
    #[error("the OpenAPI document is only a string; give a parsed one")]
    NotParsed,
    #[error("the document has no `openapi` or `swagger` field; give one in {KNOWN_VERSIONS}")]
    NoVersion,
    #[error("the document says `{field}: {version:.40}`; give one in {KNOWN_VERSIONS}")]
    UnknownVersion { field: &'static str, version: String },
    #[error("the OpenAPI document's `paths` {0}")]
    Paths(ImportError),
}

/// Why an operation, or a whole path, cannot be imported. It is shown after the name of that.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ImportError {
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    #[error(transparent)]
    Reference(#[from] ReferenceError),
    #[error("is not an object")]
    NotObject,
    #[error("has the bad method {0:?}")]
    BadMethod(String),
    #[error("is served at `{0}`; import it with an `Api` that has that base URL")]
    OtherServer(String),
    #[error("has a placeholder in the query of its path; make that a query parameter")]
    PlaceholderInQuery,
    #[error("has the credential `{0}` in its path; put that in the base URL")]
    CredentialInPath(String),
    #[error("has `parameters` that are not a list")]
    ParametersNotList,
    #[error("has a parameter without `name` or `in`")]
    IncompleteParameter,
    #[error("has the parameter `{name}` in `{location}`, which its version of OpenAPI lacks")]
    UnknownLocation { name: String, location: String },
    #[error("has the path parameter `{0}`, whose style is not `simple`")]
    PathStyle(String),
    #[error("has the header `{0}`, which is not a simple value or a list of them")]
    HeaderStyle(String),
    #[error("gives `{name}` the style `{style}`, which is not one for a query or a form")]
    QueryStyle { name: String, style: String },
    #[error("gives `{name}` the `collectionFormat` `{format}`, which a tool cannot write")]
    CollectionFormat { name: String, format: String },
    #[error("has the multipart query `{0}`")]
    MultipartQuery(String),
    #[error("has more than one body, or both a body and `formData`")]
    SeveralBodies,
    #[error("takes a body of {}, but a tool can send only JSON, text, or a form without files", .0.join(" or "))]
    UnsupportedBody(Vec<String>),
    #[error("has the bad media type {0:?}")]
    BadMediaType(String),
    #[error("answers only with a redirect, which is never followed")]
    OnlyRedirects,
    #[error("answers only with a file that a tool cannot return, since it is not text, audio, PNG, JPEG, GIF or WebP")]
    OnlyFiles,
    /// Reported only for an input that is too large in any detail.
    #[error(
        "has an input schema of over {} KiB or {MAX_NESTING} levels, even without its inner fields",
        INPUT_BUDGET >> 10
    )]
    SchemaTooLarge,
    #[error("has a `$ref` as its `{0}`; bundle the document into one file")]
    ReferenceAsKeyword(String),
    #[error("has a `$dynamicRef`; replace it with `$ref`")]
    DynamicReference,
}
