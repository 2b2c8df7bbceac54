//! The ways a call can end.

macro_rules! outcome_kinds {
    ($($(#[$docs:meta])* $kind:ident = $label:literal,)*) => {
        /// The ways a call can end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum OutcomeKind {
            $($(#[$docs])* $kind,)*
        }

        impl OutcomeKind {
            /// The label used in logs and metrics, such as `timed_out`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => $label,)*
                }
            }
        }
    };
}

outcome_kinds! {
    /// The handler's result was sent.
    Ok = "ok",
    /// A modern client was asked something. Its retry is a call of its own.
    InputRequired = "input_required",
    /// The handler reported a failure on purpose.
    Failed = "failed",
    /// The item does not exist or is hidden, or the handler found nothing.
    NotFound = "not_found",
    /// The request, its arguments or an answer were not valid.
    Invalid = "invalid",
    /// The caller has no valid credential.
    Unauthenticated = "unauthenticated",
    /// A scope, authorizer, interceptor, the handler or the user said no.
    Denied = "denied",
    /// A guard blocked the arguments or the result.
    Blocked = "blocked",
    /// The caller is over its rate limit.
    RateLimited = "rate_limited",
    /// The server is at a cap, or something that it admits requests with is down.
    Unavailable = "unavailable",
    /// The result was over the size cap.
    TooLarge = "too_large",
    /// The deadline passed.
    TimedOut = "timed_out",
    /// The client cancelled or went away.
    Cancelled = "cancelled",
    /// An unexpected error, or a result that broke its schema.
    InternalError = "internal_error",
    /// The handler or a hook panicked.
    Panicked = "panicked",
    /// The work goes on as a task. Each run of that task is a call of its own.
    Task = "task",
}
