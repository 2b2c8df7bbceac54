//! Finds the types that serde may need exponential time to read.
//!
//! It reads an untagged enum by trying each variant in turn. If two variants hold the enum again at the same path,
//! each level of a value can double the work, and nothing outside serde can stop it.

use super::node::Node;
use super::walk::Keywords;

/// Whether two variants of `union`, which is in the definition `owner`, can hold that again at the same path.
pub(super) fn backtracks<'a>(union: Node<'a>, owner: Node<'a>) -> bool {
    let variants: Vec<_> = union.nodes("anyOf").filter(|variant| variant.reaches(owner)).collect();
    variants.iter().enumerate().any(|(at, first)| {
        variants[at + 1..].iter().any(|second| {
            first.types().overlaps(second.types()) && !have_tags(*first, *second) && meet(*first, *second, owner)
        })
    })
}

/// Whether both are tagged variants of an enum that has untagged ones too. serde reads only the one that is named.
fn have_tags(first: Node<'_>, second: Node<'_>) -> bool {
    first.schema.properties().any(|(name, field)| {
        let tags = field.get("const").zip(second.schema["properties"][name].get("const"));
        tags.is_some_and(|(ours, theirs)| ours != theirs)
    })
}

/// Whether two variants can both find `union` in one part of a value.
fn meet(first: Node<'_>, second: Node<'_>, union: Node<'_>) -> bool {
    let first = fields_with(first, union);
    let second = fields_with(second, union);
    // A list or a map has no fields to tell it apart by.
    first.is_empty() || second.is_empty() || first.iter().any(|name| second.contains(name))
}

/// The names of the fields of `variant` that can hold `union`. Empty if a field of any name can.
fn fields_with<'a>(variant: Node<'a>, union: Node<'a>) -> Vec<&'a String> {
    let mut maps = variant
        .conjuncts()
        .into_iter()
        .filter_map(|node| node.get("additionalProperties"));
    if maps.any(|values| variant.at(values).reaches(union)) {
        return Vec::new();
    }
    variant
        .all_properties()
        .filter(|(_, field)| variant.at(field).reaches(union))
        .map(|(name, _)| name)
        .collect()
}
