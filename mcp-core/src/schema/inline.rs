//! Replaces each `$ref` with its target, and decides which must stay because they are recursive.
//!
//! Whatever rewrites a schema inlines through here as it goes: flattening in this crate, and the import of OpenAPI
//! documents in `mcp-tower`. The rewriter says what becomes of a target's keywords.

use std::collections::HashMap;

use serde_json::Value;

use super::{Object, walk};

/// Which references stay in the schema, with their targets under `$defs`.
#[derive(Clone, Copy, Debug)]
enum Keep {
    /// Every reference that leads back to itself.
    WholeCircles,
    /// Of each circle, only the reference by which it was entered.
    EntriesOfCircles,
    /// None. The rewriter must stop descending by itself.
    Nothing,
}

/// What is known about the references of one document.
#[derive(Debug)]
pub struct References<'a> {
    document: &'a Value,
    keep: Keep,
    /// Makes a name under `$defs` from the last segment of a reference.
    name_for: fn(&str) -> String,
    /// The references being inlined, each with the depth of the value that it describes.
    open: Vec<(&'a str, usize)>,
    /// The name under `$defs` of each kept reference, in the order that they were found.
    kept: Vec<(String, &'a str)>,
    leads_to_itself: HashMap<&'a str, bool>,
}

impl<'a> References<'a> {
    /// Keeps the reference by which each circle is entered, or with `keeps_circles` false, none.
    ///
    /// `name_for` makes a name under `$defs` from the last segment of a reference.
    pub fn new(document: &'a Value, keeps_circles: bool, name_for: fn(&str) -> String) -> Self {
        Self {
            document,
            keep: if keeps_circles {
                Keep::EntriesOfCircles
            } else {
                Keep::Nothing
            },
            name_for,
            open: Vec::new(),
            kept: Vec::new(),
            leads_to_itself: HashMap::new(),
        }
    }

    pub(super) fn keeping_whole_circles(document: &'a Value, name_for: fn(&str) -> String) -> Self {
        Self {
            keep: Keep::WholeCircles,
            ..Self::new(document, true, name_for)
        }
    }

    /// What a reference within `document` points at.
    pub fn resolve(document: &'a Value, reference: &str) -> Option<&'a Value> {
        walk::resolve(document, reference)
    }

    /// Returns the name under `$defs` if `reference` is kept, and its target if `rewrite` was called for that.
    ///
    /// With both, the target is the definition of the name. With neither, the target is already being inlined for the
    /// same value, and has nothing to add. `depth` is the number of objects and arrays around that value.
    pub fn inline<R: AsMut<Self>, T, E>(
        rewriter: &mut R,
        reference: &'a str,
        depth: usize,
        rewrite: impl FnOnce(&mut R) -> Result<T, E>,
    ) -> Result<(Option<String>, Option<T>), E> {
        if let Some(name) = rewriter.as_mut().keep_if_recursive(reference, depth) {
            return Ok((Some(name), None));
        }
        Ok(match Self::inline_once(rewriter, reference, depth, rewrite)? {
            Some(target) => (rewriter.as_mut().name_of(reference), Some(target)),
            None => (None, None),
        })
    }

    /// Inlines `reference` even if it is kept. Returns `None` if it is already being inlined at this depth.
    pub(super) fn inline_once<R: AsMut<Self>, T, E>(
        rewriter: &mut R,
        reference: &'a str,
        depth: usize,
        rewrite: impl FnOnce(&mut R) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        if rewriter.as_mut().open.contains(&(reference, depth)) {
            return Ok(None);
        }
        rewriter.as_mut().open.push((reference, depth));
        let target = rewrite(rewriter);
        rewriter.as_mut().open.pop();
        target.map(Some)
    }

    /// The schema that refers to `name` under `$defs`.
    pub fn to_definition(name: &str) -> Object {
        Object::from_iter([("$ref".to_owned(), format!("#/$defs/{name}").into())])
    }

    /// Each name under `$defs`, with the reference in the document that it stands for.
    pub(super) fn kept(&self) -> &[(String, &'a str)] {
        &self.kept
    }

    /// The reference in the document that a pointer into the new `$defs` stands for.
    pub(super) fn original(&self, pointer: &str) -> Option<&'a str> {
        let wanted = pointer.strip_prefix("#/$defs/")?;
        let (_, reference) = self.kept.iter().find(|(name, _)| name == wanted)?;
        Some(reference)
    }

    fn name_of(&self, reference: &str) -> Option<String> {
        let (name, _) = self.kept.iter().find(|(_, kept)| *kept == reference)?;
        Some(name.clone())
    }

    /// The name under `$defs` to refer to, or `None` if the reference is to be inlined here.
    fn keep_if_recursive(&mut self, reference: &'a str, depth: usize) -> Option<String> {
        let is_recursive = match self.keep {
            Keep::WholeCircles => {
                let known = self.leads_to_itself.entry(reference);
                *known.or_insert_with(|| leads_to_itself(self.document, reference))
            }
            // A subtype that extends the type that lists it comes back without descending. That is no recursion.
            Keep::EntriesOfCircles if self.open.contains(&(reference, depth)) => return None,
            Keep::EntriesOfCircles => self.open.iter().any(|(open, _)| *open == reference),
            Keep::Nothing => false,
        };
        let known_name = self.name_of(reference);
        if known_name.is_some() || !is_recursive {
            return known_name;
        }
        let last_segment = reference.rsplit('/').next().unwrap_or_default();
        let mut name = (self.name_for)(last_segment);
        while self.kept.iter().any(|(taken, _)| *taken == name) {
            name.push('_');
        }
        self.kept.push((name.clone(), reference));
        Some(name)
    }
}

fn leads_to_itself(document: &Value, start: &str) -> bool {
    walk::resolve(document, start).is_some_and(|target| walk::reachable(document, target).contains(start))
}
