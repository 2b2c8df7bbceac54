//! Which fields of an object a tool has, given `readOnly`, `writeOnly` and the parts that forbid them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::endpoint::shape::{forms, parts, properties, required};

/// What becomes of a field that is not served as it is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Left out of the schema: a credential, a file, or a `writeOnly` field of an output.
    Omitted,
    /// Passed on if it is sent, since a model often sends back what it has read, but not offered.
    Unpublished,
    /// Offered, and never required.
    Optional,
}

pub(super) type Restricted<'a> = BTreeMap<&'a str, Access>;

pub(super) fn omitted(names: BTreeSet<&str>) -> Restricted<'_> {
    names.into_iter().map(|name| (name, Access::Omitted)).collect()
}

/// The fields of `own_parts` that have `flag`, unless one of the parts takes it back.
pub(super) fn flagged<'a>(document: &'a Value, own_parts: &[&'a Value], flag: &str) -> BTreeSet<&'a str> {
    let mut flagged = BTreeSet::new();
    let mut cleared = BTreeSet::new();
    for (name, field) in own_parts.iter().flat_map(|part| properties(part)) {
        match parts(document, field).iter().find_map(|part| part[flag].as_bool()) {
            Some(true) => _ = flagged.insert(name.as_str()),
            Some(false) => _ = cleared.insert(name.as_str()),
            None => {}
        }
    }
    &flagged - &cleared
}

/// What becomes of the `readOnly` fields of an input's `schema`, which consists of `own_parts`.
///
/// The `required` beside such a field is for responses. One in another part is how a document says that a request names
/// something that exists, as in `allOf: [Thing, {required: [id]}]`.
pub(super) fn read_only<'a>(document: &'a Value, schema: &'a Value, own_parts: &[&'a Value]) -> Restricted<'a> {
    let names = flagged(document, own_parts, "readOnly");
    if names.is_empty() {
        return Restricted::new();
    }
    let forms = forms(document, schema);
    let mut required_anywhere = BTreeSet::new();
    let mut required_elsewhere = BTreeSet::new();
    for form in &forms {
        for name in required(form) {
            required_anywhere.insert(name);
            if form["properties"].get(name).is_none() {
                required_elsewhere.insert(name);
            }
        }
    }
    let mut fields = forms.into_iter().flat_map(properties);
    let has_others = fields.any(|(name, _)| !names.contains(name.as_str()));
    let access = |name| match (required_elsewhere.contains(name), has_others) {
        (true, false) => None,
        (true, true) => Some((name, Access::Optional)),
        (false, false) if required_anywhere.contains(name) => Some((name, Access::Optional)),
        (false, _) => Some((name, Access::Unpublished)),
    };
    names.iter().copied().filter_map(access).collect()
}

/// A field that one of `parts` lists and another forbids.
pub(super) fn forbidden_field<'a>(parts: &[&'a Value]) -> Option<&'a str> {
    let is_closed = |part: &&&Value| part["additionalProperties"] == false && part.get("patternProperties").is_none();
    parts.iter().filter(is_closed).find_map(|closed| {
        let mut listed = parts.iter().flat_map(|part| properties(part));
        let (name, _) = listed.find(|(name, _)| closed["properties"].get(name).is_none())?;
        Some(name.as_str())
    })
}
