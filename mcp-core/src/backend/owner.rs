//! Whose a job is, as its head has it.

use serde_json::json;

use super::job::Job;
use crate::handler::caller::Caller;
use crate::handler::questions::digest;
use crate::support::limits::Owner;

/// 132 bits of a digest in base64.
const DIGEST_CHARS: usize = 22;

/// How much of a server's name its queue's name shows.
const NAME_CHARS: usize = 32;

pub(crate) fn short_digest(value: serde_json::Value) -> String {
    let mut digest = digest(value);
    digest.truncate(DIGEST_CHARS);
    digest
}

/// The queue for one kind of job of the server with this name.
pub(super) fn queue_of(kind: &str, server: &str) -> String {
    let readable: String = server
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(NAME_CHARS)
        .collect();
    format!("{kind}.{readable}.{}", short_digest(json!(server)))
}

pub(crate) fn tenant_digest(tenant: Option<&str>) -> String {
    tenant.map(|tenant| short_digest(json!(tenant))).unwrap_or_default()
}

pub(crate) fn caller_digest(caller: Option<&Caller>) -> String {
    caller
        .map(|caller| short_digest(json!(caller.who())))
        .unwrap_or_default()
}

/// Whose share of the workers and of the stored bytes a job takes.
pub(crate) fn owner_of(job: &Job) -> Owner {
    owner(&job.tenant, &job.caller, job.is_sole)
}

pub(crate) fn owner(tenant: &str, caller: &str, is_sole: bool) -> Owner {
    if is_sole {
        Owner::SOLE
    } else {
        Owner::new(Some(tenant).filter(|tenant| !tenant.is_empty()), Some(caller.into()))
    }
}
