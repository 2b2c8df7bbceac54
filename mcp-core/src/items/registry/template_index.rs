//! Finds the templates that a URI might fit.

use std::collections::HashMap;

use super::uri_template::{MANY_SEGMENTS, UriTemplate};

/// A tree of segments that narrows any number of templates to the few that a URI might fit.
#[derive(Default)]
pub(super) struct TemplateIndex {
    /// Keyed by a segment's shape with everything from its first placeholder cut to `{`.
    children: HashMap<String, TemplateIndex>,
    /// The lengths of the literal text before the `{` in those keys.
    prefix_lengths: Vec<usize>,
    /// Templates that end here, or go on with a `{+…}`.
    templates: Vec<usize>,
}

impl TemplateIndex {
    pub(super) fn insert(&mut self, template: &UriTemplate, index: usize) {
        let mut node = self;
        for segment in template.path_shape().split('/') {
            let mut key = segment;
            if let Some(brace) = segment.find('{') {
                key = &segment[..=brace];
                if !node.prefix_lengths.contains(&brace) {
                    node.prefix_lengths.push(brace);
                }
            }
            node = node.children.entry(key.to_owned()).or_default();
            if segment.contains(MANY_SEGMENTS) {
                break;
            }
        }
        node.templates.push(index);
    }

    pub(super) fn candidates(&self, uri: &str) -> Vec<usize> {
        let mut found = self.along(uri);
        // A template is indexed without its `{?…}`, but with a query that it spells out.
        if let Some((path, _)) = uri.split_once('?') {
            found.extend(self.along(path));
        }
        found
    }

    fn along(&self, uri: &str) -> Vec<usize> {
        let mut found = Vec::new();
        let mut level = vec![self];
        for segment in uri.split('/') {
            level = level.into_iter().flat_map(|node| node.children_for(segment)).collect();
            found.extend(level.iter().flat_map(|node| &node.templates));
        }
        found
    }

    fn children_for(&self, segment: &str) -> impl Iterator<Item = &Self> {
        let prefixes = self.prefix_lengths.iter().filter_map(|length| segment.get(..*length));
        let patterns = prefixes.filter_map(|prefix| self.children.get(&format!("{prefix}{{")));
        // A segment that ends in a brace would find a placeholder's child a second time.
        let literal = if segment.ends_with('{') {
            None
        } else {
            self.children.get(segment)
        };
        patterns.chain(literal)
    }
}
