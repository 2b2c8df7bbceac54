//! What a check found.

use std::fmt;
use std::path::Path;

use super::file::FileError;

/// The changes that may matter to a client, a sentence each.
#[derive(Default)]
pub(super) struct Findings {
    breaking: Vec<String>,
    unjudged: Vec<String>,
}

impl Findings {
    pub(super) fn breaks(&mut self, finding: String) {
        self.breaking.push(finding);
    }

    pub(super) fn cannot_judge(&mut self, finding: String) {
        self.unjudged.push(finding);
    }

    pub(super) fn len(&self) -> usize {
        self.breaking.len() + self.unjudged.len()
    }

    pub(super) fn append(&mut self, other: Self) {
        self.breaking.extend(other.breaking);
        self.unjudged.extend(other.unjudged);
    }

    pub(super) fn into_result(mut self, path: &Path) -> Result<(), ContractError> {
        if self.len() == 0 {
            return Ok(());
        }
        for findings in [&mut self.breaking, &mut self.unjudged] {
            findings.sort();
            findings.dedup();
        }
        Err(ContractError {
            summary: format!("the server no longer keeps the contract in {}", path.display()),
            findings: self,
        })
    }
}

/// Why [`Contract::check`](super::Contract::check) failed. It prints every finding, also through `unwrap` and `?`.
pub struct ContractError {
    summary: String,
    findings: Findings,
}

impl ContractError {
    pub(super) fn unusable(path: &Path, error: &FileError) -> Self {
        Self {
            summary: format!("cannot check the contract in {}: {error}", path.display()),
            findings: Findings::default(),
        }
    }

    /// The changes that would break a client. Each names the item and the field.
    pub fn breaking(&self) -> &[String] {
        &self.findings.breaking
    }

    /// The changes that a person must judge, such as one pattern instead of another.
    pub fn unjudged(&self) -> &[String] {
        &self.findings.unjudged
    }
}

impl fmt::Display for ContractError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        for finding in self.breaking() {
            write!(f, "\n  breaking: {finding}")?;
        }
        for finding in self.unjudged() {
            write!(f, "\n  cannot judge: {finding}")?;
        }
        if self.findings.len() > 0 {
            f.write_str("\nif these changes are meant, save the contract again")?;
        }
        Ok(())
    }
}

impl fmt::Debug for ContractError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ContractError {}
