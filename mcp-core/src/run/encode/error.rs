//! How each error reaches the client.

use http::StatusCode;
use serde_json::json;

use crate::handler::error::{CallError, Error};
use crate::handler::output::{Content, ToolResult};
use crate::protocol::{AdmissionError, Message, Op, Recipient, Revision, RpcError};
use crate::support::unwind::Panic;
use crate::support::util::cut;

/// For authenticators that have no challenge of their own. A 401 must have one (RFC 9110, section 15.5.2).
const DEFAULT_CHALLENGE: &str = r#"Bearer realm="mcp""#;

type Challenges = dyn Fn(&[String]) -> Vec<String> + Send + Sync;

/// How a transport tells a client to sign in, or to get more scopes.
pub(crate) struct Challenger {
    /// Gives the HTTP challenges for these required scopes.
    pub(crate) challenges: Box<Challenges>,
    pub(crate) uses_results: bool,
}

impl Challenger {
    fn challenges(&self, scopes: &[String]) -> Vec<String> {
        Panic::catch_and_log("an authenticator", || (self.challenges)(scopes)).unwrap_or_default()
    }

    /// All the challenges in one header, since a function URL keeps only the first of several.
    fn header(&self, error: &CallError) -> Option<String> {
        let (scopes, default) = match error {
            CallError::Refused(AdmissionError::Unauthenticated) => (&[][..], Some(DEFAULT_CHALLENGE)),
            CallError::MissingScopes(scopes) => (&scopes[..], None),
            _ => return None,
        };
        Some(self.challenges(scopes).join(", "))
            .filter(|header| !header.is_empty())
            .or(default.map(str::to_owned))
    }

    /// The challenges that belong in a tool's result. ChatGPT acts only on bearer ones with an `error_description`.
    fn in_result(&self, op: Op, error: &CallError) -> Option<Vec<String>> {
        let (true, Op::CallTool, CallError::MissingScopes(scopes)) = (self.uses_results, op, error) else {
            return None;
        };
        let mut challenges = self.challenges(scopes);
        challenges.retain(|challenge| challenge.starts_with("Bearer "));
        for challenge in challenges
            .iter_mut()
            .filter(|challenge| !challenge.contains("error_description="))
        {
            challenge.push_str(r#", error_description="This tool needs more access than was granted""#);
        }
        (!challenges.is_empty()).then_some(challenges)
    }
}

/// What the client asked for, in its own words.
#[derive(Clone, Copy)]
pub(crate) struct Requested<'a> {
    pub(crate) op: Op,
    /// The item's name or URI, or else the method.
    pub(crate) name: &'a str,
}

/// An error as the client is told of it.
pub(crate) struct ErrorReply {
    pub(crate) message: Message,
    /// The code of the JSON-RPC error, unless the reply is a tool's result.
    pub(crate) code: Option<i32>,
    /// What ties the client's `internal error` to its cause in the log.
    pub(crate) reference: Option<String>,
}

impl ErrorReply {
    pub(crate) fn of(
        to: Recipient<'_>,
        request: Requested<'_>,
        error: &Error,
        challenger: Option<&Challenger>,
    ) -> Self {
        let (text, reference) = Self::words(error);
        let failed = |text| ToolResult::new().content(Content::text(text)).error();
        let (message, code) = if request.op == Op::CallTool && error.effects().is_some() {
            // Clients answer a challenge or a 503 by sending the call again, and need not show the model either.
            (super::tool_result(to, &failed(text)), None)
        } else if let Some(challenges) =
            challenger.and_then(|challenger| challenger.in_result(request.op, error.inner()))
        {
            let result = failed(text).meta("mcp/www_authenticate", challenges);
            (super::tool_result(to, &result), None)
        } else if error.effects().is_some() {
            let error = RpcError::internal(text);
            (Message::error(to.id, &error), Some(error.code))
        } else if let Some(reply) = protocol_error(request, to.revision, error.inner(), &text) {
            let reply = reply.with_challenge(challenger.and_then(|challenger| challenger.header(error.inner())));
            (Message::error(to.id, &reply), Some(reply.code))
        } else {
            (super::tool_result(to, &failed(text)), None)
        };
        Self {
            message,
            code,
            reference,
        }
    }

