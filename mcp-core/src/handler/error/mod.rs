//! The error that handlers return, and how a call ended.

mod answer;
#[cfg(feature = "anyhow")]
mod anyhow;
mod call;
mod effects;
mod kind;
mod outcome;

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

#[cfg(feature = "anyhow")]
pub use self::anyhow::with_anyhow;
pub(crate) use answer::AnswerError;
pub(crate) use call::CallError;
pub(crate) use effects::Effects;
pub use kind::OutcomeKind;
pub use outcome::Outcome;
pub(crate) use outcome::{LOG_TARGET, LogFields};

use crate::protocol::{AdmissionError, RpcError};
use crate::support::limits::{Displaced, PermitError};
use crate::support::unwind;

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a handler failed.
///
/// `?` makes any other error an *internal* one: the cause is logged under a reference, and the client gets only
/// `internal error` and that reference. Everything that a client may see is deliberate.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::Error;
///
/// fn quantity(text: &str) -> Result<u32, Error> {
///     let limit: u32 = std::env::var("LIMIT")?.parse()?; // Hidden from the client.
///     let quantity = text.parse().map_err(Error::tool)?; // Shown to the model.
///     if quantity > limit {
///         return Err(Error::tool(format!("at most {limit} may be ordered")));
///     }
///     Ok(quantity)
/// }
/// ```
pub struct Error(Box<Inner>);

/// What every handler returns: a `Result` with this crate's [`Error`].
//
// As a bound it adds nothing but its message. The compiler's own names two types that are both called `Error`.
#[diagnostic::on_unimplemented(
    message = "a handler must return `Result<_, mcp_tower::Error>`, not `{Self}`",
    note = "for a plain value, write `Ok(value)`",
    note = "for another type of error, write `Ok(your_function().await?)`, and give it a meaning with `map_error`",
    note = "for `anyhow::Result`, turn on the feature `anyhow` and wrap the future in `mcp_tower::with_anyhow(..)`"
)]
pub trait HandlerResult {}

#[diagnostic::do_not_recommend]
impl<T> HandlerResult for Result<T, Error> {}

struct Inner {
    error: CallError,
    /// The application's own error. It is kept even once `map_error` has given it a meaning.
    cause: Option<BoxError>,
    effects: Option<Effects>,
    /// What the log says in place of a message that may hold the call's data.
    reason: Option<Reason>,
}

enum Reason {
    Text(String),
    MadeAt(&'static Location<'static>),
}

impl Error {
    /// A failure that the model should read and can act on. Pass a foreign error to show its text.
    #[track_caller]
    pub fn tool(message: impl fmt::Display) -> Self {
        Self::made_here(CallError::Tool(message.to_string()))
    }

    /// The caller has spent a quota, and may try again after `wait`. The client gets 429 with this message and
    /// `Retry-After`. A task whose handler has yet to start sleeps for that long.
    #[track_caller]
    pub fn rate_limited(message: impl fmt::Display, wait: Duration) -> Self {
        let message = message.to_string();
        Self::made_here(CallError::QuotaSpent { message, wait })
    }

    /// A JSON-RPC error with this code and message, as a [`Method`](crate::Method) may define. Few hosts show one to the
    /// model, so a tool should prefer [`tool`](Self::tool).
    #[track_caller]
    pub fn rpc(code: i32, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self::made_here(CallError::Rpc { code, message })
    }

    /// The resource, or whatever else was asked for, does not exist.
    pub fn not_found() -> Self {
        CallError::NotFound.into()
    }

    /// The caller may not do this. The client sees `not permitted`, or for a resource that it does not exist; the
    /// reason goes to the log.
    pub fn denied(reason: impl fmt::Display) -> Self {
        CallError::Denied(reason.to_string()).into()
    }

    /// How a call that fails with this error ends.
    pub fn kind(&self) -> OutcomeKind {
        self.0.error.kind()
    }

