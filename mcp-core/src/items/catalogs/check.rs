//! Checks a catalog's definitions before they are saved.

use std::panic::Location;

use super::load::Purpose;
use crate::handler::context::CallInfo;
use crate::items::compile::{BuildError, Report};
use crate::items::group::Group;
use crate::items::inventory::Inventory;
use crate::support::limits::Owner;

impl Inventory {
    /// The work takes `owner`'s turn on a blocking thread.
    pub(crate) async fn check_catalog<S>(&self, group: Group<S>, owner: &Owner) -> Result<(), BuildError> {
        let Some(recipe) = self.rules.recipe.clone() else {
            return refuse("this server has no catalogs");
        };
        let (drafts, report) = group.finish();
        let check = move || match recipe.compile_all(drafts, report, Purpose::Checking) {
            Ok((_, mistakes)) => mistakes.map_or(Ok(()), Err),
            Err(_) => refuse("the definitions are too many or too large together; remove some"),
        };
        self.rules.threads.run(owner, check).await
    }
}

fn refuse(mistake: &str) -> Result<(), BuildError> {
    let mut report = Report::default();
    report.mistake(Location::caller(), mistake);
    report.into_catalog_mistakes().map_or(Ok(()), Err)
}

impl CallInfo {
    /// Like [`Server::check_catalog`](crate::Server::check_catalog), for a tool that saves its caller's definitions.
    pub async fn check_catalog<S>(&self, group: Group<S>) -> Result<(), BuildError> {
        match Inventory::of(self) {
            Ok(inventory) => inventory.check_catalog(group, self.origin.owner()).await,
            Err(error) => refuse(&error.to_string()),
        }
    }
}
