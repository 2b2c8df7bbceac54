//! What a value is held to while it is repaired.

use std::slice;

use serde_json::Value;

use super::node::{Node, Types, narrow};
use super::walk::Keywords;

/// One subschema, or the branches of a union that a value could be meant for.
///
/// A value that none of several branches takes as it is can be repaired without knowing which is meant.
#[derive(PartialEq)]
pub(super) enum Rule<'a> {
    One(Node<'a>),
    AnyOf(Vec<Node<'a>>),
}

impl<'a> Rule<'a> {
    pub(super) fn any_of(nodes: Vec<Node<'a>>) -> Option<Self> {
        match nodes[..] {
            [] => None,
            [only] => Some(Self::One(only)),
            _ => Some(Self::AnyOf(nodes)),
        }
    }

    /// The rule that `value` is one of `forms`, without those that it cannot be meant for.
    pub(super) fn narrowed(mut forms: Vec<Node<'a>>, value: &Value) -> Option<Self> {
        let mut leaves = Vec::new();
        let mut next = 0;
        while let Some(form) = forms.get(next).copied() {
            next += 1;
            let mut conjuncts = form.conjuncts().into_iter();
            let Some(union) = conjuncts.find(|node| node.branches().next().is_some()) else {
                leaves.push(form);
                continue;
            };
            for branch in union.branches() {
                if !forms.contains(&branch) {
                    forms.push(branch);
                }
            }
        }
        Self::any_of(narrow(leaves.into_iter(), value).ok()?)
    }

    pub(super) fn nodes(&self) -> &[Node<'a>] {
        match self {
            Self::One(node) => slice::from_ref(node),
            Self::AnyOf(nodes) => nodes,
        }
    }

    pub(super) fn types(&self) -> Types {
        Types::union(self.nodes().iter().map(|node| node.types()))
    }

    pub(super) fn field(&self, name: &str) -> Option<Self> {
        self.member(|node| node.field(name))
    }

    pub(super) fn item(&self, index: usize) -> Option<Self> {
        self.member(|node| node.item(index))
    }

    /// Whether the field `name` is listed, and may be left out.
    pub(super) fn has_optional(&self, name: &str) -> bool {
        let is_optional = |node: Node<'_>| node.schema.property(name).is_some() && !node.schema.requires(name);
        match self {
            Self::One(node) => is_optional(*node),
            Self::AnyOf(nodes) => nodes.iter().flat_map(|node| node.conjuncts()).any(is_optional),
        }
    }

    /// `None` if some branch has no rule for the member, since any value may then be right.
    fn member(&self, find: impl Fn(Node<'a>) -> Option<Node<'a>>) -> Option<Self> {
        let nodes = match self {
            Self::One(node) => return find(*node).map(Self::One),
            Self::AnyOf(nodes) => nodes,
        };
        let mut members = Vec::new();
        for node in nodes {
            let member = node.conjuncts().into_iter().find_map(&find)?;
            if !members.contains(&member) {
                members.push(member);
            }
        }
        Self::any_of(members)
    }
}
