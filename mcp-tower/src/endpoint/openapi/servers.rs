//! Notices where a document's own addresses show that requests would go astray.
//!
//! Nothing is ever sent to them, because whoever wrote the document would then choose who gets the credentials.

use std::collections::HashSet;

use http::Uri;
use serde_json::Value;

use super::operation::Operation;
use crate::endpoint::reference::items;

fn urls(servers: &Value) -> Vec<&str> {
    let urls = items(servers).iter().filter_map(|server| server["url"].as_str());
    urls.map(|url| url.trim_end_matches('/')).collect()
}

/// The servers that an operation lists for itself, or else the document's.
fn servers_of<'a>(operation: &Operation<'a>) -> Vec<&'a str> {
    let lists = [
        operation.own.field("servers"),
        operation.item.field("servers"),
        &operation.document["servers"],
    ];
    lists
        .into_iter()
        .map(urls)
        .find(|list| !list.is_empty())
        .unwrap_or_default()
}

/// The addresses of the server that requests are sent to.
pub(super) struct Destination<'a> {
    addresses: HashSet<&'a str>,
    /// Whether the document has the base URL. One that it lacks may be a gateway to all of its servers.
    pub(super) is_certain: bool,
}

impl<'a> Destination<'a> {
    /// There is no `base_url` in process.
    pub(super) fn of(document: &'a Value, operations: &[Operation<'a>], base_url: Option<&str>) -> Self {
        let common = urls(&document["servers"]);
        let is_base = |url: &&str| base_url.is_some_and(|base_url| url.eq_ignore_ascii_case(base_url));
        let lists = operations.iter().map(servers_of).chain([common.clone()]);
        let mut addresses: HashSet<_> = lists.filter(|list| list.iter().any(is_base)).flatten().collect();
        let is_certain = !addresses.is_empty();
        if !is_certain {
            addresses.extend(common);
        }
        Self { addresses, is_certain }
    }

    /// The address of an operation that is served somewhere else.
    pub(super) fn elsewhere<'o>(&self, operation: &Operation<'o>) -> Option<&'o str> {
        let own = servers_of(operation);
        let is_here = self.addresses.is_empty() || own.iter().any(|url| self.addresses.contains(url));
        if is_here { None } else { own.first().copied() }
    }
}

/// The path under which the document puts its operations, if `base_url` has none.
pub(super) fn missing_prefix<'a>(document: &'a Value, base_url: &str) -> Option<&'a str> {
    if base_url.parse::<Uri>().ok()?.path().len() > 1 {
        return None;
    }
    let mut addresses = urls(&document["servers"]);
    addresses.extend(document["basePath"].as_str());
    let prefixes: Option<Vec<_>> = addresses.into_iter().map(prefix).collect();
    prefixes?.first().copied()
}

/// The path of an address, which may be relative or have variables.
fn prefix(address: &str) -> Option<&str> {
    let rest = address.split_once("//").map_or(address, |(_, rest)| rest);
    let path = &rest[rest.find('/')?..];
    (path != "/").then_some(path)
}
