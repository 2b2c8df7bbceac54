//! Rounds a number as its `f32` or `f64` will, so that it is validated and guarded as the handler gets it.

use serde_json::{Number, Value};

use super::node::Node;
use super::walk;

/// The narrowest float in a type.
#[derive(Clone, Copy)]
pub(super) enum Float {
    Single,
    Double,
}

impl Float {
    pub(super) fn narrowest_in(schema: &Value) -> Option<Self> {
        let mut narrowest = None;
        walk::each(schema, &mut |schema| match Self::of_format(schema.get("format")) {
            Some(Self::Single) => narrowest = Some(Self::Single),
            other => narrowest = narrowest.or(other),
        });
        narrowest
    }

    fn of_format(format: Option<&Value>) -> Option<Self> {
        match format?.as_str()? {
            "float" => Some(Self::Single),
            "double" => Some(Self::Double),
            _ => None,
        }
    }

    /// Whether JSON text may have a number that this float rounds. Digits in strings can give a wrong yes.
    pub(super) fn may_round(self, text: &str) -> bool {
        let bytes = text.as_bytes();
        let mut numbers = bytes.split(|byte| !byte.is_ascii_digit() && *byte != b'.');
        match self {
            Self::Single => {
                numbers.any(|number| number.len() > f32::DIGITS as usize)
                    || bytes.windows(2).any(|pair| matches!(pair, [b'0'..=b'9', b'e' | b'E']))
            }
            // Every reader takes a fraction for an `f64` anyway, which leaves the integers.
            Self::Double => numbers.any(|number| number.len() > f64::DIGITS as usize && !number.contains(&b'.')),
        }
    }

    /// `number` as this float holds it, if that differs.
    fn round(self, number: &Number) -> Option<Number> {
        let double = number.as_f64()?;
        let single = double as f32;
        let held = match self {
            Self::Double => double,
            Self::Single if single.fract() == 0.0 => single.into(),
            // The shortest digits that name it, so that `0.1` stays `0.1`.
            Self::Single => single.to_string().parse().ok()?,
        };
        let is_same = match number.as_i128() {
            Some(integer) => held as i128 == integer,
            None => held == double,
        };
        // An overflow is left for validation to refuse.
        Number::from_f64(held).filter(|_| !is_same)
    }
}

/// Rounds `number`, if the first of `nodes` that can hold it is a float. Returns whether it changed.
pub(super) fn round(nodes: &[Node<'_>], number: &mut Number) -> bool {
    let is_in_range = |node: &Node<'_>| {
        let limit = |keyword| node.get(keyword).and_then(Value::as_f64);
        let most = match node.get("format").and_then(Value::as_str) {
            Some("int32") => Some(i32::MAX.into()),
            Some("uint32") => Some(u32::MAX.into()),
            _ => limit("maximum"),
        };
        limit("minimum") <= number.as_f64() && most.is_none_or(|most| number.as_f64() <= Some(most))
    };
    let mut readers = nodes.iter().filter(|node| node.get("type").is_some());
    let reader = readers.find(|node| node.types().has("number") || (!number.is_f64() && is_in_range(node)));
    let rounded = reader.and_then(|node| Float::of_format(node.get("format"))?.round(number));
    rounded.map(|rounded| *number = rounded).is_some()
}
