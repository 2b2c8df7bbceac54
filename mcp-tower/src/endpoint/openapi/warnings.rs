//! Gathers an import's warnings, so that one which holds for many operations is given once.

use std::collections::BTreeMap;

use super::operation::Operation;

/// How many further operations a warning names.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Warnings<'a>(BTreeMap<String, Vec<&'a Operation<'a>>>);

impl<'a> Warnings<'a> {
    pub(super) fn add(&mut self, operation: &'a Operation<'a>, warning: String) {
        self.0.entry(warning).or_default().push(operation);
    }

    pub(super) fn into_lines(self) -> impl Iterator<Item = String> {
        self.0.into_iter().filter_map(|(warning, operations)| {
            let (first, others) = operations.split_first()?;
            let line = format!("operation {first} {warning}");
            let named = others.iter().take(MAX_NAMED).map(|other| format!("`{}`", other.id()));
            let named = named.collect::<Vec<_>>().join(", ");
            Some(match others.len() {
                0 => line,
                1..=MAX_NAMED => format!("{line} (also {named})"),
                all => format!("{line} (also {named} and {} more)", all - MAX_NAMED),
            })
        })
    }
}
