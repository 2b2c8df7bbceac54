//! The guards by the names that a configuration gives them.

use std::str::FromStr;

use mcp_core::{Guard, Verdict};
use serde::{Serialize, Serializer};

use super::{injection, invisible, mixed_script, sql};

const DEFAULT_LENGTH: usize = 10_000;

/// Puts the check of length first, so that the other guards never read an overlong text.
const LENGTH_PRIORITY: i32 = 100;

#[derive(Clone, Copy)]
pub(crate) enum Named {
    Invisible,
    MixedScript,
    Injection,
    Sql,
    Length(usize),
}

impl Guard for Named {
    fn check(&self, text: &str) -> Verdict {
        let reason = match *self {
            Self::Invisible => match invisible::find(text).map(u32::from) {
                Some(hidden) => format!("the text holds the invisible or control character U+{hidden:04X}"),
                None => return Verdict::Allow,
            },
            Self::MixedScript if mixed_script::is_in(text) => {
                "a word mixes look-alike letters of different scripts".into()
            }
            Self::Injection if injection::is_in(text) => "the text looks like a prompt injection".into(),
            Self::Sql if sql::is_in(text) => "the text looks like destructive SQL".into(),
            Self::Length(max) if text.chars().nth(max).is_some() => format!("the text is longer than {max} characters"),
            Self::MixedScript | Self::Injection | Self::Sql | Self::Length(_) => return Verdict::Allow,
        };
        Verdict::Block(reason)
    }

    fn priority(&self) -> i32 {
        if matches!(self, Self::Length(_)) {
            LENGTH_PRIORITY
        } else {
            0
        }
    }
}

impl FromStr for Named {
    type Err = UnknownGuardError;

    fn from_str(name: &str) -> Result<Self, UnknownGuardError> {
        match name.to_ascii_lowercase().replace('-', "_").as_str() {
            "invisible" => Ok(Self::Invisible),
            "mixed_script" => Ok(Self::MixedScript),
            "injection" => Ok(Self::Injection),
            "sql" => Ok(Self::Sql),
            "length" => Ok(Self::Length(DEFAULT_LENGTH)),
            other => given_length(other)
                .map(Self::Length)
                .ok_or_else(|| UnknownGuardError::new(name)),
        }
    }
}

/// The number in `length=N` or `length:N`, if it is above zero.
fn given_length(text: &str) -> Option<usize> {
    let (name, max) = text.split_once(['=', ':'])?;
    let max = max.trim().parse().ok()?;
    (name.trim() == "length" && max > 0).then_some(max)
}

#[derive(Debug, thiserror::Error)]
#[error("is the unknown guard `{0}`; the guards are invisible, mixed_script, injection, sql, length and length=N")]
pub(crate) struct UnknownGuardError(String);

impl UnknownGuardError {
    fn new(name: &str) -> Self {
        // What follows `=` could be another variable's secret, on a line that lost its break.
        let shown = name.split_inclusive('=').next().unwrap_or(name);
        Self(shown.escape_debug().to_string())
    }
}

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Invisible => serializer.serialize_str("invisible"),
            Self::MixedScript => serializer.serialize_str("mixed_script"),
            Self::Injection => serializer.serialize_str("injection"),
            Self::Sql => serializer.serialize_str("sql"),
            Self::Length(max) => serializer.collect_str(&format_args!("length={max}")),
        }
    }
}
