//! Reads a value into its type once more, to learn where that fails, or whether it reads a field under an `alias`.
//!
//! Each type is compiled for every deserializer that reads it, so this one serves both purposes.
//!
//! Nothing lists a field's aliases once serde has buffered a value, as it does for `flatten` and for most enums. But a
//! struct refuses a field that is given twice, while a map takes it and an unknown field is ignored. So each field that
//! the schema does not list is given twice. serde discards errors in a flattened `Option` and in an untagged enum, so
//! the error is recorded as it is made.

use std::cell::Cell;
use std::collections::HashSet;
use std::{fmt, iter, slice};

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

use super::flatten::size;
use super::node::address;
use crate::support::json::{self, Step};

/// How many times larger repeats may make a value. A field in a field that is repeated is repeated once more.
const MAX_GROWTH: usize = 16;
const MIN_LIMIT: usize = 1 << 20;

thread_local! {
    /// serde passes no state to an error's constructor. Reading never yields, so it has the thread to itself.
    static DUPLICATE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// [`Probe::read`] for one type.
pub(super) type Read = fn(Probe<'_>) -> Result<(), ProbeError>;

/// Deserializes a value, with some of its fields given twice.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    value: &'a Value,
    /// The addresses of the values of those fields.
    repeated: Option<&'a HashSet<usize>>,
}

impl<'a> Probe<'a> {
    pub(super) fn read<T: DeserializeOwned>(self) -> Result<(), ProbeError> {
        T::deserialize(self).map(drop)
    }

    /// The path at which reading `value` fails, innermost step first.
    pub(super) fn locate(value: &'a Value, read: Read) -> Vec<Step> {
        read(Self { value, repeated: None }).err().unwrap_or_default().0
    }

    /// `None` if the repeats make `value` too large.
    pub(super) fn repeating(value: &'a Value, repeated: &'a HashSet<usize>) -> Option<Self> {
        let limit = size(value).saturating_mul(MAX_GROWTH).max(MIN_LIMIT);
        (size_with_repeats(value, repeated, 1) <= limit).then_some(Self {
            value,
            repeated: Some(repeated),
        })
    }

    /// The field of a struct that one of the repeated fields is read into.
    pub(super) fn find_alias(self, read: Read) -> Option<&'static str> {
        DUPLICATE.set(None);
        // Any other error is no sign of an alias: a map of the application's own may refuse a repeated key.
        let _ = read(self);
        DUPLICATE.take()
    }

    fn fields(self) -> Fields<'a> {
        let fields = self.value.as_object().into_iter().flatten();
        let fields = fields.flat_map(move |(name, value)| {
            let is_repeated = self.repeated.is_some_and(|repeated| repeated.contains(&address(value)));
            let copy = is_repeated.then_some((&**name, Self { value, repeated: None }));
            copy.into_iter().chain([(&**name, Self { value, ..self })])
        });
        Fields {
            rest: Box::new(fields),
            current: ("", self),
        }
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

impl<'de> Deserializer<'de> for Probe<'de> {
    type Error = ProbeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ProbeError> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Some(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                let mut items = Items(self, items.iter().enumerate());
                let value = visitor.visit_seq(&mut items)?;
                // A tuple leaves any items that it has no room for.
                items.1.next().map_or(Ok(value), |_| Err(ProbeError::default()))
            }
            Value::Object(_) => visitor.visit_map(self.fields()),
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
            _ => visitor.visit_enum(MapAccessDeserializer::new(self.fields())),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

struct Fields<'a> {
    rest: Box<dyn Iterator<Item = (&'a str, Probe<'a>)> + 'a>,
    current: (&'a str, Probe<'a>),
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = ProbeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ProbeError> {
        let Some((name, value)) = self.rest.next() else {
            return Ok(None);
        };
        self.current = (name, value);
        seed.deserialize(Key(name))
            .map(Some)
            .map_err(|error| error.in_field(name))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ProbeError> {
        let (name, value) = self.current;
        seed.deserialize(value).map_err(|error| error.in_field(name))
    }
}

/// A list, and the items that are yet to be read.
struct Items<'a>(Probe<'a>, iter::Enumerate<slice::Iter<'a, Value>>);

impl<'de> SeqAccess<'de> for Items<'de> {
    type Error = ProbeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ProbeError> {
        let Some((index, value)) = self.1.next() else {
            return Ok(None);
        };
        let item = seed.deserialize(Probe { value, ..self.0 });
        item.map(Some).map_err(|error| error.within(Step::Item(index)))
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

/// Where reading failed, innermost step first.
#[derive(Debug, Default, thiserror::Error)]
#[error("the value cannot be read")]
pub(super) struct ProbeError(Vec<Step>);

impl ProbeError {
    fn within(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    fn in_field(self, name: &str) -> Self {
        self.within(Step::Field(name.to_owned()))
    }
}

impl de::Error for ProbeError {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::default()
    }

    fn duplicate_field(field: &'static str) -> Self {
        DUPLICATE.set(DUPLICATE.get().or(Some(field)));
        Self::default()
    }
}
