//! Lets a model set a field of a JSON body to null.
//!
//! A null cannot say that, because a client in strict mode sends one for every field that the model leaves unset. So
//! the model names the fields to clear in an argument of their own, and no other optional field is sent as null.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use mcp_core::internal::Relay;
use serde_json::{Map, Value, json};

use super::reference::{has_type, items};
use super::shape::{forms, has_any, parts, properties, required};

/// How many fields of one body are followed. Recursive unions could combine them in any number of ways.
const MAX_FIELDS: usize = 100_000;

/// How many fields the argument's schema names. The others can be cleared too.
const MAX_NAMED: usize = 50;

/// How many dots and brackets a name on the way to a field may have, so that a long path is not read over and over.
const MAX_SEPARATORS: usize = 16;

/// The nullable optional fields of a body, and the argument that clears them.
pub(super) struct Clearable {
    /// The name of the argument that is the body.
    pub(super) body: String,
    /// The name of the argument that lists the fields to clear, by paths such as `body.lines[0].note`.
    pub(super) argument: String,
    /// The body comes first. The nodes refer to one another by position, since types can be recursive.
    nodes: Vec<Node>,
}

/// An object or a list.
#[derive(Default)]
struct Node {
    fields: BTreeMap<String, Field>,
    /// The fields of a map.
    values: Option<usize>,
    items: Option<usize>,
    has_required: bool,
}

struct Field {
    is_clearable: bool,
    /// Whether any form of the object requires it. A null is then its value, and not a way to leave it out.
    is_required: bool,
    node: Option<usize>,
}

/// Why a field that the model named cannot be cleared.
#[derive(Debug, thiserror::Error)]
#[error("`{0:.200}` {1}")]
pub(super) struct ClearError(String, ClearErrorKind);

#[derive(Debug, thiserror::Error)]
enum ClearErrorKind {
    #[error("is not an optional field that may be null")]
    NotNullable,
    #[error("is also given a value; set it or clear it")]
    HasValue,
    #[error("is inside something that is not sent; send that too, even if it is empty")]
    NoParent,
}

impl Clearable {
    /// `None` if the body has nothing to clear. The references in `schema` point into `document`.
    pub(super) fn of(document: &Value, schema: &Value, body: String, argument: String) -> Option<Self> {
        let mut graph = Graph {
            document,
            positions: HashMap::new(),
            unread: VecDeque::new(),
            budget: MAX_FIELDS,
        };
        graph.position(vec![schema]);
        let mut nodes = Vec::new();
        while let Some(schemas) = graph.unread.pop_front() {
            nodes.push(graph.node(&schemas));
        }
        let mut fields = nodes.iter().flat_map(|node| node.fields.values());
        let is_needed = fields.any(|field| field.is_clearable);
        is_needed.then_some(Self { body, argument, nodes })
    }

    /// The schema of the argument: a list of strings, which every client takes.
    pub(super) fn schema(&self) -> Value {
        let (paths, are_all) = self.paths();
        let body = &self.body;
        let mut description =
            format!("The fields of `{body}` to clear, which are sent as null. Name a field only to erase its value.");
        let mut path = json!({ "type": "string" });
        if are_all {
            path["enum"] = paths.into();
        } else {
            description += &format!(" Each is a path, such as: {}", paths.join(", "));
        }
        json!({ "type": "array", "items": path, "description": description })
    }

    /// The paths of the outermost clearable fields, and whether there are no others.
    fn paths(&self) -> (Vec<String>, bool) {
        let mut paths = Vec::new();
        let mut are_all = true;
        let mut seen = HashSet::new();
        let mut unvisited = VecDeque::from([(0, self.body.clone(), true)]);
        while let Some((position, path, is_only_path)) = unvisited.pop_front() {
            let node = &self.nodes[position];
            if !seen.insert(position) {
                are_all = false;
                continue;
            }
            for (name, field) in &node.fields {
                if field.is_clearable {
                    if paths.len() == MAX_NAMED {
                        return (paths, false);
                    }
                    paths.push(format!("{path}.{name}"));
                    are_all &= is_only_path;
                }
                unvisited.extend(field.node.map(|node| (node, format!("{path}.{name}"), is_only_path)));
            }
            unvisited.extend(node.items.map(|node| (node, format!("{path}[0]"), false)));
            unvisited.extend(node.values.map(|node| (node, format!("{path}.KEY"), false)));
        }
        (paths, are_all)
    }

    /// Leaves the body in `arguments` with a null for each field that is to be cleared, and for no other optional one.
    pub(super) fn apply(&self, arguments: &mut Value) -> Result<(), ClearError> {
        let Value::Object(arguments) = arguments else {
            return Ok(());
        };
        let paths = arguments.remove(&self.argument).unwrap_or_default();
        let root = &self.nodes[0];
        if !items(&paths).is_empty() && !root.has_required {
            arguments.entry(&self.body).or_insert(Map::new().into());
        }
        let mut absent = Value::Null;
        let body = arguments.get_mut(&self.body).unwrap_or(&mut absent);
        self.drop_nulls(root, body);
        for path in items(&paths).iter().filter_map(Value::as_str) {
            let rest = path.strip_prefix(&self.body).ok_or(ClearErrorKind::NotNullable);
            rest.and_then(|rest| self.clear(root, body, rest))
                .map_err(|kind| ClearError(path.into(), kind))?;
        }
        Ok(())
    }

