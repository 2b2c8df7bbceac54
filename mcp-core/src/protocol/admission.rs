//! The reasons for which a transport turns a request away.

/// Why a transport turns a request away. The server still words the answer, and tells its interceptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdmissionError {
    /// The credential is missing or wrong: 401.
    Unauthenticated,
    /// The caller is over its rate limit: 429.
    RateLimited,
    /// Something needed to admit the request is full or down: 503.
    Unavailable,
    /// The request names a session that has ended or never was: 404.
    UnknownSession,
}
