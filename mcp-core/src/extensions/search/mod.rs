//! The two ordinary tools through which a model finds and calls the tools of a catalog too large to list.

mod index;
mod terms;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Extension;
use crate::handler::caller::Caller;
use crate::handler::context::Context;
use crate::handler::error::Error;
use crate::handler::item::{Item, ItemKind};
use crate::handler::output::{Json, Reply};
use crate::items::compile::Draft;
use crate::items::definition::Tool;
use crate::items::group::Group;
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::run::Target;

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
const DEFAULT_LIMIT: u8 = 5;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// What you want to do, in a few words, or a tool's name.
    #[schemars(length(max = 2000))]
    query: String,
    /// How many tools to return. The default is 5.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<u8>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    /// The best match comes first.
    tools: Vec<FoundTool>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FoundTool {
    name: String,
    description: String,
    input_schema: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
struct Call {
    /// The name that search_tools gave.
    name: String,
    /// The arguments, as that tool's input schema describes them.
    arguments: Option<Map<String, Value>>,
}

pub(crate) struct ToolSearch;

impl Extension for ToolSearch {
    fn items(self: Arc<Self>, entries: &[Entry], _: bool) -> Vec<Draft> {
        let has_public_tools = entries.iter().any(|entry| entry.tool().is_some() && entry.item.public);
        let tool = |name, description| {
            let tool = Tool::new(name, description);
            if has_public_tools { tool.public() } else { tool }
        };
        let searching = "Find tools by what they do. This server has more than it lists. Run one with call_tool.";
        // It keeps the hints of a tool that may destroy, so that no host approves a write as if it were a read.
        let calling = "Run a tool that search_tools has found. That tool may change or delete data.";
        let tools = Group::new()
            .tool(tool(SEARCH, searching).read_only(), search)
            .tool(tool(CALL, calling), call);
        tools.drafts
    }

    /// If `target` is a call of `call_tool`, the call that it stands for. The request is then answered as that one would
    /// be, with its confirmation, scope challenge, task and audit.
    fn redirect(&self, target: &Target, caller: Option<&Caller>) -> Option<Target> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Sent<'a> {
            name: String,
            #[serde(borrow)]
            arguments: Option<&'a RawValue>,
        }

        let is_visible = |target: &Target| target.entry.as_ref().is_some_and(|entry| entry.is_visible_to(caller));
        let item = &target.entry.as_ref()?.item;
        let sent = target.arguments.as_ref().filter(|sent| sent.starts_with('{'))?;
        if item.kind != ItemKind::Tool || item.name() != CALL || !is_visible(target) {
            return None;
        }
        let Sent { name, arguments } = serde_json::from_str(sent).ok()?;
        let arguments = arguments.map_or("{}", RawValue::get).to_owned();
        let named = Target::named(&target.inventory, ItemKind::Tool, &name).with_arguments(arguments.into());
        (is_visible(&named) && is_for_model(&named.entry.as_ref()?.item)).then_some(named)
    }
}

/// False of a tool that only a page should call.
fn is_for_model(tool: &Item) -> bool {
    let audience = tool.meta("ui").and_then(|ui| ui["visibility"].as_array());
    audience.is_none_or(|audience| audience.iter().any(|who| who == "model"))
}

async fn search(Search { query, limit }: Search, cx: Context) -> Result<Json<Found>, Error> {
    let (inventory, caller) = (Inventory::of(&cx)?, cx.origin.caller.clone());
    let threads = inventory.rules.threads.clone();
    let find = move || {
        index::search(&inventory.registry, &query)
            .filter(|entry| is_for_model(&entry.item) && entry.is_visible_to(caller.as_ref()))
            .filter(|entry| ![SEARCH, CALL].contains(&entry.item.name()))
            .take(limit.unwrap_or(DEFAULT_LIMIT).into())
            .map(|entry| serde_json::from_str(&entry.listed))
            .collect::<Result<_, _>>()
    };
    let tools = threads.run(cx.origin.owner(), find).await?;
    Ok(Json(Found { tools }))
}

/// Only a call that was not redirected comes here: one by another tool, a repaired one, or one of no known tool.
async fn call(Call { name, arguments }: Call, cx: Context) -> Result<Reply, Error> {
    // A host that keeps a page's tool from the model sees only `call_tool` here.
    let is_for_page = |item: &Item| item.kind == ItemKind::Tool && item.name() == name && !is_for_model(item);
    if cx.visible_items().any(is_for_page) {
        return Err(Error::not_found());
    }
    cx.call_tool(&name, arguments.unwrap_or_default()).await
}
