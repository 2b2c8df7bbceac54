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

impl FrontMatter {
    /// The error completes the sentence "the file …".
    pub(super) fn read(text: &str, folder: &str) -> Result<Self, String> {
        let fields = parse(yaml(text)?)?;
        let text_of = |field| fields.get(field).and_then(Value::as_str);
        match text_of("name") {
            None => return Err(format!("has no `name`; add `name: {folder}`")),
            Some(name) if !is_name(name) => {
                return Err(format!(
                    "has a bad `name`; use up to {MAX_NAME} lowercase letters and digits, with single hyphens between"
                ));
            }
            Some(name) if name != folder => {
                return Err(format!("has the name `{name}`, which is not its folder's; rename one"));
            }
            Some(_) => {}
        }
        let fits = |text: &&str, max| !text.trim().is_empty() && text.chars().count() <= max;
        let Some(description) = text_of("description").filter(|text| fits(text, MAX_DESCRIPTION)) else {
            return Err(format!(
                "needs a `description` of 1 to {MAX_DESCRIPTION} characters; say what the skill does and when to use it"
            ));
        };
        if fields.contains_key("compatibility")
            && !text_of("compatibility").is_some_and(|text| fits(&text, MAX_COMPATIBILITY))
        {
            return Err(format!(
                "has a `compatibility` that is not text of 1 to {MAX_COMPATIBILITY} characters"
            ));
        }
        if fields.get("metadata").is_some_and(|metadata| !metadata.is_object()) {
            return Err("has `metadata` that is not a map of keys to values".to_owned());
        }
        Ok(Self {
            description: description.to_owned(),
            fields,
        })
    }
}

/// The text up to the second line of three hyphens. It keeps the first, so that errors have the file's line numbers.
fn yaml(text: &str) -> Result<&str, String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| is_fence(line)) else {
        return Err(
            "does not begin with front matter; put `name` and `description` between two `---` lines".to_owned(),
        );
    };
    let length = first.len() + lines.take_while(|line| !is_fence(line)).map(str::len).sum::<usize>();
    if length == text.len() {
        Err("has front matter that does not end; add a `---` line after it".to_owned())
    } else if length > MAX_BYTES {
        Err("has over 64 KiB of front matter, which is the limit".to_owned())
    } else {
        Ok(&text[..length])
    }
}

/// Hosts compare the result with what their own parser gives, so this keeps to YAML 1.2's core schema.
fn parse(yaml: &str) -> Result<Map<String, Value>, String> {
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
        Ok(_) => Err("has front matter without fields; give `name` and `description`".to_owned()),
        Err(error) => Err(format!(
            "has front matter that is not YAML: {}; quote any value that has `: ` in it",
            error.to_string().replace(['\r', '\n'], " ")
        )),
    }
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= MAX_NAME
        && name
            .split('-')
            .all(|word| !word.is_empty() && word.bytes().all(is_allowed))
}
