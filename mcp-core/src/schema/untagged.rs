//! Makes sure that the variant of an untagged enum which is validated is the one that serde builds.
//!
//! A value is valid if it fits any variant. But serde builds the first variant that can read it, and while reading it
//! ignores unknown fields and the limits that only the schema has.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Object;
use super::backtracking::backtracks;
use super::error::{Misreading, SchemaError};
use super::flatten::flatten;
use super::node::{Document, Node, Types, address};
use super::walk::{self, Keywords, list};

/// Checks every untagged enum in a type's schema as schemars writes it, with `anyOf`. A tagged one has `oneOf`.
pub(super) fn check(schema: &Value) -> Result<(), SchemaError> {
    let document = Document::new(schema);
    let root = document.root();
    for (name, definition) in schema["$defs"].as_object().into_iter().flatten() {
        check_type(root, name, definition)?;
    }
    // A type that is written inline has no definition.
    let mut keywords = schema.as_object().into_iter().flat_map(Object::keys);
    if keywords.any(|keyword| keyword != "$defs" && keyword != "$ref") {
        check_type(root, "the type", schema)?;
    }
    Ok(())
}

fn check_type<'a>(root: Node<'a>, name: &str, definition: &'a Value) -> Result<(), SchemaError> {
    let mut pending = vec![definition];
    while let Some(schema) = pending.pop() {
        let Value::Object(keywords) = schema else { continue };
        let variants = list(keywords, "anyOf");
        // Most are only an `Option`.
        if variants.iter().filter(|variant| variant["type"] != "null").count() > 1 {
            if backtracks(root.at(schema), root.at(definition)) {
                return Err(SchemaError::ExponentialEnum(name.to_owned()));
            }
            if let Some(error) = shadowed(root.schema, name, variants) {
                return Err(error);
            }
        }
        let inner = keywords.iter().filter(|(keyword, _)| *keyword != "$defs");
        pending.extend(inner.flat_map(|(keyword, value)| walk::within(keyword, value)));
    }
    Ok(())
}

/// The first two variants of which the earlier can misread a value for the later.
fn shadowed(root: &Value, name: &str, variants: &[Value]) -> Option<SchemaError> {
    // A schema that cannot be flattened is reported by whoever needs it flat.
    let flat = Value::from(flatten(&json!({ "prefixItems": variants, "$defs": root["$defs"] })).ok()?);
    let document = Document::new(&flat);
    let flat: Vec<_> = document.root().nodes("prefixItems").collect();
    let mut comparison = Comparison::default();
    let mut pairs = (0..variants.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
    pairs.find_map(|(earlier, later)| {
        // This is the `None` of a flattened `Option`, which has no fields.
        if variants[later] == json!({}) {
            return None;
        }
        let mut fit = comparison.of(flat[earlier], flat[later]);
        // A variant that holds a struct reads a list too. One that has the fields itself does not.
        if variants[earlier].get("$ref").is_some() && comparison.reads_by_position(flat[earlier], flat[later]) {
            fit = fit.max(Fit::Misreads(Misreading::ByPosition));
        }
        let Fit::Misreads(misreading) = fit else { return None };
        Some(SchemaError::ShadowedVariant {
            name: name.to_owned(),
            earlier: earlier + 1,
            later: later + 1,
            misreading,
        })
    })
}

/// What one type makes of the values that are valid for another, at worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It reads none of them.
    Never,
    /// Those that it reads are valid for it too.
    Faithful,
    Misreads(Misreading),
}

/// Remembers its answers by the addresses of the two schemas, which ends recursion.
#[derive(Default)]
struct Comparison(HashMap<(usize, usize), Fit>);

/// The schema of what a map or a list does not describe.
static ANYTHING: Value = Value::Bool(true);

impl Comparison {
    fn of(&mut self, reader: Node<'_>, valid: Node<'_>) -> Fit {
        let key = (address(reader.schema), address(valid.schema));
        if let Some(known) = self.0.get(&key) {
            return *known;
        }
        self.0.insert(key, Fit::Faithful);
        let fit = self.compare(reader, valid);
        self.0.insert(key, fit);
        fit
    }

    fn compare(&mut self, reader: Node<'_>, valid: Node<'_>) -> Fit {
        let common = reader.types().and(valid.types());
        if common == Types::NONE {
            return Fit::Never;
        }
        if reader.schema == valid.schema || reader.schema.as_object().is_none_or(walk::is_untyped) {
            return Fit::Faithful;
        }
        if let Some(fit) = forms(valid).map(|form| self.of(reader, form)).max() {
            return fit;
        }
        if let Some(fit) = forms(reader).map(|form| self.of(form, valid)).max() {
            return fit;
        }
        let mut fit = Fit::Never;
        if common.has("object") {
            fit = fit.max(self.objects(reader, valid));
        }
        if common.has("array") {
            fit = fit.max(self.arrays(reader, valid));
        }
        if common.overlaps(Types::SCALAR) && scalars_overlap(reader, valid) {
            fit = fit.max(Fit::Faithful);
        }
        if fit == Fit::Faithful && common != Types::named("null") && has_own_limit(reader, valid) {
            return Fit::Misreads(Misreading::BreaksLimit);
        }
        fit
    }

