//! Finds a field that serde reads under a name that the schema does not have, such as an `alias`.
//!
//! Nothing lists those names once serde has buffered a value, as it does for `flatten` and for most enums. But a struct
//! refuses a field that is given twice, while a map takes it and an unknown field is ignored. So the value is read once
//! more, with each field that the schema does not list given twice.
//!
//! serde discards errors in a flattened `Option` and in an untagged enum, so the error is recorded as it is made.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

use super::flatten::size;
use super::node::address;
use crate::support::json;

/// How many times larger repeats may make a value. A field in a field that is repeated is repeated once more.
const MAX_GROWTH: usize = 16;
const MIN_LIMIT: usize = 1 << 20;

thread_local! {
    /// serde passes no state to an error's constructor. Reading never yields, so it has the thread to itself.
    static DUPLICATE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Deserializes a value with some of its fields given twice.
#[derive(Clone, Copy)]
pub(super) struct Repeating<'a> {
    value: &'a Value,
    /// The addresses of the values of those fields.
    repeated: Option<&'a HashSet<usize>>,
}

impl<'a> Repeating<'a> {
    /// `None` if the repeats make `value` too large.
    pub(super) fn new(value: &'a Value, repeated: &'a HashSet<usize>) -> Option<Self> {
        let limit = size(value).saturating_mul(MAX_GROWTH).max(MIN_LIMIT);
        (size_with_repeats(value, repeated, 1) <= limit).then_some(Self {
            value,
            repeated: Some(repeated),
        })
    }

    /// The field of a struct in `T` that one of the repeated fields is read into.
    pub(super) fn find_alias<T: DeserializeOwned>(self) -> Option<&'static str> {
        DUPLICATE.set(None);
        // Any other error is no sign of an alias: a map of the application's own may refuse a repeated key.
        let _ = T::deserialize(self);
        DUPLICATE.take()
    }

    fn fields(self) -> impl Iterator<Item = (Key<'a>, Self)> {
        let fields = self.value.as_object().into_iter().flatten();
        fields.flat_map(move |(name, value)| {
            let is_repeated = self.repeated.is_some_and(|repeated| repeated.contains(&address(value)));
            let copy = is_repeated.then_some((Key(name), Self { value, repeated: None }));
            copy.into_iter().chain([(Key(name), Self { value, ..self })])
        })
    }
}

fn size_with_repeats(value: &Value, repeated: &HashSet<usize>, copies: usize) -> usize {
    let of_field = |(name, field): (&String, &Value)| {
        let copies = copies + usize::from(repeated.contains(&address(field)));
        name.len() * copies + size_with_repeats(field, repeated, copies)
    };
    let of_item = |item| size_with_repeats(item, repeated, copies);
    match value {
        Value::Object(fields) => copies + fields.iter().map(of_field).sum::<usize>(),
        Value::Array(items) => copies + items.iter().map(of_item).sum::<usize>(),
        scalar => copies * size(scalar),
    }
}

impl<'de> Deserializer<'de> for Repeating<'de> {
    type Error = ProbeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProbeError> {
        match self.value {
            Value::Object(_) => MapDeserializer::new(self.fields()).deserialize_any(visitor),
            Value::Array(items) => {
                SeqDeserializer::new(items.iter().map(|value| Self { value, ..self })).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor).map_err(ProbeError::custom),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProbeError> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ProbeError> {
        // Only serde_json can make a `RawValue`.
        if name.starts_with(json::RESERVED) {
            return self
                .value
                .deserialize_newtype_struct(name, visitor)
                .map_err(ProbeError::custom);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ProbeError> {
        match self.value {
            Value::String(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            _ => visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(self.fields()))),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// The name of a field. As in serde_json, a map can also read it as a number or a boolean.
struct Key<'a>(&'a str);

macro_rules! parse_key {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProbeError> {
            serde_json::Deserializer::from_str(self.0).$method(visitor).map_err(ProbeError::custom)
        }
    )*};
}

impl<'de> Deserializer<'de> for Key<'de> {
    type Error = ProbeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProbeError> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProbeError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, ProbeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ProbeError> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    parse_key! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, ProbeError> for Repeating<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> IntoDeserializer<'de, ProbeError> for Key<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the value cannot be read with repeated fields")]
pub(super) struct ProbeError;

impl de::Error for ProbeError {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }

    fn duplicate_field(field: &'static str) -> Self {
        DUPLICATE.set(DUPLICATE.get().or(Some(field)));
        Self
    }
}