    /// What the client may be told, and the reference in it if the cause is hidden.
    pub(crate) fn words(error: &Error) -> (String, Option<String>) {
        let is_hidden = matches!(error.inner(), CallError::Internal | CallError::Panic(_));
        // A reference that is not random still leads to the log.
        let reference = is_hidden.then(|| format!("{:016x}", getrandom::u64().unwrap_or(0)));
        (error.public_message(reference.as_deref()), reference)
    }
}

/// The error that fails a task. `None` where the task completes, with the error in its result.
pub(crate) fn task_error(tool: &str, revision: Revision, error: &Error, text: &str) -> Option<RpcError> {
    match error.inner() {
        CallError::Internal | CallError::Panic(_) => Some(RpcError::internal(text.to_owned())),
        _ if error.effects().is_some() => None,
        CallError::Unknown => Some(RpcError::invalid_params(format!(
            "the task's tool `{tool}` no longer exists, or is hidden from its caller as `restore_caller` gives it"
        ))),
        _ => protocol_error(
            Requested {
                op: Op::CallTool,
                name: tool,
            },
            revision,
            error.inner(),
            text,
        ),
    }
}

/// `None` where the error belongs in a tool's result, for the model to read.
fn protocol_error(
    Requested { op, name }: Requested<'_>,
    revision: Revision,
    error: &CallError,
    text: &str,
) -> Option<RpcError> {
    let text = || text.to_owned();
    let unknown = |noun| RpcError::invalid_params(format!("unknown {noun}: {}", cut(name, 128)));
    Some(match (error, op) {
        (CallError::Protocol(own), _) => own.clone(),
        (CallError::Rpc { code, .. }, _) => RpcError::new(StatusCode::OK, *code, text()),
        (CallError::QuotaSpent { wait, .. }, _) => {
            RpcError::http(StatusCode::TOO_MANY_REQUESTS, text()).retry_after(*wait)
        }
        (CallError::Refused(AdmissionError::Unauthenticated), _) => RpcError::http(StatusCode::UNAUTHORIZED, text()),
        (CallError::Refused(AdmissionError::UnknownSession), _) => RpcError::http(StatusCode::NOT_FOUND, text()),
        (
            CallError::Refused(AdmissionError::RateLimited)
            | CallError::CallerBusy
            | CallError::TooManyTasks { .. }
            | CallError::NoStorage,
            _,
        ) => RpcError::http(StatusCode::TOO_MANY_REQUESTS, text()),
        (CallError::Refused(AdmissionError::Unavailable) | CallError::NoMemory { .. }, _) => {
            RpcError::http(StatusCode::SERVICE_UNAVAILABLE, text())
        }
        (CallError::MissingScopes(scopes), _) => RpcError::missing_scopes(scopes, &text()),
        (CallError::CannotAsk(capability, _), _) if revision.is_modern() => {
            RpcError::bad_request(-32021, text()).with_data(json!({ "requiredCapabilities": capability.required() }))
        }
        (CallError::InvalidAnswer(_), _) if revision.is_modern() => RpcError::invalid_params(text()),

        (CallError::Unknown, Op::CallTool) => unknown("tool"),
        (_, Op::CallTool) => return None,

        (
            CallError::Unknown | CallError::NotFound | CallError::Denied(_) | CallError::InvalidArguments(_),
            Op::ReadResource | Op::Subscribe,
        ) => RpcError::resource_not_found(name, revision),
        // For a modern client -32602 would say that the resource does not exist.
        (_, Op::ReadResource) => RpcError::internal(text()),

        (CallError::Unknown, Op::GetPrompt) => unknown("prompt"),
        (CallError::Unknown, Op::Other) => RpcError::unknown_method(name, revision),
        (CallError::Unknown, Op::Complete) => RpcError::invalid_params("unknown prompt or resource template"),
        (
            CallError::Internal
            | CallError::Panic(_)
            | CallError::TimedOut { .. }
            | CallError::TooLarge { .. }
            | CallError::CannotAsk(..),
            _,
        ) => RpcError::internal(text()),
        _ => RpcError::invalid_params(text()),
    })
}
