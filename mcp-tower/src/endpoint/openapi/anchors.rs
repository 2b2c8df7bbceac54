//! Rewrites each `$ref` to an `$anchor` or an `$id` as a JSON Pointer, which is all that the rest of an import follows.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use super::version::Version;
use crate::endpoint::reference::{entries, items, target};
use crate::endpoint::template::RESERVED;

pub(super) fn resolve(document: &mut Value) {
    if !Version::of(document).is_ok_and(|version| version >= Version::OpenApi31) {
        return;
    }
    let mut index = Index::default();
    index.add(document, "", &mut Vec::new());
    if index.pointers.is_empty() {
        return;
    }
    let mut changes = HashMap::new();
    for (base, reference) in index.references {
        // Documents also write `#/components/…` under an `$id`, and mean the document's.
        let pointer = locate(&index.pointers, &join(&base, reference));
        if let Some(pointer) = pointer.filter(|pointer| target(document, pointer).is_ok()) {
            changes.insert((base, reference.to_owned()), pointer);
        }
    }
    rewrite(document, "", &changes);
}

#[derive(Default)]
struct Index<'a> {
    /// By the URI of an `$id`, or by that with an anchor as its fragment.
    pointers: HashMap<String, String>,
    /// Each with its base URI.
    references: Vec<(String, &'a str)>,
}

impl<'a> Index<'a> {
    fn add(&mut self, value: &'a Value, base: &str, path: &mut Vec<Cow<'a, str>>) {
        let id = id_of(value, base);
        let base = id.as_deref().unwrap_or(base);
        let anchors = ["$anchor", "$dynamicAnchor"].map(|keyword| value[keyword].as_str());
        let anchors = anchors.into_iter().flatten().map(|anchor| format!("{base}#{anchor}"));
        for uri in anchors.chain(id.clone()) {
            self.pointers.entry(uri).or_insert_with(|| pointer(path));
        }
        if let Some(reference) = value["$ref"].as_str() {
            self.references.push((base.into(), reference));
        }
        let fields = entries(value).map(|(key, child)| (Cow::from(key), child));
        let items = items(value).iter().enumerate();
        let children = fields.chain(items.map(|(position, child)| (position.to_string().into(), child)));
        for (segment, child) in children.filter(|(_, child)| child.is_object() || child.is_array()) {
            path.push(segment);
            self.add(child, base, path);
            path.pop();
        }
    }
}

fn rewrite(value: &mut Value, base: &str, changes: &HashMap<(String, String), String>) {
    let id = id_of(value, base);
    let base = id.as_deref().unwrap_or(base);
    if let Some(Value::String(reference)) = value.get_mut("$ref")
        && let Some(pointer) = changes.get(&(base.into(), reference.clone()))
    {
        reference.clone_from(pointer);
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|child| rewrite(child, base, changes)),
        Value::Array(items) => items.iter_mut().for_each(|child| rewrite(child, base, changes)),
        _ => {}
    }
}

fn id_of(schema: &Value, base: &str) -> Option<String> {
    Some(join(base, schema["$id"].as_str()?.trim_end_matches('#')))
}

fn locate(pointers: &HashMap<String, String>, uri: &str) -> Option<String> {
    match uri.split_once('#') {
        Some((id, rest)) if rest.is_empty() || rest.starts_with('/') => Some([pointers.get(id)?, rest].concat()),
        _ => pointers.get(uri).cloned(),
    }
}

fn pointer(path: &[Cow<'_, str>]) -> String {
    let mut pointer = "#".to_owned();
    for segment in path {
        let text = segment.replace('~', "~0").replace('/', "~1");
        pointer.push('/');
        pointer.extend(utf8_percent_encode(&text, RESERVED));
    }
    pointer
}

/// RFC 3986, section 5.2, for the references that schemas have. The document's own URI is empty.
fn join(base: &str, reference: &str) -> String {
    if reference.starts_with('#') {
        return [base, reference].concat();
    }
    let start = reference.split(['/', '#']).next().unwrap_or_default();
    if start.contains(':') {
        return reference.into();
    }
    let mut segments: Vec<_> = base.split('/').collect();
    let origin = if base.contains("://") { 3 } else { 0 };
    let kept = if reference.starts_with('/') {
        0
    } else {
        segments.len() - 1
    };
    segments.truncate(kept.max(origin));
    for segment in reference.trim_start_matches('/').split('/') {
        match segment {
            "." => {}
            ".." => segments.truncate(segments.len().saturating_sub(1).max(origin)),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}
