//! Asks the user whether a call may run.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::admit::{Admitted, Run};
use crate::handler::context::{CallInfo, Context};
use crate::handler::error::{CallError, Error};
use crate::handler::guard;
use crate::handler::questions::{Answer, CONFIRMATION};
use crate::items::definition::Wording;
use crate::support::json;

/// Characters that show as nothing, break a line, or reorder their neighbours.
static UNSEEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]").expect("the pattern is valid")
});

// Some clients accept a form with no fields without showing it.
#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    /// Run it.
    confirm: bool,
}

/// Fails unless the user agrees to this call. `key_prefix` tells it from others of the same request.
pub(super) async fn confirm(
    run: Run<'_>,
    admitted: &Admitted,
    wording: &Wording,
    key_prefix: &str,
) -> Result<(), Error> {
    let cx = Context::stateless(run.view(admitted));
    let key = match run
        .target
        .nesting
        .as_ref()
        .map_or(0, |nesting| nesting.earlier_failures)
    {
        0 => format!("{key_prefix}{CONFIRMATION}"),
        failures => format!("retry.{failures}/{key_prefix}{CONFIRMATION}"),
    };
    match cx.fill_in(&key, message(&cx, admitted, wording)?).await? {
        Answer::Accepted(Ok(Confirmation { confirm: true })) => Ok(()),
        _ => Err(CallError::Unconfirmed.into()),
    }
}

fn message(call: &CallInfo, admitted: &Admitted, wording: &Wording) -> Result<String, Error> {
    let guards = &call.subject.guards.output;
    let mut message = match wording {
        Wording::BeforeArguments(question) => question.clone(),
        Wording::Own(word) => word(call),
    };
    guard::review_all(guards, &mut message)?;
    if let Wording::BeforeArguments(_) = wording {
        let mut arguments = json::parse(&admitted.arguments)?;
        guard::review_tree(guards, &mut arguments)?;
        write!(message, "\n\n{}", call.name().unwrap_or_default())?;
        for (name, value) in arguments.as_object().into_iter().flatten() {
            let line = format!("{name:?}: {value}");
            let shown = UNSEEN.replace_all(&line, |unseen: &Captures<'_>| unseen[0].escape_unicode().to_string());
            write!(message, "\n{shown}")?;
        }
    }
    Ok(message)
}
