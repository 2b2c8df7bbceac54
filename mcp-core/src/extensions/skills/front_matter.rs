//! Reads the YAML at the top of a `SKILL.md`.

use std::ops::Range;

use serde_json::{Map, Value};
use serde_saphyr::MergeKeyPolicy;

use crate::support::json;

const MAX_BYTES: usize = 64 << 10;
const MAX_DESCRIPTION: usize = 1024;
const MAX_COMPATIBILITY: usize = 500;

pub(super) struct FrontMatter {
    /// Every field that the author wrote.
    pub(super) fields: Map<String, Value>,
    pub(super) description: String,
}

/// Why a `SKILL.md` makes no skill.
#[derive(Debug, thiserror::Error)]
pub(super) enum FrontMatterError {
    #[error("is not UTF-8; save it in that encoding")]
    NotUtf8,
    #[error("does not begin with front matter; put `name` and `description` between two `---` lines at its very top")]
    Missing,
    #[error("has front matter that does not end; add a `---` line after it")]
    Unclosed,
    #[error("has over 64 KiB of front matter, which is the limit")]
    TooLarge,
    #[error("has front matter that cannot be read as YAML: {}", .0.to_string().replace(['\r', '\n'], " "))]
    NotYaml(Box<serde_saphyr::Error>),
    #[error("has front matter without fields; give `name` and `description`")]
    NoFields,
    #[error("needs a `name` of up to 64 lowercase letters and digits, with single hyphens between")]
    BadName,
    #[error("has no `description`; say what the skill does and when to use it")]
    NoDescription,
    #[error("has a `description` that YAML does not read as text; put it in quotes")]
    DescriptionNotText,
}

/// A breach of the Agent Skills specification that most hosts overlook, and that only the author can mend.
#[derive(Debug, thiserror::Error)]
pub(super) enum Violation {
    #[error("a `name` that is not ASCII")]
    Name,
    #[error("a `description` of {0} characters, where {MAX_DESCRIPTION} are allowed")]
    Description(usize),
    #[error("a `compatibility` that is not text of 1 to {MAX_COMPATIBILITY} characters")]
    Compatibility,
    #[error("`metadata` that is not a map of keys to values")]
    Metadata,
}

impl FrontMatter {
    pub(super) fn read(text: &str) -> Result<Self, FrontMatterError> {
        let Value::Object(mut fields) = parse(&text[locate(text)?]).map_err(FrontMatterError::NotYaml)? else {
            return Err(FrontMatterError::NoFields);
        };
        fields.values_mut().for_each(json::round_numbers);
        let description = match fields.get("description") {
            Some(Value::String(text)) if !text.trim().is_empty() => text.clone(),
            None | Some(Value::Null | Value::String(_)) => return Err(FrontMatterError::NoDescription),
            Some(_) => return Err(FrontMatterError::DescriptionNotText),
        };
        Ok(Self { fields, description })
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.fields.get("name")?.as_str()
    }

    pub(super) fn violations(&self) -> impl Iterator<Item = Violation> + use<> {
        let length = self.description.chars().count();
        let fits = |text: &str| (1..=MAX_COMPATIBILITY).contains(&text.chars().count());
        let compatibility = self.fields.get("compatibility");
        let metadata = self.fields.get("metadata");
        let violations = [
            self.name()
                .and_then(|name| (!name.is_ascii()).then_some(Violation::Name)),
            (length > MAX_DESCRIPTION).then_some(Violation::Description(length)),
            compatibility.and_then(|value| (!value.as_str().is_some_and(fits)).then_some(Violation::Compatibility)),
            metadata.and_then(|value| (!value.is_object()).then_some(Violation::Metadata)),
        ];
        violations.into_iter().flatten()
    }
}

/// Where the YAML is. It includes the first line of three hyphens, so that errors have the file's line numbers.
pub(super) fn locate(text: &str) -> Result<Range<usize>, FrontMatterError> {
    let unmarked = text.strip_prefix('\u{feff}').unwrap_or(text);
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = unmarked.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| is_fence(line)) else {
        return Err(FrontMatterError::Missing);
    };
    let length = first.len() + lines.take_while(|line| !is_fence(line)).map(str::len).sum::<usize>();
    let start = text.len() - unmarked.len();
    if length == unmarked.len() {
        Err(FrontMatterError::Unclosed)
    } else if length > MAX_BYTES {
        Err(FrontMatterError::TooLarge)
    } else {
        Ok(start..start + length)
    }
}

/// Hosts compare the result with what their own parser gives, so this keeps to YAML 1.2's core schema.
pub(super) fn parse(yaml: &str) -> Result<Value, Box<serde_saphyr::Error>> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
        budget: serde_saphyr::budget! { max_total_scalar_bytes: 2 * MAX_BYTES, max_depth: 32 },
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(Box::new)
}