    fn objects(&mut self, reader: Node<'_>, valid: Node<'_>) -> Fit {
        let mut fit = Fit::Faithful;
        let listed = reader.schema.properties().chain(valid.schema.properties());
        // `None` stands for any field that neither lists.
        for name in listed.map(|(name, _)| Some(name.as_str())).chain([None]) {
            let is_required = name.is_some_and(|name| reader.schema.requires(name) || valid.schema.requires(name));
            let is_struct = valid.properties().is_some();
            let sent = field(valid, name).or((!is_struct).then_some(valid.at(&ANYTHING)));
            let of_field = match (field(reader, name), sent) {
                (_, None) => Fit::Never,
                (Some(read), Some(sent)) => self.of(read, sent),
                (None, Some(sent)) if sent.schema == false => Fit::Never,
                (None, Some(_)) => Fit::Misreads(Misreading::DropsFields),
            };
            if of_field == Fit::Never && is_required {
                return Fit::Never;
            }
            fit = fit.max(of_field);
        }
        fit
    }

    fn arrays(&mut self, reader: Node<'_>, valid: Node<'_>) -> Fit {
        let count = |node: Node<'_>, keyword| node.get(keyword).and_then(Value::as_u64);
        let mut least = count(valid, "minItems").unwrap_or(0);
        if is_exact(reader, "minItems", "maxItems")
            && let Some(length) = count(reader, "minItems")
        {
            if length < least || count(valid, "maxItems").is_some_and(|most| most < length) {
                return Fit::Never;
            }
            least = length;
        }
        let listed = reader
            .nodes("prefixItems")
            .count()
            .max(valid.nodes("prefixItems").count());
        let mut fit = Fit::Faithful;
        for index in 0..=listed {
            if count(valid, "maxItems").is_some_and(|most| index as u64 >= most) {
                break;
            }
            match self.of(item(reader, index), item(valid, index)) {
                Fit::Never if (index as u64) < least => return Fit::Never,
                of_item => fit = fit.max(of_item),
            }
        }
        fit
    }

    /// Whether the struct `reader` can take its fields from the items of a list.
    fn reads_by_position(&mut self, reader: Node<'_>, valid: Node<'_>) -> bool {
        let fields: Vec<_> = reader.all_properties().map(|(_, field)| reader.at(field)).collect();
        if valid.get("type").is_none_or(|name| name != "array") {
            return false;
        }
        let items: Vec<_> = (0..valid.nodes("prefixItems").count().max(1))
            .map(|index| item(valid, index))
            .collect();
        let mut can_fill = |field: &Node<'_>| items.iter().any(|item| self.of(*field, *item) > Fit::Never);
        fields.iter().any(&mut can_fill)
            && fields
                .iter()
                .all(|field| field.get("default").is_some() || can_fill(field))
    }
}

/// The branches of a union, or what a reference leads to.
fn forms(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    node.branches().chain(node.target())
}

/// The schema of a field, if `node` has one for it.
fn field<'a>(node: Node<'a>, name: Option<&str>) -> Option<Node<'a>> {
    let listed = name.and_then(|name| node.schema.property(name));
    let of_pattern = || node.get("patternProperties")?.as_object()?.values().next();
    let schema = listed.or_else(of_pattern).or(node.get("additionalProperties"))?;
    Some(node.at(schema))
}

fn item(node: Node<'_>, index: usize) -> Node<'_> {
    node.item(index).unwrap_or(node.at(&ANYTHING))
}

fn scalars_overlap(reader: Node<'_>, valid: Node<'_>) -> bool {
    match [reader, valid].map(|node| node.get("enum").and_then(Value::as_array)) {
        [Some(read), Some(sent)] => read.iter().any(|value| sent.contains(value)),
        _ => match [reader, valid].map(|node| node.get("format").filter(|_| node.types().has("string"))) {
            [Some(read), Some(sent)] => read == sent,
            _ => true,
        },
    }
}

/// Whether `reader` has a limit that its Rust type does not check, and that `valid` does not have too.
fn has_own_limit(reader: Node<'_>, valid: Node<'_>) -> bool {
    let mut keywords = reader.schema.as_object().into_iter().flatten();
    keywords.any(|(keyword, limit)| {
        let is_checked_by_type = match keyword.as_str() {
            "minimum" | "maximum" => is_range_of_format(reader, limit),
            // An array or a tuple, and a `char`.
            "minItems" | "maxItems" => is_exact(reader, "minItems", "maxItems"),
            "minLength" | "maxLength" => limit == 1 && is_exact(reader, "minLength", "maxLength"),
            // A decimal, which is a string or a number.
            "pattern" => reader.types().has("number"),
            // The other formats come from types that parse them.
            "format" => limit != "email",
            "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "minProperties" | "maxProperties" | "contains" => {
                false
            }
            _ => true,
        };
        let is_shared = valid
            .get(keyword)
            .is_some_and(|theirs| match (limit.as_f64(), theirs.as_f64()) {
                (Some(ours), Some(theirs)) if keyword.starts_with("min") => theirs >= ours,
                (Some(ours), Some(theirs)) if keyword.starts_with("max") => theirs <= ours,
                _ => limit == theirs,
            });
        !is_checked_by_type && !is_shared
    })
}

fn is_exact(node: Node<'_>, least: &str, most: &str) -> bool {
    node.get(least).is_some() && node.get(least) == node.get(most)
}

/// Whether `limit` is an end of the range of the Rust integer that `node` describes.
fn is_range_of_format(node: Node<'_>, limit: &Value) -> bool {
    let ends: &[i64] = match node.get("format").and_then(Value::as_str) {
        Some("uint8") => &[0, u8::MAX as i64],
        Some("uint16") => &[0, u16::MAX as i64],
        Some("uint32" | "uint64" | "uint128" | "uint") => &[0],
        Some("int8") => &[i8::MIN as i64, i8::MAX as i64],
        Some("int16") => &[i16::MIN as i64, i16::MAX as i64],
        _ => &[],
    };
    ends.iter().any(|end| limit == end)
}
