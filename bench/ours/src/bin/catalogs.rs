//! This repository's library with a catalog for each tenant, with the same tools fixed, or with tools to search.

use std::collections::HashMap;

use bench_common::BoxError;
use mcp_tower::auth::{ApiKeys, KeyDigest, KeyStore};
use mcp_tower::{Builder, Caller, Catalog, Group, Json, McpService, Server, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const USAGE: &str = "usage: bench-catalogs tenants N | fixed N | search FILE";
const ITEMS_PER_TENANT: usize = 10;

#[derive(Deserialize, JsonSchema)]
struct Add {
    /// The first term.
    a: i64,
    /// The second term.
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    name: String,
    description: String,
    input_schema: Value,
}

/// A store, because keys that are given to `ApiKeys` one by one are all compared on each request.
struct Keys(HashMap<[u8; 32], Caller>);

impl KeyStore for Keys {
    async fn find(&self, digest: KeyDigest) -> Result<Option<Caller>, BoxError> {
        Ok(self.0.get(digest.as_bytes()).cloned())
    }
}

/// The small call's tool, and others whose schemas name the tenant, so that no two tenants can share them.
fn tools_of(tenant: &str) -> Group {
    let add = Tool::new("add", "Add two integers.");
    let mut group = Group::new().tool(add, async |Add { a, b }, _| Ok(Json(Sum { sum: a.wrapping_add(b) })));
    for n in 1..ITEMS_PER_TENANT {
        let query = json!({ "type": "string", "description": format!("What to find on shelf {n} of {tenant}.") });
        let limit = json!({ "type": "integer", "minimum": 1, "maximum": 100 });
        let schema = json!({
            "type": "object",
            "properties": { "query": query, "limit": limit },
            "required": ["query"],
        });
        let tool = Tool::new(format!("shelf_{n}"), "Search one shelf.").input_schema(schema);
        let tenant = tenant.to_owned();
        group = group.tool(tool, async move |_: Value, _| Ok(tenant));
    }
    group
}

fn with_catalogs(builder: Builder) -> Builder {
    builder.catalogs(async |cx| {
        let tenant = cx.caller().tenant().map(str::to_owned);
        Ok(tenant.map(|tenant| Catalog::new("tools", 1, async move || Ok(tools_of(&tenant)))))
    })
}

/// The key `key-N` belongs to the tenant `tenant-N`.
fn behind_keys(builder: Builder, tenants: usize) -> Result<McpService, BoxError> {
    let keys = (0..tenants).map(|n| {
        let digest = KeyDigest::of(&format!("key-{n}"));
        let caller = Caller::new("bench").with_tenant(format!("tenant-{n}"));
        (*digest.as_bytes(), caller)
    });
    Ok(McpService::new(builder.build()?).authenticator(ApiKeys::new().store(Keys(keys.collect()))))
}

/// The benchmark's 50 tools, and unlisted ones from a JSON file.
fn searchable(path: &str) -> Result<McpService, BoxError> {
    let definitions: Vec<Definition> = serde_json::from_slice(&std::fs::read(path)?)?;
    let mut group = Group::new().unlisted();
    for definition in definitions {
        let tool = Tool::new(definition.name, definition.description).input_schema(definition.input_schema);
        group = group.tool(tool, async |_: Value, _| Ok("done"));
    }
    Ok(McpService::new(
        bench_ours::builder().merge(group).tool_search().build()?,
    ))
}

fn main() -> Result<(), BoxError> {
    let mut args = std::env::args().skip(1);
    let (mode, argument) = args.next().zip(args.next()).ok_or(USAGE)?;
    let builder = Server::builder("bench", "1.0");
    let service = match mode.as_str() {
        "tenants" => behind_keys(with_catalogs(builder), argument.parse()?)?,
        "fixed" => behind_keys(builder.merge(tools_of("tenant-0")), argument.parse()?)?,
        "search" => searchable(&argument)?,
        _ => return Err(USAGE.into()),
    };
    bench_common::run(bench_ours::listen(service))
}
