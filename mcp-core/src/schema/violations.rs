//! Says what is wrong with a value, in words that a model can act on.
//!
//! The validator's own error list holds every error of every branch of every union, which a client can make
//! enormous. So this module descends by itself, follows one branch, and stops at the cap; the validator decides what
//! is valid and judges the leaves.
//!
//! Validating at every level on the way to a deep error would read the same text once for each. So a large value is
//! validated again only when it is at most half of the last one that was; until then it is searched unchecked.

use std::collections::HashMap;
use std::fmt::Display;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::json::{Array as _, JsonText, JsonTextNode, Node as _, Object as _};
use jsonschema::{ValidationError, Validator, ValidatorMap};
use serde_json::Value;

use super::first_error::first_error;
use super::formats;
use super::node::{BadTag, Document, Node, address, narrow, type_name};
use super::path::{MAX_NAME_CHARS, Path};
use super::walk::{self, Keywords};
use crate::support::util::cut;

const MAX_VIOLATIONS: usize = 20;
const MAX_DEPTH: usize = 256;
const MAX_ALLOWED_CHARS: usize = 400;

/// A value of fewer bytes than this is always validated.
const LARGE: usize = 1024;

/// How many large values are validated although they have not halved, so that shallow input is explained in full.
const SPARE_VALIDATIONS: usize = 3;

/// A validator for each subschema of one schema.
pub(super) struct Validators {
    by_pointer: ValidatorMap<JsonText>,
    /// Keyed by the address of each subschema, which is what a [`Node`] knows.
    pointers: HashMap<usize, String>,
}

impl Validators {
    pub(super) fn new(schema: &Value, by_pointer: ValidatorMap<JsonText>) -> Self {
        let mut pointers = HashMap::new();
        for pointer in by_pointer.keys() {
            if let Some(subschema) = schema.pointer(pointer.trim_start_matches('#')) {
                pointers.insert(address(subschema), pointer.to_owned());
            }
        }
        Self { by_pointer, pointers }
    }

    pub(super) fn of(&self, node: Node<'_>) -> Option<&Validator<JsonText>> {
        self.by_pointer.get(self.pointers.get(&address(node.schema))?)
    }
}

/// A value, and the text that it serializes to, which is what validators read.
#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub(super) value: &'a Value,
    pub(super) text: JsonTextNode<'a>,
}

pub(super) struct Violations {
    /// One line for each.
    pub(super) text: String,
    /// The first, with no name that is not in the schema.
    pub(super) reason: String,
}

/// `None` if it finds none.
pub(super) fn explain(schema: &Value, validators: &Validators, instance: Instance<'_>) -> Option<Violations> {
    let mut sizes = HashMap::new();
    let size = measure(instance.value, &mut sizes);
    let mut report = Report {
        schema,
        validators,
        sizes,
        spare_validations: SPARE_VALIDATIONS,
        searched: HashMap::new(),
        errors: 0,
        lines: Vec::new(),
        reason: None,
    };
    let start = Descent {
        depth: 0,
        validated_size: size,
        validity: Validity::Invalid,
    };
    report.search(Document::new(schema).root(), instance, &Path::Root, start);
    if report.is_full() {
        report.lines[MAX_VIOLATIONS] = "and more".into();
    }
    Some(Violations {
        text: report.lines.join("\n"),
        reason: report.reason?,
    })
}

/// About how many bytes `value` takes as text. Records that for each large object and array in it, by address.
fn measure(value: &Value, sizes: &mut HashMap<usize, usize>) -> usize {
    const PUNCTUATION: usize = 2;
    let size = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| name.len() + measure(field, sizes))
            .sum(),
        Value::Array(items) => items.iter().map(|item| measure(item, sizes)).sum(),
        Value::String(text) => return text.len() + PUNCTUATION,
        _ => return PUNCTUATION,
    };
    if size >= LARGE {
        sizes.insert(address(value), size);
    }
    size + PUNCTUATION
}

/// What is known on the way down to a value.
#[derive(Clone, Copy)]
struct Descent {
    depth: usize,
    /// The size of the nearest value, this one or one around it, that was validated.
    validated_size: usize,
    validity: Validity,
}

#[derive(Clone, Copy, PartialEq)]
enum Validity {
    Invalid,
    Unchecked,
}

struct Report<'a> {
    schema: &'a Value,
    validators: &'a Validators,
    /// The size of each large object and array, by its address.
    sizes: HashMap<usize, usize>,
    spare_validations: usize,
    /// Whether an error was found, by the addresses of a subschema and a value. A schema can reach both in many ways.
    searched: HashMap<(usize, usize), bool>,
    /// Counts an error each time it is reached, where `lines` has it once.
    errors: usize,
    lines: Vec<String>,
    reason: Option<String>,
}

