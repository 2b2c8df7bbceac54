//! Items that differ by tenant and change while serving.

mod cache;
mod checking;
mod costs;
mod definitions;
mod isolation;
mod search;
mod serving;
mod sharing;

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mcp_tower::testing::TestClient;
use mcp_tower::{Builder, Caller, Catalog, Context, Error, Group, NoArgs, Server, Tool};
use serde_json::json;

use crate::fixtures::access::{Trail, column};

/// An application's database: each tenant's version and the names of its tools.
#[derive(Clone, Default)]
struct Desk {
    tenants: Arc<Mutex<HashMap<String, Rows>>>,
    loads: Trail,
}

type Rows = (u64, BTreeSet<String>);

impl Desk {
    /// Adds the tool, or removes it if it is there.
    fn toggle(&self, tenant: &str, tool: &str) {
        let mut tenants = self.tenants.lock().unwrap();
        let (version, tools) = tenants.entry(tenant.to_owned()).or_default();
        *version += 1;
        if !tools.remove(tool) {
            tools.insert(tool.to_owned());
        }
    }

    fn rows(&self, tenant: &str) -> Rows {
        self.tenants.lock().unwrap().get(tenant).cloned().unwrap_or_default()
    }

    /// A server whose tools say whose they are. A caller without a tenant has those of the tenant `""`.
    fn builder(&self) -> Builder<Self> {
        Server::builder("desk", "1.0").state(self.clone()).catalogs(source)
    }
}

async fn source(cx: Context<Desk>) -> Result<Option<Catalog>, Error> {
    let (desk, tenant) = (cx.state().clone(), cx.caller().tenant().unwrap_or_default().to_owned());
    let (version, tools) = desk.rows(&tenant);
    Ok(Some(Catalog::new("tools", version, async move || {
        desk.loads.add(&tenant);
        Ok(tools
            .iter()
            .fold(Group::new(), |group, name| group.merge(saying(tool(name), &tenant))))
    })))
}

fn tool(name: &str) -> Tool {
    Tool::new(name, "A tool.")
}

fn saying(tool: Tool, text: &str) -> Group {
    let text = text.to_owned();
    Group::new().tool(tool, async move |_: NoArgs, _| Ok(text))
}

/// A server that gives everyone this catalog.
fn serving(server: Builder, items: fn() -> Group) -> Builder {
    server.catalogs(async move |_| Ok(Some(Catalog::new("all", 0, async move || Ok(items())))))
}

fn client(server: &Server, tenant: &str) -> TestClient {
    TestClient::new(server).caller(Caller::new("ada").with_tenant(tenant))
}

async fn tools(client: &TestClient) -> Vec<String> {
    column(&client.request("tools/list", json!({})).await.unwrap()["tools"], "name")
}
