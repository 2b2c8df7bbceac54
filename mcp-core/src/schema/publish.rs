//! Takes out of a published schema the keywords that some client or host refuses, or reads in its own way.
//!
//! The enforced schema keeps them. So a limit that has no other spelling is put into words in the description.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::portable::{Use, items_allowing};
use super::walk::{self, Keywords, list};
use super::{Object, dialect, formats};

/// Marks an optional field that is accepted, and that clients are not told of.
pub(crate) const UNPUBLISHED: &str = "x-mcp-tower-unpublished";

/// What was taken out of a schema, and is worth a warning.
#[derive(Default)]
pub(crate) struct Removed {
    /// The patterns that are now only described.
    pub(super) patterns: Vec<String>,
    pub(super) has_empty_enum: bool,
}

/// Rewrites `schema` at every depth.
pub(super) fn simplify(schema: &mut Object, usage: Use) -> Removed {
    let mut simplifier = Simplifier {
        usage,
        removed: Removed::default(),
        loosenings: 0,
    };
    simplifier.schema(schema);
    simplifier.removed
}

/// Adds a sentence to the description.
pub(super) fn note(schema: &mut Object, sentence: String) {
    match schema.get_mut("description") {
        Some(Value::String(description)) if !description.is_empty() => {
            description.push('\n');
            description.push_str(&sentence);
        }
        _ => _ = schema.insert("description".into(), sentence.into()),
    }
}

pub(super) fn pattern_in_words(pattern: &str) -> String {
    format!("Must match the regular expression {pattern}")
}

pub(super) fn format_in_words(format: &str) -> String {
    format!("Format: {}", formats::describe(format))
}

struct Simplifier {
    usage: Use,
    removed: Removed,
    /// How many limits have been put into words.
    loosenings: usize,
}

impl Simplifier {
    fn schema(&mut self, schema: &mut Object) {
        drop_unpublished(schema);
        self.children(schema);
        self.format(schema);
        self.pattern(schema);
        self.pattern_properties(schema);
        self.choices(schema);
        open_tuple(schema);
        // JavaScript divides floats, and so finds that 0.07 is no multiple of 0.01.
        if schema.get("multipleOf").is_some_and(Value::is_f64)
            && let Some(step) = schema.remove("multipleOf")
        {
            self.loosen(schema, format!("Must be a multiple of {step}"));
        }
        if self.usage != Use::Output && schema.get("default").is_some_and(Value::is_null) {
            // A client may fill it in, and so clear a field that was to be left alone.
            schema.remove("default");
        }
    }

    fn children(&mut self, schema: &mut Object) {
        let mut unsound: Vec<&str> = Vec::new();
        for (keyword, value) in schema.iter_mut() {
            let before = self.loosenings;
            for child in walk::within_mut(keyword, value) {
                if let Value::Object(child) = child {
                    self.schema(child);
                }
                respell_trivial(keyword, child);
            }
            // A looser condition can make the whole stricter.
            match keyword.as_str() {
                _ if self.loosenings == before => {}
                "not" => unsound.push("not"),
                "if" => unsound.extend(["if", "then", "else"]),
                "contains" => unsound.push("maxContains"),
                _ => {}
            }
        }
        let count = schema.len();
        for keyword in unsound {
            schema.remove(keyword);
        }
        if schema.len() < count {
            self.loosen(schema, "The server checks further conditions.".into());
        }
    }

    fn loosen(&mut self, schema: &mut Object, words: String) {
        self.loosenings += 1;
        note(schema, words);
    }

    fn format(&mut self, schema: &mut Object) {
        let Some(Value::String(format)) = schema.get("format") else {
            return;
        };
        let is_numeric = |name: &Value| name == "integer" || name == "number";
        if schema.get("type").is_some_and(is_numeric) || list(schema, "type").iter().any(is_numeric) {
            schema.remove("format");
            return;
        }
        let is_kept = match self.usage {
            Use::Output => formats::is_agreed(format),
            Use::Input | Use::Form => formats::is_standard(format),
        };
        if !is_kept {
            let words = format_in_words(format);
            schema.remove("format");
            self.loosen(schema, words);
        }
    }

    fn pattern(&mut self, schema: &mut Object) {
        let Some(Value::String(source)) = schema.get_mut("pattern") else {
            return;
        };
        if let Some(portable) = dialect::portable(source) {
            *source = portable;
            return;
        }
        let source = std::mem::take(source);
        schema.remove("pattern");
        self.loosen(schema, pattern_in_words(&source));
        self.removed.patterns.push(source);
    }

