//! The operations of a document.

use std::collections::HashMap;
use std::fmt;

use http::Method;
use serde_json::Value;

use super::error::{DocumentError, ImportError};
use super::names::{from_id, from_path, tool_with_digest};
use super::version::Version;
use crate::endpoint::reference::{entries, follow, items};
use crate::endpoint::route::only_reads;

/// One method of one path in an OpenAPI document.
pub struct Operation<'a> {
    pub(super) document: &'a Value,
    pub(super) version: Version,
    /// The Path Item Object.
    pub(super) item: Layers<'a>,
    pub(super) own: Layers<'a>,
    /// Why the operation cannot be read, if so.
    pub(super) error: Option<ImportError>,
    method: Method,
    path: &'a str,
    /// The tool's name.
    pub(super) name: String,
}

/// An object, followed by what its `$ref` leads to. A field of an earlier one hides that of a later one.
#[derive(Clone)]
pub(super) struct Layers<'a>(Vec<&'a Value>);

/// All that a document's `paths` hold.
#[derive(Default)]
pub(super) struct Contents<'a> {
    pub(super) operations: Vec<Operation<'a>>,
    /// Each path that cannot be read, with why.
    pub(super) unreadable: Vec<(&'a str, ImportError)>,
    pub(super) warnings: Vec<String>,
}

const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];
const METHODS_OF_3_2: [&str; 2] = ["query", "additionalOperations"];
const OTHER_PATH_FIELDS: [&str; 4] = ["summary", "description", "servers", "parameters"];

impl Operation<'_> {
    /// The `operationId` as written. Without one, the tool's name, such as `get_orders_by_id`.
    pub fn id(&self) -> &str {
        self.text("operationId").unwrap_or(&self.name)
    }

    /// The HTTP method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// Whether the method promises to change nothing: `GET`, `HEAD`, `OPTIONS`, `TRACE` or `QUERY`.
    pub fn is_read_only(&self) -> bool {
        only_reads(&self.method)
    }

    /// The path template, such as `/orders/{id}`.
    pub fn path(&self) -> &str {
        self.path
    }

    /// Whether the operation has this tag.
    pub fn has_tag(&self, tag: &str) -> bool {
        // Unquoted in YAML, a tag such as `2024` is a number.
        let is_tag = |listed: &Value| listed == tag || (listed.is_number() && listed.to_string().as_str() == tag);
        items(self.own.field("tags")).iter().any(is_tag)
    }

    /// The Operation Object, for fields such as `deprecated`, `security` and `x-…`.
    pub fn definition(&self) -> &Value {
        self.own.0.last().copied().unwrap_or(&Value::Null)
    }
}

impl<'a> Layers<'a> {
    /// Also returns why the last layer is not the object itself, if it is not.
    fn of(document: &'a Value, value: &'a Value) -> (Self, Option<ImportError>) {
        let mut layers = Vec::new();
        let error = match follow(document, value, |layer| layers.push(layer)) {
            Ok(last) if last.is_object() => None,
            Ok(_) => Some(ImportError::NotObject),
            Err(error) => Some(error.into()),
        };
        (Self(layers), error)
    }

    /// Null if there is no such field.
    pub(super) fn field(&self, name: &str) -> &'a Value {
        self.0.iter().find_map(|layer| layer.get(name)).unwrap_or(&Value::Null)
    }

    /// The names of the fields that are neither extensions nor `known`.
    pub(super) fn unknown(&self, known: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let names = self.0.iter().copied().flat_map(entries);
        names
            .map(|(name, _)| name.as_str())
            .filter(|name| *name != "$ref" && !name.starts_with("x-") && !known(name))
            .collect()
    }
}

impl<'a> Contents<'a> {
    pub(super) fn of(document: &'a Value) -> Result<Self, DocumentError> {
        let version = Version::of(document)?;
        let (paths, error) = Layers::of(document, &document["paths"]);
        if let Some(error) = error {
            return Err(DocumentError::Paths(error));
        }
        let mut contents = Self::default();
        for path in paths.unknown(|_| false) {
            match Layers::of(document, paths.field(path)) {
                (item, None) => contents.add_path(document, version, path, &item),
                // An empty path is how a document hides its operations.
                _ if paths.field(path).is_null() => {}
                (_, Some(error)) => contents.unreadable.push((path, error)),
            }
        }
        assign_names(&mut contents.operations);
        Ok(contents)
    }

