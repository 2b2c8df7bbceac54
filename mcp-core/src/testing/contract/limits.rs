//! Compares the keywords that limit one kind of value: bounds, lengths, patterns and formats.

use std::cmp::Ordering;

use serde_json::Value;

use super::cases::Kind;
use super::numbers::{self, whole};
use crate::schema::Object;

/// How the receiver's limit compares with the sender's, if it is not as wide.
pub(super) enum LimitChange {
    Narrower,
    Unknown,
}

/// The receiver's keywords that may refuse a value which the sender's allow.
pub(super) fn compare(kind: Kind, sent: &Object, taken: &Object) -> Vec<(&'static str, LimitChange)> {
    let keywords: &[_] = match kind {
        Kind::Integer | Kind::Fraction => &[
            "minimum",
            "exclusiveMinimum",
            "maximum",
            "exclusiveMaximum",
            "multipleOf",
            "format",
        ],
        Kind::String => &["minLength", "maxLength", "pattern", "format"],
        Kind::Array => &["minItems", "maxItems", "uniqueItems"],
        Kind::Object => &["minProperties", "maxProperties"],
    };
    let judge = |keyword: &'static str| {
        let limit = taken.get(keyword)?;
        let own = sent.get(keyword);
        let is_kept = match keyword {
            _ if own == Some(limit) => true,
            "pattern" | "format" if own.is_some() => return Some((keyword, LimitChange::Unknown)),
            "pattern" | "format" => false,
            "uniqueItems" => *limit == false,
            "multipleOf" => {
                let step = own.map_or((kind == Kind::Integer).then_some(1), whole);
                step.zip(whole(limit))
                    .is_some_and(|(step, limit)| step.checked_rem(limit) == Some(0))
            }
            "minLength" | "minItems" | "minProperties" => *limit == 0 || is(own, Ordering::Greater, limit),
            "maxLength" | "maxItems" | "maxProperties" => is(own, Ordering::Less, limit),
            _ => keeps_bound(kind, sent, keyword, limit),
        };
        (!is_kept).then_some((keyword, LimitChange::Narrower))
    };
    keywords.iter().copied().filter_map(judge).collect()
}

/// Whether `own` is on this side of `limit`, or equal to it.
fn is(own: Option<&Value>, side: Ordering, limit: &Value) -> bool {
    let order = own.and_then(|own| numbers::compare(own, limit));
    order.is_some_and(|order| order == side || order.is_eq())
}

/// Whether the sender's numbers are all within one of the receiver's bounds.
fn keeps_bound(kind: Kind, sent: &Object, keyword: &str, limit: &Value) -> bool {
    let (inclusive, exclusive, inside) = match keyword {
        "minimum" | "exclusiveMinimum" => ("minimum", "exclusiveMinimum", Ordering::Greater),
        _ => ("maximum", "exclusiveMaximum", Ordering::Less),
    };
    if is(sent.get(exclusive), inside, limit) {
        return true;
    }
    let own = sent.get(inclusive).and_then(|own| numbers::compare(own, limit));
    if keyword == exclusive {
        return own == Some(inside);
    }
    // The integers above 0 are those from 1.
    let first = sent.get(exclusive).and_then(whole).map(|bound| bound + inside as i128);
    is(sent.get(inclusive), inside, limit) || (kind == Kind::Integer && first.is_some() && first == whole(limit))
}
