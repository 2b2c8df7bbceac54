//! Whether two schemas say the same, apart from their descriptions and the names of their definitions.

use std::collections::HashSet;
use std::ptr;

use serde_json::Value;

use super::cases::{Budget, constrains};
use crate::schema::Object;
use crate::schema::walk::{self, Holds};

/// One comparison of parts of two documents.
pub(super) struct Sameness<'a> {
    roots: (&'a Value, &'a Value),
    budget: &'a Budget,
    pending: Vec<(&'a Value, &'a Value)>,
}

impl<'a> Sameness<'a> {
    pub(super) fn new(roots: (&'a Value, &'a Value), budget: &'a Budget) -> Self {
        Self {
            roots,
            budget,
            pending: Vec::new(),
        }
    }

    pub(super) fn of_schemas(mut self, a: &'a Value, b: &'a Value) -> bool {
        self.pending.push((a, b));
        self.finish()
    }

    pub(super) fn of_objects(mut self, a: &'a Object, b: &'a Object) -> bool {
        self.objects(a, b) && self.finish()
    }

    pub(super) fn of_keyword(mut self, keyword: &str, a: &'a Object, b: &'a Object) -> bool {
        self.keyword(keyword, a, b) && self.finish()
    }

    fn finish(mut self) -> bool {
        let mut seen = HashSet::new();
        while let Some((a, b)) = self.pending.pop() {
            if !seen.insert((ptr::from_ref(a), ptr::from_ref(b))) {
                continue;
            }
            let is_same = match (a, b) {
                (Value::Object(a), Value::Object(b)) => self.objects(a, b),
                (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                    self.pending.extend(a.iter().zip(b));
                    true
                }
                _ => a == b,
            };
            if !is_same || self.budget.spend(1).is_none() {
                return false;
            }
        }
        true
    }

    fn objects(&mut self, a: &'a Object, b: &'a Object) -> bool {
        let added = b.keys().filter(|keyword| !a.contains_key(*keyword));
        let mut keywords = a.keys().chain(added).filter(|keyword| constrains(keyword));
        keywords.all(|keyword| self.keyword(keyword, a, b))
    }

    /// Compares the keyword's own data, and leaves the schemas in it for later.
    fn keyword(&mut self, keyword: &str, a: &'a Object, b: &'a Object) -> bool {
        let (Some(a), Some(b)) = (a.get(keyword), b.get(keyword)) else {
            return a.get(keyword) == b.get(keyword);
        };
        let holds = match keyword {
            // Where these lead is not worked out, so nothing is known to be the same.
            "$dynamicRef" | "$recursiveRef" => return false,
            "$ref" => {
                let target = |root, reference: &Value| walk::resolve(root, reference.as_str()?);
                let targets = target(self.roots.0, a).zip(target(self.roots.1, b));
                self.pending.extend(targets);
                return targets.is_some();
            }
            "dependencies" => Holds::Named,
            _ => walk::holds(keyword),
        };
        match (holds, a, b) {
            (Holds::Named, Value::Object(a), Value::Object(b)) => {
                let pairs = a.iter().filter_map(|(name, schema)| Some((schema, b.get(name)?)));
                self.pending.extend(pairs);
                a.len() == b.len() && a.keys().all(|name| b.contains_key(name))
            }
            (Holds::Schemas, ..) => {
                self.pending.push((a, b));
                true
            }
            _ => a == b,
        }
    }
}