    /// The error of type `E` that was passed on with `?`, or that is among the sources of the one that was.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use std::io;
    /// let error = mcp_tower::Error::from(io::Error::from(io::ErrorKind::TimedOut));
    /// assert_eq!(error.downcast_ref().map(io::Error::kind), Some(io::ErrorKind::TimedOut));
    /// ```
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        unwind::causes(self.cause()?).find_map(|cause| cause.downcast_ref())
    }

    #[track_caller]
    fn made_here(error: CallError) -> Self {
        let mut error = Self::from(error);
        error.0.reason = Some(Reason::MadeAt(Location::caller()));
        error
    }

    pub(crate) fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.0.reason = Some(Reason::Text(reason.into()));
        self
    }

    /// Why the call failed, for the log. Of the call's data it has only what the application put in an internal error
    /// or a denial.
    pub(crate) fn reason(&self) -> Cow<'_, str> {
        match (self.inner(), &self.0.reason, self.cause()) {
            (CallError::Internal | CallError::Panic(_) | CallError::Denied(_), ..) => self.to_string().into(),
            (CallError::Refused(AdmissionError::Unavailable), _, Some(cause)) => unwind::describe(cause).into(),
            (_, Some(Reason::Text(text)), _) => Cow::Borrowed(text),
            (_, Some(Reason::MadeAt(location)), _) => {
                format!("the error made at {}:{}", location.file(), location.line()).into()
            }
            (error, None, _) => error.reason(),
        }
    }

    pub(crate) fn inner(&self) -> &CallError {
        &self.0.error
    }

    pub(crate) fn inner_mut(&mut self) -> &mut CallError {
        &mut self.0.error
    }

    pub(crate) fn cause(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.cause.as_deref()?)
    }

    /// `meaning`, keeping this error's cause unless it has one of its own.
    pub(crate) fn meaning(self, mut meaning: Self) -> Self {
        meaning.0.cause = meaning.0.cause.or(self.0.cause);
        meaning.0.effects = self.0.effects;
        meaning
    }

    pub(crate) fn effects(&self) -> Option<&Effects> {
        self.0.effects.as_ref()
    }

    pub(crate) fn with_effects(mut self, effects: impl Into<Option<Effects>>) -> Self {
        self.0.effects = effects.into();
        self
    }

    /// What a client may be told. `reference` leads to the hidden cause in the log.
    pub(crate) fn public_message(&self, reference: Option<&str>) -> String {
        let mut text = self.inner().public_message();
        if let (CallError::TooLarge { .. }, None) = (self.inner(), self.effects()) {
            text.push_str("; ask for less, with a filter or a page");
        }
        text.extend(reference.map(|reference| format!(" (reference {reference})")));
        text.extend(self.effects().map(|effects| format!("\n{effects}")));
        text
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    #[cold]
    fn from(error: E) -> Self {
        let mut internal = Self::from(CallError::Internal);
        internal.0.cause = Some(error.into());
        internal
    }
}

impl From<CallError> for Error {
    #[cold]
    fn from(error: CallError) -> Self {
        Self(Box::new(Inner {
            error,
            cause: None,
            effects: None,
            reason: None,
        }))
    }
}

impl From<RpcError> for Error {
    #[cold]
    fn from(error: RpcError) -> Self {
        CallError::Protocol(error).into()
    }
}

impl From<PermitError> for Error {
    fn from(cause: PermitError) -> Self {
        match cause {
            PermitError::Full => CallError::Refused(AdmissionError::Unavailable).into(),
            PermitError::CallerAtLimit => CallError::CallerBusy.into(),
        }
    }
}

impl From<Displaced> for Error {
    fn from(Displaced: Displaced) -> Self {
        PermitError::Full.into()
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.inner(), self.cause()) {
            (CallError::Internal, Some(cause)) => f.debug_tuple("Internal").field(&cause).finish(),
            (error, _) => error.fmt(f),
        }
    }
}

/// The whole truth, including what a client is never shown.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.inner(), self.cause()) {
            (CallError::Internal | CallError::Refused(AdmissionError::Unavailable), Some(cause)) => {
                f.write_str(&unwind::describe(cause))
            }
            (CallError::Panic(panic), _) => fmt::Display::fmt(panic, f),
            (CallError::Denied(reason), _) => f.write_str(reason),
            _ => f.write_str(&self.public_message(None)),
        }
    }
}