impl Report<'_> {
    fn is_full(&self) -> bool {
        self.lines.len() > MAX_VIOLATIONS
    }

    fn give_reason(&mut self, path: &Path<'_>, message: impl Display) {
        let is_listed = |name: &str| walk::objects(self.schema).any(|schema| schema.property(name).is_some());
        self.reason
            .get_or_insert_with(|| format!("{}: {message}", path.masked(&is_listed)));
    }

    fn add(&mut self, path: &Path<'_>, message: impl Display) {
        self.give_reason(path, &message);
        self.errors += 1;
        if self.is_full() {
            return;
        }
        let line = format!("{path}: {message}");
        if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }

    fn is_valid(&self, node: Node<'_>, instance: Instance<'_>) -> Option<bool> {
        self.validators
            .of(node)
            .map(|validator| validator.is_valid(instance.text))
    }

    /// Reports what is wrong with a member of the value that `outer` led to, if anything is.
    fn visit(&mut self, node: Node<'_>, instance: Instance<'_>, path: &Path<'_>, outer: Descent) {
        let size = self.sizes.get(&address(instance.value)).copied().unwrap_or(0);
        if size > outer.validated_size / 2 {
            if self.spare_validations == 0 {
                let descent = Descent {
                    validity: Validity::Unchecked,
                    ..outer
                };
                return self.search(node, instance, path, descent);
            }
            self.spare_validations -= 1;
        }
        if self.is_valid(node, instance) == Some(false) {
            let descent = Descent {
                validated_size: size,
                validity: Validity::Invalid,
                ..outer
            };
            self.search(node, instance, path, descent);
        }
    }

    /// Reports the errors of a value: its type, or else those of its members, or else what the validator finds.
    fn search(&mut self, node: Node<'_>, instance: Instance<'_>, path: &Path<'_>, descent: Descent) {
        let Instance { value, text } = instance;
        let Some(validator) = self.validators.of(node) else {
            return;
        };
        if self.is_full() {
            return;
        }
        let types = node.types();
        let is_huge_integer = types.has("integer") && value.as_f64().is_some_and(|number| number.fract() == 0.0);
        if !types.admits(value) && !is_huge_integer {
            return self.add(path, wrong_type(node, value));
        }
        let before = self.errors;
        let conjuncts = if descent.depth < MAX_DEPTH {
            node.conjuncts()
        } else {
            Vec::new()
        };
        let deeper = Descent {
            depth: descent.depth + 1,
            ..descent
        };
        for &node in &conjuncts {
            self.descend_once(node, instance, path, deeper);
        }
        if self.errors > before || descent.validity == Validity::Unchecked {
            return;
        }
        if !value.is_object() && !value.is_array() {
            for error in validator.iter_errors(text) {
                self.add(path, describe(&error));
            }
        } else if conjuncts.iter().any(|node| node.branches().next().is_some()) || conjuncts.is_empty() {
            self.add(path, NO_FORM);
        } else if let Some(error) = first_error(self.schema, validator, text) {
            // This message may name a field that the client made up.
            self.give_reason(path, format_args!("breaks `#{}`", error.schema_path()));
            match error.instance_path().to_string().as_str() {
                "" => self.add(path, describe(&error)),
                below => self.add(
                    path,
                    format_args!("at {:?}, {}", cut(below, MAX_ALLOWED_CHARS), describe(&error)),
                ),
            }
        } else {
            self.add(path, "does not fit the schema");
        }
    }

    fn descend_once(&mut self, node: Node<'_>, instance: Instance<'_>, path: &Path<'_>, descent: Descent) {
        let key = (address(node.schema), address(instance.value));
        if let Some(&has_error) = self.searched.get(&key) {
            self.errors += usize::from(has_error);
            return;
        }
        self.searched.insert(key, false);
        let before = self.errors;
        self.visit_fields(node, instance, path, descent);
        self.visit_items(node, instance, path, descent);
        if !self.is_full() {
            self.search_union(node, instance, path, descent);
        }
        self.searched.insert(key, self.errors > before);
    }

    fn visit_fields(&mut self, node: Node<'_>, instance: Instance<'_>, path: &Path<'_>, descent: Descent) {
        let Value::Object(fields) = instance.value else { return };
        let Some(texts) = instance.text.as_object() else { return };
        for name in node.schema.required().filter(|name| !fields.contains_key(*name)) {
            self.add(&Path::Field(path, name), "required, but missing");
        }
        for ((name, value), (_, text)) in fields.iter().zip(texts.members()) {
            if self.is_full() {
                return;
            }
            let Some(field) = node.field(name) else { continue };
            let path = Path::Field(path, name);
            if field.schema == false {
                self.add(&path, unknown_field(node));
            } else {
                self.visit(field, Instance { value, text }, &path, descent);
            }
        }
    }

    fn visit_items(&mut self, node: Node<'_>, instance: Instance<'_>, path: &Path<'_>, descent: Descent) {
        let Value::Array(items) = instance.value else { return };
        let Some(texts) = instance.text.as_array() else { return };
        let count = items.len() as u64;
        if let Some(limit) = node.get("minItems").and_then(Value::as_u64)
            && count < limit
        {
            self.add(path, format_args!("must have at least {limit} item(s)"));
        }
        if let Some(limit) = node.get("maxItems").and_then(Value::as_u64)
            && count > limit
        {
            self.add(path, format_args!("must have at most {limit} item(s)"));
        }
        for (index, (value, text)) in items.iter().zip(texts.elements()).enumerate() {
            if self.is_full() {
                return;
            }
            let Some(item) = node.item(index) else { return };
            self.visit(item, Instance { value, text }, &Path::Item(path, index), descent);
        }
    }

    /// If `node` is a union that the value does not fit, searches the branch that the value was meant for.
    fn search_union(&mut self, node: Node<'_>, instance: Instance<'_>, path: &Path<'_>, descent: Descent) {
        let is_invalid = descent.validity == Validity::Invalid;
        if is_invalid
            && node
                .branches()
                .any(|branch| self.is_valid(branch, instance) == Some(true))
        {
            return;
        }
        match narrow(node.branches(), instance.value).as_deref() {
            Ok(&[only]) => self.search(only, instance, path, descent),
            Ok(&[likeliest, ..]) if is_invalid => self.search(likeliest, instance, path, descent),
            Err(BadTag(tag, values)) => {
                let allowed = one_of(&values.iter().copied().cloned().collect());
                self.add(&Path::Field(path, tag), format_args!("expected {allowed}"));
            }
            // A value that has not been validated may well fit another branch than the likeliest.
            Ok(_) => {}
        }
    }
}

