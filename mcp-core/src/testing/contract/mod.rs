//! Saves what a server publishes, and finds the changes since then that would break a client.
//!
//! `items` compares the lists. `fit` compares two schemas, after `cases` has split each into its alternatives.

mod cases;
mod file;
mod fit;
mod items;
mod limits;
mod numbers;
mod report;
mod same;

use std::path::Path;
use std::{fs, io};

use serde_json::json;

use self::file::{Entries, File};
pub use self::report::ContractError;
use super::{TestClient, TestError};
use crate::handler::item::ItemKind;
use crate::support::util::opaque_debug;

const METHOD_NOT_FOUND: i64 = -32601;

/// The tools, prompts, resources, resource templates and event types that a server lists for one client.
///
/// [`save`](Self::save) it beside your tests when you release. [`check`](Self::check) then fails if a later change
/// would break a client that was written against the saved one.
///
/// ```no_run
/// # use mcp_core as mcp_tower;
/// use mcp_tower::testing::{Contract, TestClient};
///
/// # async fn test(server: mcp_tower::Server) -> Result<(), mcp_tower::BoxError> {
/// let contract = Contract::of(&TestClient::new(&server)).await?;
/// if std::env::var_os("SAVE_CONTRACT").is_some() {
///     contract.save("tests/contract.json")?;
/// }
/// contract.check("tests/contract.json")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Contract {
    /// As it is saved. Both sides of a check are read from text, so a float is rounded alike in both.
    text: String,
}

opaque_debug!(Contract);

impl Contract {
    /// Reads every page of every list. The resources that a template lists are data, and are left out.
    ///
    /// # Errors
    ///
    /// If a list is refused, or if all are empty, since no change could break such a contract.
    pub async fn of(client: &TestClient) -> Result<Self, TestError> {
        let file = File {
            format: file::FORMAT,
            tools: list(client, "tools/list", "tools", "name").await?,
            prompts: list(client, "prompts/list", "prompts", "name").await?,
            resources: list(client, "resources/list", "resources", "uri").await?,
            resource_templates: list(client, "resources/templates/list", "resourceTemplates", "uriTemplate").await?,
            events: match list(client, "events/list", "events", "name").await {
                // That is what an anonymous client is told of any method that the server lacks.
                Err(error) if error.code() == Some(401) => Entries::new(),
                events => events?,
            },
        };
        if file.is_empty() {
            return Err(TestError::new("the server lists nothing for this client"));
        }
        Ok(Self { text: file.to_text() })
    }

    /// Writes the contract to this file, as indented JSON in a fixed order. A missing folder is made.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        if let Some(folder) = path.as_ref().parent() {
            fs::create_dir_all(folder)?;
        }
        fs::write(path, &self.text)
    }

    /// Compares the contract with the one that was saved in this file.
    ///
    /// # Errors
    ///
    /// If a change would break a client, or cannot be judged, or if the file is missing or is not a contract.
    pub fn check(&self, path: impl AsRef<Path>) -> Result<(), ContractError> {
        let path = path.as_ref();
        let unusable = |error| ContractError::unusable(path, &error);
        let saved = File::read(path).map_err(unusable)?;
        let current = File::parse(&self.text).map_err(unusable)?;
        items::compare(&saved, &current).into_result(path)
    }
}

/// The entries in `field` of every page, each under the value of its `key`.
async fn list(client: &TestClient, method: &str, field: &str, key: &str) -> Result<Entries, TestError> {
    let mut entries = Entries::new();
    let mut params = json!({});
    loop {
        let (mut page, replied) = match client.exchange(method, params).await {
            Err(error) if error.code() == Some(METHOD_NOT_FOUND) => return Ok(entries),
            other => other?,
        };
        let inventory = replied.probe.inventory();
        let is_registered = |uri: &str| {
            let registry = inventory.as_ref().map(|inventory| &inventory.registry);
            registry.is_some_and(|registry| registry.find(ItemKind::Resource, uri).is_some())
        };
        for entry in page[field].as_array_mut().into_iter().flatten() {
            let name = entry[key].as_str().unwrap_or_default().to_owned();
            if field != "resources" || is_registered(&name) {
                entries.insert(name, entry.take());
            }
        }
        match page.get("nextCursor") {
            Some(cursor) => params = json!({ "cursor": cursor }),
            None => return Ok(entries),
        }
    }
}