    /// Repair has dropped most of them, but not where a schema takes any value.
    fn drop_nulls(&self, node: &Node, value: &mut Value) {
        let descend = |inner: Option<usize>, value: &mut Value| {
            if let Some(inner) = inner {
                self.drop_nulls(&self.nodes[inner], value);
            }
        };
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                let field = node.fields.get(name);
                descend(field.map_or(node.values, |field| field.node), value);
                !value.is_null() || field.is_none_or(|field| field.is_required)
            }),
            Value::Array(list) => list.iter_mut().for_each(|item| descend(node.items, item)),
            _ => {}
        }
    }

    /// `path` leads on from `value`, as `.note` and `[0].note` do.
    fn clear(&self, node: &Node, value: &mut Value, path: &str) -> Result<(), ClearErrorKind> {
        use ClearErrorKind::{HasValue, NoParent, NotNullable};
        if let Some((index, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']')) {
            let (inner, index) = node.items.zip(index.parse::<usize>().ok()).ok_or(NotNullable)?;
            return self.clear(&self.nodes[inner], value.get_mut(index).ok_or(NoParent)?, rest);
        }
        let path = path.strip_prefix('.').ok_or(NotNullable)?;
        if node.fields.get(path).is_some_and(|field| field.is_clearable) {
            let field = value.as_object_mut().ok_or(NoParent)?.entry(path);
            return field.or_insert(Value::Null).as_null().ok_or(HasValue);
        }
        // A name may itself have a dot or a bracket, so each is tried as its end.
        for (end, _) in path.match_indices(['.', '[']).take(MAX_SEPARATORS) {
            let (name, rest) = path.split_at(end);
            let inner = match node.fields.get(name) {
                Some(field) => field.node,
                None => node.values.filter(|_| value.get(name).is_some()),
            };
            if let Some(inner) = inner {
                // An object that was made up here could replace the one that the API has.
                return self.clear(&self.nodes[inner], value.get_mut(name).ok_or(NoParent)?, rest);
            }
        }
        Err(NotNullable)
    }
}

/// Makes one node of each set of schemas that can describe a value.
struct Graph<'a> {
    document: &'a Value,
    /// By the addresses of the forms that say what is inside the value.
    positions: HashMap<Vec<*const Value>, usize>,
    /// The schemas of the nodes that have a position and are not yet made.
    unread: VecDeque<Vec<&'a Value>>,
    /// How many more fields the nodes may have.
    budget: usize,
}

impl<'a> Graph<'a> {
    fn forms(&self, schemas: &[&'a Value]) -> Vec<&'a Value> {
        let mut seen = HashSet::new();
        let all = schemas.iter().flat_map(|schema| forms(self.document, schema));
        all.filter(|form| seen.insert(std::ptr::from_ref(*form))).collect()
    }

    /// `None` if the value has nothing inside it.
    fn position(&mut self, schemas: Vec<&'a Value>) -> Option<usize> {
        let mut forms = self.forms(&schemas);
        let keywords = ["properties", "additionalProperties", "items", "required"];
        forms.retain(|form| has_any(form, &keywords));
        if forms.is_empty() {
            return None;
        }
        let addresses: Vec<_> = forms.iter().map(|form| std::ptr::from_ref(*form)).collect();
        if let Some(known) = self.positions.get(&addresses) {
            return Some(*known);
        }
        let size = forms.iter().map(|form| 1 + properties(form).count()).sum();
        self.budget = self.budget.checked_sub(size)?;
        let next = self.positions.len();
        self.positions.insert(addresses, next);
        self.unread.push_back(schemas);
        Some(next)
    }

    fn node(&mut self, schemas: &[&'a Value]) -> Node {
        let required_by = |forms: &[&'a Value]| forms.iter().copied().flat_map(required).collect::<HashSet<_>>();
        let forms = self.forms(schemas);
        let ever_required = required_by(&forms);
        let always_required = match schemas {
            [only] => required_by(&parts(self.document, only)),
            _ => HashSet::new(),
        };
        // Each field's schemas, and whether some form offers it and lets it be left out.
        let mut listed = BTreeMap::<_, (Vec<_>, bool)>::new();
        for form in &forms {
            let required = required_by(&[form]);
            for (name, schema) in properties(form) {
                let (schemas, is_optional) = listed.entry(name.as_str()).or_default();
                schemas.push(schema);
                let is_required = required.contains(name.as_str()) || always_required.contains(name.as_str());
                *is_optional |= !is_required && schema.get(Relay::UNPUBLISHED).is_none();
            }
        }
        let mut node = Node {
            has_required: !ever_required.is_empty(),
            ..Node::default()
        };
        for (name, (schemas, is_optional)) in listed {
            let field = Field {
                is_clearable: is_optional && allows_null(&self.forms(&schemas)),
                is_required: ever_required.contains(name),
                node: self.position(schemas),
            };
            node.fields.insert(name.into(), field);
        }
        let under = |keyword| forms.iter().filter_map(|form| form.get(keyword)).collect();
        node.items = self.position(under("items"));
        node.values = self.position(under("additionalProperties"));
        node
    }
}

/// Whether one of the forms that say what a value may be allows null, or none says.
fn allows_null(forms: &[&Value]) -> bool {
    let answer = |form: &&Value| {
        let answers = [
            form.as_bool().filter(|allows_any| !allows_any),
            form.get("type").map(|_| has_type(form, "null")),
            form.get("enum").map(|values| items(values).contains(&Value::Null)),
            form.get("const").map(Value::is_null),
        ];
        answers.into_iter().flatten().reduce(|a, b| a && b)
    };
    forms.iter().filter_map(answer).reduce(|a, b| a || b).unwrap_or(true)
}
