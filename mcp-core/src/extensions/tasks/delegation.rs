//! The names of a task's delegations, which are numbered from 1.

/// The step that marks a task as open to another system's report.
pub(super) const DELEGATING: &str = "mcp.delegating";

/// The step that gives another system the work.
pub(super) const DELEGATED: &str = "mcp.delegated";

/// The name of something that belongs to the delegation with this number. The first has no suffix.
pub(super) fn numbered(name: &str, number: u32) -> String {
    match number {
        1 => name.to_owned(),
        _ => format!("{name}.{number}"),
    }
}

/// The number of the delegation that the step with this key opens, if it opens one.
pub(super) fn opened_by(key: &str) -> Option<u32> {
    match key.strip_prefix(DELEGATING)? {
        "" => Some(1),
        suffix => suffix.strip_prefix('.')?.parse().ok(),
    }
}

/// The task and the number of the delegation that another system was given this id for.
pub(super) fn named_by(id: &str) -> (&str, u32) {
    let later = id
        .split_once('.')
        .and_then(|(id, number)| Some((id, number.parse().ok()?)));
    later.unwrap_or((id, 1))
}
