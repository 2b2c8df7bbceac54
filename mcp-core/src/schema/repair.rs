//! Mends the near misses that real clients and models send, where only one reading is possible.
//!
//! Each value is visited once, with all the subschemas that apply to it. Visiting it once for each would double the
//! work at every level of a schema that reaches a field in two ways.

use std::collections::HashMap;

use serde_json::Value;

use super::error::ArgumentsError;
use super::formats;
use super::node::{Document, Node, address, is_blank, narrow, whole};
use super::path::Path;
use super::rule::Rule;
use super::walk::{self, Keywords};
use crate::support::json::{self, JsonErrorKind, container_limit};

/// JSON inside strings can nest further than the parser's own limit.
pub(super) const MAX_DEPTH: usize = 256;

/// How many times over the text may be read, as JSON inside strings that are themselves in such JSON.
const MAX_READINGS: usize = 16;

/// Gemini CLI adds this flag to the schema of every tool, to order its own calls, and then passes it on to the server.
const ORDERING_FLAG: &str = "wait_for_previous";

/// How `""` and `"null"` are read for an optional field.
pub(super) struct Blanks<'a> {
    /// Whether they could stand for null as well as for a field left out.
    pub(super) are_ambiguous: bool,
    /// Whether a subschema that allows some strings refuses this one.
    pub(super) is_forbidden: &'a dyn Fn(Node<'_>, &str) -> bool,
}

/// What repair noticed and left as it was.
#[derive(Default)]
pub(super) struct Doubts {
    /// The error for the first integer that lost digits on its way into the tree.
    pub(super) rounded: Option<ArgumentsError>,
    /// What to send instead of the first blank that could mean two things.
    pub(super) ambiguous_blank: Option<String>,
}

/// `sent` is the text that `value` was read from. Objects and arrays inside its strings count towards its limit.
pub(super) fn repair(
    schema: &Value,
    blanks: Blanks<'_>,
    value: &mut Value,
    sent: &str,
) -> Result<Doubts, ArgumentsError> {
    let mut repair = Repair {
        blanks,
        forbidden_blanks: HashMap::new(),
        containers: container_limit::count(sent),
        bytes_left: sent.len() * MAX_READINGS,
        doubts: Doubts::default(),
        error: None,
    };
    let document = Document::new(schema);
    let root = Rule::One(document.root());
    repair.convert(&root, value, &Path::Root);
    drop_ordering_flag(document.root(), value);
    repair.visit(vec![root], value, &Path::Root, 0);
    match repair.error {
        Some(error) => Err(error),
        None => Ok(repair.doubts),
    }
}

/// Leaves out [`ORDERING_FLAG`], unless `root` or one of its branches could take a field of that name.
fn drop_ordering_flag(root: Node<'_>, value: &mut Value) {
    let Value::Object(fields) = value else { return };
    if !fields.get(ORDERING_FLAG).is_some_and(Value::is_boolean) {
        return;
    }
    let forbids = |node: Node<'_>| node.conjuncts().iter().any(|part| part.forbids(ORDERING_FLAG));
    let every_branch_forbids = |node: Node<'_>| node.branches().next().is_some() && node.branches().all(forbids);
    if forbids(root) || root.conjuncts().into_iter().any(every_branch_forbids) {
        fields.retain(|name, _| name != ORDERING_FLAG);
    }
}

struct Repair<'b> {
    blanks: Blanks<'b>,
    /// The answers of `blanks.is_forbidden`, by the subschema's address and the blank's length.
    forbidden_blanks: HashMap<(usize, usize), bool>,
    /// How many objects and arrays the value has.
    containers: usize,
    /// How many more bytes may be read out of strings.
    bytes_left: usize,
    doubts: Doubts,
    /// Why the arguments are refused without being validated.
    error: Option<ArgumentsError>,
}