    fn add_path(&mut self, document: &'a Value, version: Version, path: &'a str, item: &Layers<'a>) {
        let is_3_2 = version == Version::OpenApi32;
        let is_known = |name: &str| {
            METHODS.contains(&name) || OTHER_PATH_FIELDS.contains(&name) || (is_3_2 && METHODS_OF_3_2.contains(&name))
        };
        for name in item.unknown(is_known) {
            self.warnings.push(format!(
                "the OpenAPI path `{path}` has `{name}`, which is skipped: it is no method in this version of OpenAPI"
            ));
        }
        let mut methods: Vec<_> = METHODS
            .iter()
            .map(|key| (key.to_uppercase(), item.field(key)))
            .collect();
        if is_3_2 {
            methods.push(("QUERY".into(), item.field("query")));
            let additional = entries(item.field("additionalOperations"));
            methods.extend(additional.map(|(method, definition)| (method.clone(), definition)));
        }
        for (method, definition) in methods.into_iter().filter(|(_, definition)| !definition.is_null()) {
            let Ok(method) = method.parse() else {
                self.unreadable.push((path, ImportError::BadMethod(method)));
                continue;
            };
            let (own, error) = Layers::of(document, definition);
            self.operations.push(Operation {
                document,
                version,
                item: item.clone(),
                own,
                error,
                method,
                path,
                name: String::new(),
            });
        }
    }
}

impl<'a> Operation<'a> {
    /// A field of the operation, unless it is missing or blank.
    fn text(&self, field: &str) -> Option<&'a str> {
        self.own.field(field).as_str().filter(|text| !text.trim().is_empty())
    }

    /// The path without the query or the fragment by which some documents tell operations apart, and that query.
    pub(super) fn path_and_query(&self) -> (&'a str, &'a str) {
        let sent = self.path.split('#').next().unwrap_or_default();
        sent.split_once('?').unwrap_or((sent, ""))
    }

    pub(super) fn description(&self) -> String {
        let of_path = |field| self.item.field(field).as_str();
        let [summary, details] = ["summary", "description"].map(|field| self.text(field).map(str::trim));
        let text = match (summary, details) {
            (Some(summary), Some(details)) if !details.starts_with(summary) => format!("{summary}\n\n{details}"),
            (_, Some(text)) | (Some(text), _) => text.into(),
            (None, None) => {
                let text = of_path("summary").or(of_path("description")).unwrap_or_default();
                format!("{} {}\n\n{text}", self.method, self.path).trim().into()
            }
        };
        if self.own.field("deprecated") == true {
            format!("Deprecated. {text}")
        } else {
            text
        }
    }
}

/// Names each operation's tool. This looks at the whole document, so a name does not depend on what is chosen.
fn assign_names(operations: &mut [Operation<'_>]) {
    for operation in &mut *operations {
        let by_id = operation.text("operationId").and_then(from_id);
        operation.name = by_id.unwrap_or_else(|| from_path(&operation.method, operation.path));
    }
    rename_duplicates(operations, |operation| from_path(&operation.method, operation.path));
    rename_duplicates(operations, |operation| {
        let source = [operation.method.as_str(), operation.path].concat();
        tool_with_digest(&operation.name, &source)
    });
}

fn rename_duplicates(operations: &mut [Operation<'_>], rename: impl Fn(&Operation<'_>) -> String) {
    let mut uses = HashMap::<String, usize>::new();
    for operation in &*operations {
        *uses.entry(operation.name.clone()).or_default() += 1;
    }
    for operation in operations {
        if uses[&operation.name] > 1 {
            operation.name = rename(operation);
        }
    }
}

/// As in `` `getOrder` (GET /orders/{id}) ``.
impl fmt::Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({} {})", self.id(), self.method, self.path)
    }
}

impl fmt::Debug for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Operation({self})")
    }
}
