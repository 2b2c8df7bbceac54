//! The two sources of settings, variables and serde, and the checks that span several settings.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::definition::Config;
use super::error::{ConfigError, ValueError};
use super::secrets;
use super::settings::KEYS;
use super::spelling::{self, Spelling};
use super::values::{has_comment, is_blank};

fn variable(key: &str) -> String {
    format!("MCP_{}", key.to_ascii_uppercase())
}

impl Config {
    /// Reads the process's `MCP_*` variables.
    ///
    /// One that is a near miss of ours, such as `MCP_API_KEY`, is an error. Any other is ignored, because clients set
    /// variables of their own for the servers that they start.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::from_vars(std::env::vars_os())
    }

    /// Reads these variables as [`from_env`](Self::from_env) reads the process's.
    ///
    /// ```
    /// let config = mcp_tower::Config::from_vars([("MCP_RATE_LIMIT", "60/60s")])?;
    /// assert!(config.rate_limit().is_some());
    /// # Ok::<(), mcp_tower::ConfigError>(())
    /// ```
    pub fn from_vars(
        vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self, ConfigError> {
        Self::default().with_vars(vars)
    }

    /// Replaces the settings that these variables name. With [`std::env::vars_os`], the environment overrides a file.
    /// An empty variable in place of a list that has entries is an error.
    pub fn with_vars(
        self,
        vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self, ConfigError> {
        let mut entries = Vec::new();
        let mut mistakes = Vec::new();
        let before = serde_json::to_value(&self).unwrap_or_default();
        for (name, value) in vars {
            let name = name.as_ref().to_string_lossy();
            // A file of variables can pass its byte order mark on to its first name.
            let name = name.trim_start_matches('\u{feff}').trim();
            // Windows ignores the case of a variable's name.
            let lowercase = name.to_ascii_lowercase();
            // A misspelt prefix is let through here, so that it is reported as a near miss.
            let Some(rest) = lowercase.strip_prefix("mcp").or(lowercase.strip_prefix("mpc")) else {
                continue;
            };
            let key = lowercase.strip_prefix("mcp_").filter(|key| KEYS.contains(key));
            match (key, value.as_ref().to_str()) {
                // A deployment's template leaves a variable empty when it has no value for it.
                (Some(key), Some(value)) if is_blank(value) && has_entries(&before[key]) => {
                    mistakes.push(format!(
                        "`{name}` is empty, which would clear the list in `{key}`; unset one of them"
                    ));
                }
                (Some(_), Some(value)) if has_comment(value) => mistakes.push(format!(
                    "`{name}` has a `#` comment in its value; move that to a line of its own, or put the value in quotes"
                )),
                (Some(key), Some(value)) => entries.push((key.to_owned(), value.into())),
                (Some(_), None) => mistakes.push(format!("`{name}` is not UTF-8")),
                (None, _) if spelling::suggestion(rest).is_some() => mistakes.push(unknown(name, rest, variable)),
                (None, _) => tracing::info!(variable = name, "ignored, as it is not one of this server's settings"),
            }
        }
        self.load(entries, variable, mistakes)
    }

    fn load(
        mut self,
        entries: Vec<(String, Value)>,
        spell: Spelling,
        mut mistakes: Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut seen = HashSet::new();
        for (key, value) in &entries {
            let error = match self.settings.set(key, value) {
                None => {
                    mistakes.push(unknown(key, key, spell));
                    continue;
                }
                Some(_) if !seen.insert(key) => ValueError::Repeated,
                Some(_) if key.starts_with("oauth_") && cfg!(not(feature = "oauth")) => {
                    ValueError::NeedsFeature("oauth")
                }
                Some(_) if key.starts_with("sign_in_") && cfg!(not(feature = "sign-in")) => {
                    ValueError::NeedsFeature("sign-in")
                }
                Some(Err(error)) => error,
                Some(Ok(())) => continue,
            };
            mistakes.push(format!("`{}` {error}", spell(key)));
        }
        if !mistakes.is_empty() {
            return Err(ConfigError(mistakes));
        }
        self.combine(spell)?;
        Ok(self)
    }

    /// Checks the settings that depend on one another, and builds what takes several of them.
    fn combine(&mut self, spell: Spelling) -> Result<(), ConfigError> {
        let settings = &self.settings;
        if settings.sessions.is_none() && (settings.max_sessions.is_some() || settings.session_idle_timeout.is_some()) {
            let [max, idle, sessions] = ["max_sessions", "session_idle_timeout", "sessions"].map(spell);
            return Err(ConfigError::new(format!(
                "`{max}` and `{idle}` do nothing unless `{sessions}` is `true`"
            )));
        }
        let keys = settings.api_keys.as_deref().unwrap_or_default();
        if secrets::has_key_of_two_callers(keys) {
            return Err(ConfigError::new(format!(
                "`{}` gives one key to two different callers",
                spell("api_keys")
            )));
        }
        if let Some(prefix) = &settings.api_key_prefix
            && !keys.iter().all(|key| key.starts_with(prefix))
        {
            let [keys, prefix] = ["api_keys", "api_key_prefix"].map(spell);
            return Err(ConfigError::new(format!(
                "`{keys}` has a key that does not begin with `{prefix}`"
            )));
        }
        #[cfg(feature = "oauth")]
        {
            self.oauth = super::oauth::authenticators(settings, spell)?;
        }
        #[cfg(feature = "sign-in")]
        {
            self.sign_in = super::sign_in::authenticator(settings, spell)?;
        }
        Ok(())
    }
}

fn has_entries(setting: &Value) -> bool {
    setting.as_array().is_some_and(|list| !list.is_empty())
}

/// Says that `name` is no setting, and suggests one. `key` is `name` without any prefix.
fn unknown(name: &str, key: &str, spell: Spelling) -> String {
    let advice = match spelling::suggestion(key) {
        Some(key) => format!("did you mean `{}`?", spell(key)),
        None => format!("the settings are {}", KEYS.join(", ")),
    };
    format!("`{}` is not a setting; {advice}", name.escape_debug())
}

/// Takes a map in any self-describing format. Values are read whole and judged afterwards, because serde's own
/// errors repeat the value that they refuse.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = deserializer.deserialize_any(Entries)?;
        Self::default()
            .load(entries, str::to_owned, Vec::new())
            .map_err(de::Error::custom)
    }
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Refuses text without quoting it, since YAML reads a whole file of `NAME=secret` lines as one string.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(E::invalid_type(de::Unexpected::Other("text"), &self))
    }
}