const NO_FORM: &str = "must match exactly one of the forms that the schema allows";

fn wrong_type(node: Node<'_>, value: &Value) -> String {
    let expected = node.types().names().join(" or ");
    let sent = type_name(value);
    if expected.is_empty() {
        return "not allowed".into();
    }
    match node.get("enum") {
        Some(values) => format!("expected {expected} ({}), got {sent}", one_of(values)),
        None => format!("expected {expected}, got {sent}"),
    }
}

fn unknown_field(node: Node<'_>) -> String {
    let fields = node.schema.properties();
    let mut names: Vec<_> = fields
        .filter(|(_, field)| *field != false && field.get(super::publish::UNPUBLISHED).is_none())
        .map(|(name, _)| name.as_str())
        .collect();
    names.sort_unstable();
    match names.join(", ").as_str() {
        "" => "unknown field; none are allowed".into(),
        names => format!("unknown field; allowed: {}", cut(names, MAX_ALLOWED_CHARS)),
    }
}

fn one_of(values: &Value) -> String {
    let mut text = String::from("one of");
    for (index, value) in values.as_array().into_iter().flatten().enumerate() {
        text.push_str(if index == 0 { " " } else { ", " });
        text.push_str(&value.to_string());
    }
    cut(&text, MAX_ALLOWED_CHARS).into_owned()
}

/// Names what is allowed, and never repeats the value.
fn describe(error: &ValidationError<'_>) -> String {
    match error.kind() {
        Kind::Enum { options } => format!("expected {}", one_of(options)),
        Kind::Constant { expected_value } => format!("expected {expected_value}"),
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MinLength { limit } => format!("must have at least {limit} character(s)"),
        Kind::MaxLength { limit } => format!("must have at most {limit} character(s)"),
        Kind::Pattern { pattern } => format!("must match the pattern {pattern}"),
        Kind::Format { format } => format!("must be a valid {}", formats::describe(format)),
        Kind::Required { property } => format!("the field {property} is required"),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            format!(
                "the field {:?} is not allowed",
                cut(unexpected.first().map_or("", String::as_str), MAX_NAME_CHARS)
            )
        }
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } | Kind::OneOfMultipleValid { .. } => NO_FORM.into(),
        Kind::PropertyNames { error } => format!("each field's name {}", describe(error)),
        _ => cut(&error.masked_with("the value").to_string(), MAX_ALLOWED_CHARS).into_owned(),
    }
}
