//! Reads the YAML at the top of a `SKILL.md`, and holds it to the Agent Skills specification.

use serde_json::{Map, Value};
use serde_saphyr::MergeKeyPolicy;

use crate::support::json;

const MAX_BYTES: usize = 64 << 10;
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
const MAX_COMPATIBILITY: usize = 500;

pub(super) struct FrontMatter {
    /// Every field that the author wrote.
    pub(super) fields: Map<String, Value>,
    pub(super) description: String,
}

/// What is wrong with a `SKILL.md`.
#[derive(Debug, thiserror::Error)]
pub(super) enum FrontMatterError {
    #[error("is not UTF-8; save it in that encoding")]
    NotUtf8,
    #[error("does not begin with front matter; put `name` and `description` between two `---` lines")]
    Missing,
    #[error("has front matter that does not end; add a `---` line after it")]
    Unclosed,
    #[error("has over 64 KiB of front matter, which is the limit")]
    TooLarge,
    #[error("has front matter that is not YAML: {0}; quote any value that has `: ` in it")]
    NotYaml(String),
    #[error("has front matter without fields; give `name` and `description`")]
    NoFields,
    #[error("has no `name`; add `name: {folder}`")]
    NoName { folder: String },
    #[error("has a bad `name`; use up to {MAX_NAME} lowercase letters and digits, with single hyphens between")]
    BadName,
    #[error("has the name `{0}`, which is not its folder's; rename one")]
    OtherName(String),
    #[error("needs a `description` of 1 to {MAX_DESCRIPTION} characters; say what the skill does and when to use it")]
    BadDescription,
    #[error("has a `compatibility` that is not text of 1 to {MAX_COMPATIBILITY} characters")]
    BadCompatibility,
    #[error("has `metadata` that is not a map of keys to values")]
    BadMetadata,
}

impl FrontMatter {
    pub(super) fn read(text: &str, folder: &str) -> Result<Self, FrontMatterError> {
        let fields = parse(yaml(text)?)?;
        let text_of = |field| fields.get(field).and_then(Value::as_str);
        match text_of("name") {
            None => {
                return Err(FrontMatterError::NoName {
                    folder: folder.to_owned(),
                });
            }
            Some(name) if !is_name(name) => {
                return Err(FrontMatterError::BadName);
            }
            Some(name) if name != folder => {
                return Err(FrontMatterError::OtherName(name.to_owned()));
            }
            Some(_) => {}
        }
        let fits = |text: &&str, max| !text.trim().is_empty() && text.chars().count() <= max;
        let Some(description) = text_of("description").filter(|text| fits(text, MAX_DESCRIPTION)) else {
            return Err(FrontMatterError::BadDescription);
        };
        if fields.contains_key("compatibility")
            && !text_of("compatibility").is_some_and(|text| fits(&text, MAX_COMPATIBILITY))
        {
            return Err(FrontMatterError::BadCompatibility);
        }
        if fields.get("metadata").is_some_and(|metadata| !metadata.is_object()) {
            return Err(FrontMatterError::BadMetadata);
        }
        Ok(Self {
            description: description.to_owned(),
            fields,
        })
    }
}

/// The text up to the second line of three hyphens. It keeps the first, so that errors have the file's line numbers.
fn yaml(text: &str) -> Result<&str, FrontMatterError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| is_fence(line)) else {
        return Err(FrontMatterError::Missing);
    };
    let length = first.len() + lines.take_while(|line| !is_fence(line)).map(str::len).sum::<usize>();
    if length == text.len() {
        Err(FrontMatterError::Unclosed)
    } else if length > MAX_BYTES {
        Err(FrontMatterError::TooLarge)
    } else {
        Ok(&text[..length])
    }
}

/// Hosts compare the result with what their own parser gives, so this keeps to YAML 1.2's core schema.
fn parse(yaml: &str) -> Result<Map<String, Value>, FrontMatterError> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
        budget: serde_saphyr::budget! { max_total_scalar_bytes: 2 * MAX_BYTES, max_depth: 32 },
    };
    match serde_saphyr::from_str_with_options(yaml, options) {
        Ok(Value::Object(mut fields)) => {
            fields.values_mut().for_each(json::round_numbers);
            Ok(fields)
        }
        Ok(_) => Err(FrontMatterError::NoFields),
        Err(error) => Err(FrontMatterError::NotYaml(error.to_string().replace(['\r', '\n'], " "))),
    }
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= MAX_NAME
        && name
            .split('-')
            .all(|word| !word.is_empty() && word.bytes().all(is_allowed))
}
