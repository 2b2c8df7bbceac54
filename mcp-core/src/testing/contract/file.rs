//! The saved form of a contract.
//!
//! Format 1 is a JSON object with `format` and the four lists, and `events` if there are any. Each list is an object that holds its entries, whole and
//! as they were published, under their names or URIs. All keys are sorted.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::json::round_numbers;

pub(super) const FORMAT: u64 = 1;

/// Some editors put this before the text.
const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) type Entries = BTreeMap<String, Value>;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    pub(super) format: u64,
    pub(super) tools: Entries,
    pub(super) prompts: Entries,
    pub(super) resources: Entries,
    pub(super) resource_templates: Entries,
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    pub(super) events: Entries,
}

/// A file that cannot be compared.
#[derive(Debug, thiserror::Error)]
pub(super) enum FileError {
    #[error("there is no such file; create it with `Contract::save`")]
    NotFound,
    #[error("{0}")]
    Io(io::Error),
    #[error("it is not a contract: {0}")]
    Malformed(serde_json::Error),
    #[error("it has format {0}, and this version reads only {FORMAT}")]
    Format(Value),
    #[error("it lists nothing")]
    Empty,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self, FileError> {
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(&text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(FileError::NotFound),
            Err(error) => Err(FileError::Io(error)),
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, FileError> {
        let mut json: Value =
            serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK)).map_err(FileError::Malformed)?;
        round_numbers(&mut json);
        if let Some(format) = json.get("format").filter(|format| **format != FORMAT) {
            return Err(FileError::Format(format.clone()));
        }
        let file = Self::deserialize(json).map_err(FileError::Malformed)?;
        if file.is_empty() {
            return Err(FileError::Empty);
        }
        Ok(file)
    }

    pub(super) fn is_empty(&self) -> bool {
        [
            &self.tools,
            &self.prompts,
            &self.resources,
            &self.resource_templates,
            &self.events,
        ]
        .into_iter()
        .all(Entries::is_empty)
    }

    pub(super) fn to_text(&self) -> String {
        let mut json = json!(self);
        // Another crate in the build may have made serde_json keep the order of keys, or the digits of numbers.
        round_numbers(&mut json);
        json.sort_all_objects();
        format!("{json:#}\n")
    }
}
