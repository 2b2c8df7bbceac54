//! The mistakes and warnings that building finds.

use std::fmt;
use std::panic::Location;

pub(crate) type SourceLocation = &'static Location<'static>;

/// Every mistake in some definitions, each with its fix. A server's have their location in the source. A catalog's have
/// none, and are fit to show to whoever wrote the definitions.
#[derive(Clone)]
pub struct BuildError {
    whose: &'static str,
    mistakes: Vec<String>,
}

impl BuildError {
    /// The mistakes, one line each.
    pub fn mistakes(&self) -> &[String] {
        &self.mistakes
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the {} has {} mistake{}:",
            self.whose,
            self.mistakes.len(),
            if self.mistakes.len() == 1 { "" } else { "s" }
        )?;
        self.mistakes.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for BuildError {}

#[derive(Default)]
pub(crate) struct Report {
    mistakes: Vec<(SourceLocation, String)>,
    warnings: Vec<String>,
    /// What is not served, though the rest is. That is a warning for a server, and a mistake in a catalog.
    omissions: Vec<(SourceLocation, String)>,
}

impl Report {
    pub(crate) fn mistake(&mut self, location: SourceLocation, mistake: impl fmt::Display) {
        self.mistakes.push((location, mistake.to_string()));
    }

    pub(crate) fn warn(&mut self, location: SourceLocation, warning: impl fmt::Display) {
        self.warnings.push(format!("{location}: {warning}"));
    }

    #[cfg_attr(not(feature = "skills"), expect(dead_code))]
    pub(crate) fn omit(&mut self, location: SourceLocation, omission: impl fmt::Display) {
        self.omissions.push((location, omission.to_string()));
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.mistakes.extend(other.mistakes);
        self.warnings.extend(other.warnings);
        self.omissions.extend(other.omissions);
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn mistake_count(&self) -> usize {
        self.mistakes.len()
    }

    pub(crate) fn into_catalog_mistakes(mut self) -> Option<BuildError> {
        self.mistakes.append(&mut self.omissions);
        (!self.mistakes.is_empty()).then(|| BuildError {
            whose: "catalog",
            mistakes: self.mistakes.into_iter().map(|(_, mistake)| mistake).collect(),
        })
    }

    /// Returns the warnings, unless there are mistakes. No server will then log them, so that is done here.
    pub(crate) fn finish(mut self) -> Result<Vec<String>, BuildError> {
        for (location, omission) in std::mem::take(&mut self.omissions) {
            self.warn(location, omission);
        }
        if self.mistakes.is_empty() {
            Ok(self.warnings)
        } else {
            self.warnings
                .iter()
                .for_each(|warning| tracing::warn!(target: "mcp_tower::build", "{warning}"));
            let located = |(location, mistake)| format!("{location}: {mistake}");
            Err(BuildError {
                whose: "server",
                mistakes: self.mistakes.into_iter().map(located).collect(),
            })
        }
    }
}
