//! The allow and deny lists.

use std::collections::{BTreeSet, HashSet};

use super::report::{Report, SourceLocation};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ListKind {
    Allow,
    Deny,
}

struct List {
    kind: ListKind,
    names: BTreeSet<String>,
    /// Where a wrong name is to be corrected, such as "the code".
    source: &'static str,
    location: SourceLocation,
}

/// Every list must let a tool pass, so that an operator's can only narrow those in the code.
#[derive(Default)]
pub(crate) struct ToolFilter(Vec<List>);

impl ToolFilter {
    #[track_caller]
    pub(crate) fn add(&mut self, kind: ListKind, source: &'static str, names: impl IntoIterator<Item: Into<String>>) {
        let names = names.into_iter().map(Into::into).collect();
        self.0.push(List {
            kind,
            names,
            source,
            location: std::panic::Location::caller(),
        });
    }

    pub(crate) fn passes(&self, tool: &str) -> bool {
        self.0.iter().all(|list| match list.kind {
            ListKind::Allow => list.names.contains(tool),
            ListKind::Deny => !list.names.contains(tool),
        })
    }

    /// On a server with catalogs an unknown name may be that of a tool to come.
    pub(crate) fn report_unknown(&self, tools: &HashSet<&str>, has_catalogs: bool, report: &mut Report) {
        for List {
            kind,
            names,
            source,
            location,
        } in &self.0
        {
            let list = if *kind == ListKind::Allow { "allow" } else { "deny" };
            for name in names.iter().filter(|name| !tools.contains(name.as_str())) {
                if has_catalogs {
                    report.warn(
                        location,
                        format_args!("the {list} list names `{name}`, which is not a fixed tool; check it in {source}"),
                    );
                } else {
                    report.mistake(
                        location,
                        format_args!("the {list} list names `{name}`, which is not a tool; correct it in {source}"),
                    );
                }
            }
        }
    }
}
