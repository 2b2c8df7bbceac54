//! The mistakes and warnings that building finds.

use std::fmt;
use std::panic::Location;

pub(crate) type SourceLocation = &'static Location<'static>;

/// Every mistake in a server's definitions, each with its location in the source and its fix.
#[derive(Clone)]
pub struct BuildError(Vec<String>);

impl BuildError {
    /// The mistakes, one line each.
    pub fn mistakes(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the server has {} mistake{}:",
            self.0.len(),
            if self.0.len() == 1 { "" } else { "s" }
        )?;
        self.0.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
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
    mistakes: Vec<String>,
    warnings: Vec<String>,
}

impl Report {
    pub(crate) fn mistake(&mut self, location: SourceLocation, mistake: impl fmt::Display) {
        self.mistakes.push(format!("{location}: {mistake}"));
    }

    pub(crate) fn warn(&mut self, location: SourceLocation, mistake: impl fmt::Display) {
        self.warnings.push(format!("{location}: {mistake}"));
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.mistakes.extend(other.mistakes);
        self.warnings.extend(other.warnings);
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn mistake_count(&self) -> usize {
        self.mistakes.len()
    }

    pub(crate) fn into_mistakes(self) -> Option<BuildError> {
        (!self.mistakes.is_empty()).then_some(BuildError(self.mistakes))
    }

    /// Returns the warnings, unless there are mistakes. No server will then log them, so that is done here.
    pub(crate) fn finish(self) -> Result<Vec<String>, BuildError> {
        if self.mistakes.is_empty() {
            Ok(self.warnings)
        } else {
            self.warnings
                .iter()
                .for_each(|warning| tracing::warn!(target: "mcp_tower::build", "{warning}"));
            Err(BuildError(self.mistakes))
        }
    }
}
