//! What can be wrong with a configuration, and with one of its values.

use std::fmt;

use crate::guards::UnknownGuardError;

/// Every mistake in a configuration, each naming its setting. It repeats no secret.
#[derive(Clone)]
pub struct ConfigError(pub(super) Vec<String>);

impl ConfigError {
    pub(super) fn new(mistake: String) -> Self {
        Self(vec![mistake])
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the configuration is wrong:")?;
        self.0.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}

/// Why a setting's value is refused. A secret can be pasted into any setting, so this does not repeat the value.
#[derive(Debug, thiserror::Error)]
pub(super) enum ValueError {
    #[error("must be {0}")]
    Expected(&'static str),
    #[error("must be a whole number from 1 to {}, in digits alone", u32::MAX)]
    NotCount,
    #[error("is empty; give a value, or leave it out")]
    Empty,
    #[error("is empty; list what is allowed, or leave it out to allow all")]
    EmptyAllowList,
    #[error("looks like JSON, but is not a JSON array (see column {column}); write `a,b`")]
    NotJsonArray { column: usize },
    #[error("is given twice")]
    Repeated,
    #[error("needs mcp-tower's `{0}` feature, which this program was built without")]
    NeedsFeature(&'static str),
    #[cfg(any(feature = "postgres", feature = "redis"))]
    #[error("cannot be used: {0}")]
    Unusable(mcp_core::BoxError),
    #[error(transparent)]
    UnknownGuard(#[from] UnknownGuardError),
    #[error("is a placeholder that nothing has replaced with a secret")]
    Placeholder,
    #[error("needs keys of at least {min_bytes} bytes each; make one with `openssl rand -hex 32`")]
    ShortStateKey { min_bytes: usize },
    #[error("holds a space, a quote or a character that is not ASCII; put commas between keys")]
    BadKeyCharacter,
    #[error("has a field other than `key`, `subject`, `tenant` and `scopes`")]
    UnknownKeyField,
    #[error("has `{0}`, which is not a setting of one issuer, such as `oauth_audience`")]
    UnknownIssuerField(String),
    #[error("has no `{0}`")]
    MissingField(&'static str),
    #[error("has a `{0}` that {1}")]
    InField(String, Box<ValueError>),
    #[error("has an item (number {0}) that {1}")]
    InItem(usize, Box<ValueError>),
}