impl Repair<'_> {
    /// Mends what is inside `value`, which is held to all of `rules`.
    fn visit(&mut self, rules: Vec<Rule<'_>>, value: &mut Value, path: &Path<'_>, depth: usize) {
        if rules.is_empty() || depth > MAX_DEPTH {
            return;
        }
        let rules = self.mend_members(rules, value, path);
        let is_container = |value: &Value| value.is_object() || value.is_array();
        match value {
            Value::Object(fields) => {
                for (name, value) in fields.iter_mut().filter(|(_, value)| is_container(value)) {
                    let inner = rules.iter().filter_map(|rule| rule.field(name)).collect();
                    self.visit(inner, value, &Path::Field(path, name), depth + 1);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| is_container(item)) {
                    let inner = rules.iter().filter_map(|rule| rule.item(index)).collect();
                    self.visit(inner, item, &Path::Item(path, index), depth + 1);
                }
            }
            _ => {}
        }
    }

    /// Mends the members of `value`, but nothing inside them. Returns every rule that applies to `value`.
    fn mend_members<'a>(&mut self, mut pending: Vec<Rule<'a>>, value: &mut Value, path: &Path<'_>) -> Vec<Rule<'a>> {
        let mut applied = Vec::new();
        while let Some(next) = pending.pop() {
            let next = match next {
                Rule::AnyOf(forms) => Rule::narrowed(forms, value),
                one => Some(one),
            };
            match next {
                Some(Rule::One(next)) => {
                    for node in next.conjuncts() {
                        if self.apply_once(Rule::One(node), &mut applied, value, path) {
                            pending.extend(self.choose_branches(node, value, path));
                        }
                    }
                }
                Some(any_of) => _ = self.apply_once(any_of, &mut applied, value, path),
                None => {}
            }
        }
        applied
    }

    /// Returns whether `rule` was new.
    fn apply_once<'a>(
        &mut self,
        rule: Rule<'a>,
        applied: &mut Vec<Rule<'a>>,
        value: &mut Value,
        path: &Path<'_>,
    ) -> bool {
        if applied.contains(&rule) {
            return false;
        }
        self.apply(&rule, value, path);
        applied.push(rule);
        true
    }

    /// Converts the members of `value` as `rule` wants, and drops a blank that stands for a field left out.
    fn apply(&mut self, rule: &Rule<'_>, value: &mut Value, path: &Path<'_>) {
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                let Some(field) = rule.field(name) else { return true };
                let path = Path::Field(path, name);
                if is_blank(value) && rule.has_optional(name) && self.means_left_out(&field, value, &path) {
                    return false;
                }
                self.convert(&field, value, &path);
                true
            }),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let Some(rule) = rule.item(index) else { break };
                    self.convert(&rule, item, &Path::Item(path, index));
                }
            }
            _ => {}
        }
    }

    /// The branches of `union` that `value` could be meant for. Drops the blank fields that only other branches have,
    /// since a union at the root is published as one object in which they are optional.
    fn choose_branches<'a>(&mut self, union: Node<'a>, value: &mut Value, path: &Path<'_>) -> Option<Rule<'a>> {
        let chosen = Rule::any_of(narrow(union.branches(), value).ok()?)?;
        let Value::Object(fields) = value else {
            return Some(chosen);
        };
        fields.retain(|name, value| {
            let forbids = |branch: &Node<'_>| branch.conjuncts().iter().any(|node| node.forbids(name));
            if !is_blank(value) || !chosen.nodes().iter().all(forbids) {
                return true;
            }
            let others = union.branches().flat_map(Node::conjuncts);
            let listed = others.filter_map(|other| Some(other.at(other.schema.property(name)?)));
            let Some(field) = Rule::any_of(listed.collect()) else {
                return true;
            };
            !(value.is_null() || self.means_left_out(&field, value, &Path::Field(path, name)))
        });
        Some(chosen)
    }

    /// Whether a blank for an optional field can only mean that it is left out.
    fn means_left_out(&mut self, field: &Rule<'_>, blank: &Value, path: &Path<'_>) -> bool {
        let Value::String(text) = blank else {
            return !field.types().has("null");
        };
        if !field.nodes().iter().all(|node| self.forbids(*node, text)) {
            return false;
        }
        if self.blanks.are_ambiguous {
            let advice = || format!("{path}: a blank is ambiguous here; send null to clear a field, or leave it out");
            self.doubts.ambiguous_blank.get_or_insert_with(advice);
            return false;
        }
        true
    }

    fn forbids(&mut self, node: Node<'_>, blank: &str) -> bool {
        if !node.types().has("string") {
            return true;
        }
        // Most strings have no limits, and asking compiles a validator for every part of the schema.
        let mut keywords = node.schema.as_object().into_iter().flatten();
        if keywords.all(|(keyword, _)| keyword == "type" || walk::is_annotation(keyword)) {
            return false;
        }
        let known = self.forbidden_blanks.entry((address(node.schema), blank.len()));
        *known.or_insert_with(|| (self.blanks.is_forbidden)(node, blank))
    }

    /// Turns a string or a float into the type or the form that `rule` wants.
    fn convert(&mut self, rule: &Rule<'_>, value: &mut Value, path: &Path<'_>) {
        if !value.is_string() && !value.is_f64() {
            return;
        }
        let types = rule.types();
        if let Value::String(text) = value {
            if types.has("string") {
                let wants_uuid = |node: &Node<'_>| node.get("format").is_some_and(|format| format == "uuid");
                if rule.nodes().iter().all(wants_uuid)
                    && let Some(uuid) = formats::respell_uuid(text)
                {
                    *text = uuid;
                }
            } else if let Some(parsed) = boolean(text).or_else(|| self.parse(text, path))
                && !parsed.is_null()
                && types.admits(&parsed)
            {
                *value = parsed;
            }
        }
        if value.is_f64() && types.has("integer") && !types.has("number") {
            if let Some(integer) = whole(value) {
                *value = integer.into();
            } else if self.doubts.rounded.is_none() {
                self.doubts.rounded = Some(path.locate(JsonErrorKind::InexactInteger.into()));
            }
        }
    }

    /// The JSON in a string. One that is not JSON is left for validation to refuse.
    fn parse(&mut self, text: &str, path: &Path<'_>) -> Option<Value> {
        if self.error.is_some() {
            return None;
        }
        self.containers += container_limit::count(text);
        if self.containers > container_limit::MAX {
            self.error = Some(ArgumentsError::TooManyContainers);
            return None;
        }
        if text.len() > self.bytes_left {
            self.error = Some(ArgumentsError::TooManyNestedStrings { limit: MAX_READINGS });
            return None;
        }
        match json::parse_exact(text) {
            Ok(parsed) => {
                self.bytes_left -= text.len();
                Some(parsed)
            }
            Err(error) if matches!(error.kind(), JsonErrorKind::Syntax(_)) => None,
            Err(error) => {
                self.error = Some(path.locate(error));
                None
            }
        }
    }
}

/// In any case, since Python writes `True`.
fn boolean(text: &str) -> Option<Value> {
    let words = [("true", true), ("false", false)];
    let (_, value) = words
        .into_iter()
        .find(|(word, _)| text.trim().eq_ignore_ascii_case(word))?;
    Some(value.into())
}
