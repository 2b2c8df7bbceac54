//! Keeps the meaning of `additionalProperties` when two schemas of one object are merged.
//!
//! The keyword binds every field that its own schema does not list, whoever else lists it.

use serde_json::Value;

use super::Object;
use super::walk::{Keywords, is_untyped, list};

/// What a schema demands of the fields that it does not list, if anything.
fn demand(schema: &Object) -> Option<&Value> {
    let demand = schema.get("additionalProperties")?;
    let allows_any = demand == true || demand.as_object().is_some_and(is_untyped);
    (!allows_any).then_some(demand)
}

/// Whether no single list of fields can say what the two say together.
pub(super) fn cannot_merge(left: &Object, right: &Object) -> bool {
    let has_patterns = left.contains_key("patternProperties") || right.contains_key("patternProperties");
    match (demand(left), demand(right)) {
        (None, None) => false,
        _ if has_patterns => true,
        (Some(ours), Some(theirs)) => ours != theirs || (ours != false && !list_the_same(left, right)),
        (Some(only), None) | (None, Some(only)) => only != false,
    }
}

fn list_the_same(left: &Object, right: &Object) -> bool {
    let is_within =
        |schema: &Object, other: &Object| schema.properties().all(|(name, _)| other.property(name).is_some());
    is_within(left, right) && is_within(right, left)
}

/// `outer`, with `inner` as a member of its `allOf`.
pub(super) fn side_by_side(mut outer: Object, inner: Object) -> Object {
    if let Some(types) = inner.get("type") {
        outer.entry("type").or_insert_with(|| types.clone());
    }
    let mut members = list(&outer, "allOf").to_vec();
    members.push(inner.into());
    outer.insert("allOf".into(), members.into());
    outer
}

/// Takes from each schema the fields that the other forbids.
pub(super) fn restrict_each_other(left: &mut Object, right: &mut Object) {
    // Restricting a schema closes it, so both are read first.
    let is_left_closed = left.is_closed();
    if right.is_closed() {
        restrict(left, right);
    }
    if is_left_closed {
        restrict(right, left);
    }
}

fn restrict(schema: &mut Object, by: &Object) {
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.retain(|name, _| by.property(name).is_some());
    }
    schema.insert("additionalProperties".into(), false.into());
}
