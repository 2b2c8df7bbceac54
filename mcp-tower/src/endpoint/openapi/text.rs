//! Reads a document's text. JSON is YAML too, so one parser takes both.

use std::fmt;

use encoding_rs::UTF_8;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Number, Value};
use serde_saphyr::NonFiniteFloatPolicy;

use super::error::DocumentError;

/// The YAML parser recurses, and in a debug build twice this overflows a thread's stack.
const MAX_DEPTH: usize = 64;

/// What aliases may add to a document, in all: keys, values and brackets, and bytes of text.
const MAX_ALIASED_EVENTS: usize = 500_000;
const MAX_ALIASED_BYTES: usize = 16 << 20;

/// With serde_json's feature `arbitrary_precision`, which any crate can turn on, a float is a map with this one key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

pub(super) fn parse(bytes: &[u8]) -> Result<Value, DocumentError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        return Err(DocumentError::Encoding(encoding.name()));
    }
    match serde_json::from_str(&text) {
        // This gives the same tree many times faster.
        Ok(Tree(document)) => return Ok(document),
        // YAML would take a comment in JSON for a part of the key or the value beside it.
        // Valid JSON goes on, since serde_json cannot hold a number such as `1e999`.
        Err(_) if starts_like_json(&text) => {
            serde_json::from_str::<IgnoredAny>(&text).map_err(DocumentError::Json)?;
        }
        Err(_) => {}
    }
    // What is written out costs memory in proportion to the text, so only what aliases add needs a limit.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_anchors: usize::MAX,
            max_aliases: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
            max_total_scalar_bytes: text.len() + MAX_ALIASED_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_EVENTS },
        // OpenAPI asks for YAML 1.2, in which `no`, `1_000` and `007` are not what they were in 1.1.
        strict_booleans: true,
        allow_numeric_underscores: false,
        leading_zero_numbers_as_strings: true,
        null_as_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options(&text, options) {
        Ok(Tree(document)) => Ok(document),
        Err(error) => Err(DocumentError::Yaml(error.into())),
    }
}

/// Whether `text` opens an object with a quoted key, or with what could only be a comment.
fn starts_like_json(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('{');
    inside.is_some_and(|inside| inside.trim_start().starts_with(['"', '/']))
}

/// A `Value` that rounds an integer beyond 64 bits, where `Value` itself would refuse it.
struct Tree(Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor).map(Self)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    /// An infinite bound becomes null, which is no bound.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Number::from_f64(value).map_or(Value::Null, Value::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Tree(item)) = access.next_element()? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((name, Tree(value))) = access.next_entry::<String, _>()? {
            if name == NUMBER_KEY
                && let Some(Ok(number)) = value.as_str().map(str::parse)
            {
                return self.visit_f64(number);
            }
            match fields.entry(name) {
                Entry::Vacant(entry) => entry.insert(value),
                Entry::Occupied(entry) => return Err(A::Error::custom(format!("duplicate key `{}`", entry.key()))),
            };
        }
        Ok(fields.into())
    }
}