    fn pattern_properties(&mut self, schema: &mut Object) {
        let Some(Value::Object(named)) = schema.remove("patternProperties") else {
            return;
        };
        let Some(field) = named.values().next() else { return };
        let mut sources: Vec<_> = named.keys().map(String::as_str).collect();
        sources.sort_unstable();
        let sources = sources.join(" or ");
        // A map with keys of one form, such as numbers.
        if schema.is_closed() && named.values().all(|other| other == field) {
            let mut field = field.clone();
            respell_trivial("additionalProperties", &mut field);
            schema.insert("additionalProperties".into(), field);
            return self.loosen(schema, format!("Each key must match the regular expression {sources}"));
        }
        let respell = |(source, field): (String, Value)| Some((dialect::portable(&source)?, field));
        if let Some(portable) = named.into_iter().map(respell).collect::<Option<Object>>() {
            schema.insert("patternProperties".into(), portable.into());
            return;
        }
        schema.remove("additionalProperties");
        self.loosen(
            schema,
            format!("The server checks the fields whose names match {sources}"),
        );
        self.removed.patterns.push(sources);
    }

    fn choices(&mut self, schema: &mut Object) {
        let Some(Value::Array(values)) = schema.get_mut("enum") else {
            return;
        };
        let mut seen = HashSet::new();
        let is_new: Vec<_> = values.iter().map(|value| seen.insert(value)).collect();
        let mut is_new = is_new.into_iter();
        values.retain(|_| is_new.next() == Some(true));
        if values.is_empty() {
            self.removed.has_empty_enum = true;
            schema.remove("enum");
            schema.insert("not".into(), json!({}));
        } else if self.usage != Use::Output
            && let Some((least, most)) = as_range(values)
            && !schema.contains_key("minimum")
            && !schema.contains_key("maximum")
        {
            schema.remove("enum");
            schema.insert("type".into(), "integer".into());
            schema.insert("minimum".into(), least.into());
            schema.insert("maximum".into(), most.into());
        }
    }
}

fn drop_unpublished(schema: &mut Object) {
    let Some(Value::Object(fields)) = schema.get_mut("properties") else {
        return;
    };
    let is_marked = |field: &mut Value| {
        field
            .as_object_mut()
            .is_some_and(|field| field.remove(UNPUBLISHED).is_some())
    };
    let marked = fields
        .iter_mut()
        .filter_map(|(name, field)| is_marked(field).then(|| name.clone()));
    let mut marked: HashSet<_> = marked.collect();
    if marked.is_empty() {
        return;
    }
    // Another part of the object may have required it.
    for name in schema.required() {
        marked.remove(name);
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.retain(|name, _| !marked.contains(name));
    }
}

/// The ends of the range, if these distinct values are all the integers in one.
fn as_range(values: &[Value]) -> Option<(i64, i64)> {
    let integers: Vec<_> = values.iter().map(Value::as_i64).collect::<Option<_>>()?;
    let least = *integers.iter().min()?;
    let most = *integers.iter().max()?;
    (most.abs_diff(least) == integers.len() as u64 - 1).then_some((least, most))
}

/// Clients want a boolean for "any other field" and "no other field", and an object everywhere else.
fn respell_trivial(keyword: &str, schema: &mut Value) {
    match (keyword, &*schema) {
        ("additionalProperties", Value::Object(keywords)) if keywords.is_empty() => *schema = true.into(),
        ("additionalProperties" | "additionalItems" | "unevaluatedItems", _) => {}
        (_, Value::Bool(false)) => *schema = json!({ "not": {} }),
        _ => {}
    }
}

/// A client that knows only draft 7 ignores `prefixItems`, and holds every item to `items`.
fn open_tuple(schema: &mut Object) {
    let members = list(schema, "prefixItems");
    let length = members.len() as u64;
    let max_items = schema.get("maxItems").and_then(Value::as_u64);
    let Some(further) = schema.get("items") else { return };
    if members.is_empty() || max_items == Some(length) {
        return;
    }
    let mut forms = members.to_vec();
    if *further == json!({ "not": {} }) {
        schema.insert("maxItems".into(), max_items.unwrap_or(length).min(length).into());
    } else {
        forms.push(further.clone());
        note(schema, "The server checks the items after the listed ones.".into());
    }
    schema.insert("items".into(), items_allowing(forms).into());
}
