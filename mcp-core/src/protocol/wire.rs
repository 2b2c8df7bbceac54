//! The fields of an incoming message. Each is left as JSON text, so that a wrong type is ours to word.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::support::json::{self, JsonError, Keys, Numbers};

/// The text of one well-formed JSON value.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a>(pub(super) &'a str);

impl<'a> Raw<'a> {
    /// `None` if the value is not a string.
    pub(super) fn into_string(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.as_bytes().contains(&b'\\') {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    pub(super) fn unless_null(self) -> Option<Self> {
        (self.0 != "null").then_some(self)
    }

    /// Whether the value is a string or an integer, as ids and progress tokens must be.
    pub(super) fn is_id(self) -> bool {
        self.0.starts_with('"')
            || self.0.bytes().all(|byte| byte.is_ascii_digit())
            || self.0.parse::<f64>().is_ok_and(|number| number.fract() == 0.0)
    }

    /// Whether the text has more than this many bytes, apart from a string's quotes.
    pub(super) fn is_longer_than(self, limit: usize) -> bool {
        let quotes = if self.0.starts_with('"') { 2 } else { 0 };
        self.0.len() > limit + quotes
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

/// A whole message, with its params read as `P`.
#[derive(Default, Deserialize)]
pub(super) struct Wire<'a, P> {
    #[serde(borrow)]
    pub(super) jsonrpc: Option<Raw<'a>>,
    #[serde(default, deserialize_with = "even_null")]
    pub(super) id: Option<Raw<'a>>,
    #[serde(default, deserialize_with = "even_null")]
    pub(super) method: Option<Raw<'a>>,
    pub(super) params: Option<P>,
    #[serde(default, deserialize_with = "even_null")]
    pub(super) result: Option<Raw<'a>>,
    pub(super) error: Option<Raw<'a>>,
}

/// A message with every field that the common methods need.
pub(super) type WholeWire<'a> = Wire<'a, FromObject<Params<'a>>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params<'a> {
    #[serde(borrow)]
    pub(super) name: Option<Raw<'a>>,
    pub(super) uri: Option<Raw<'a>>,
    pub(super) arguments: Option<Raw<'a>>,
    /// The numbers in the arguments, if those have been vetted.
    #[serde(skip)]
    pub(super) vetted_numbers: Option<Numbers>,
    pub(super) cursor: Option<Raw<'a>>,
    pub(super) input_responses: Option<Raw<'a>>,
    pub(super) request_state: Option<Raw<'a>>,
    /// Only a skim reads this. To refuse a repeated one would break a method of the application's that has the field.
    #[serde(skip)]
    pub(super) task_id: Option<Raw<'a>>,
    #[serde(rename = "_meta")]
    pub(super) meta: Option<WireMeta<'a>>,
}

#[derive(Default)]
pub(super) struct WireMeta<'a> {
    pub(super) protocol_version: Option<Raw<'a>>,
    pub(super) client_capabilities: Option<Raw<'a>>,
    pub(super) log_level: Option<Raw<'a>>,
    pub(super) progress_token: Option<Raw<'a>>,
    pub(super) traceparent: Option<Raw<'a>>,
    /// Why the whole of `_meta` could not be shown to a hook or a handler.
    pub(super) error: Option<JsonError>,
}

impl<'a> WireMeta<'a> {
    /// Where the member with this key is kept, if the protocol defines it.
    pub(super) fn field(&mut self, key: &str) -> Option<&mut Option<Raw<'a>>> {
        match key {
            "io.modelcontextprotocol/protocolVersion" => Some(&mut self.protocol_version),
            "io.modelcontextprotocol/clientCapabilities" => Some(&mut self.client_capabilities),
            "io.modelcontextprotocol/logLevel" => Some(&mut self.log_level),
            "progressToken" => Some(&mut self.progress_token),
            "traceparent" => Some(&mut self.traceparent),
            _ => None,
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for WireMeta<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MetaVisitor)
    }
}

/// A key that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct MetaVisitor;

impl<'de> Visitor<'de> for MetaVisitor {
    type Value = WireMeta<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut meta = WireMeta::default();
        let mut keys = Keys::default();
        while let Some((Key(key), value)) = fields.next_entry::<_, Raw<'de>>()? {
            if let Some(field) = meta.field(&key) {
                *field = Some(value);
            }
            keys.add(key).map_err(A::Error::custom)?;
            if let Err(error) = json::vet_member(value.0) {
                meta.error.get_or_insert(error);
            }
        }
        Ok(meta)
    }
}

/// Reads a field that is present as `Some`, where serde would take null for `None`.
fn even_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// A `T` read from an object. A derived `Deserialize` would also read it from an array.
#[derive(Default)]
pub(super) struct FromObject<T>(pub(super) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for FromObject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(fields))
            }
        }

        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

pub(super) fn object<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    serde_json::from_str(json).map(|FromObject(value)| value)
}
