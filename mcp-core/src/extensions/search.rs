//! The two ordinary tools through which a model finds and calls the tools of a catalog too large to list.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::handler::caller::Caller;
use crate::handler::context::Context;
use crate::handler::error::Error;
use crate::handler::item::{Item, ItemKind};
use crate::handler::output::{Json, Reply};
use crate::items::definition::Tool;
use crate::items::group::Group;
use crate::run::Target;
use crate::support::limits::Threads;

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
const DEFAULT_LIMIT: u8 = 5;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// What you want to do, in a few words.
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

/// `public` says whether an anonymous caller has any tool to find.
pub(crate) fn tools(public: bool, threads: Arc<Threads>) -> Group<Arc<Threads>> {
    let tool = |name, description| {
        let tool = Tool::new(name, description);
        if public { tool.public() } else { tool }
    };
    let searching = "Find tools by what they do. This server has more than it lists. Run one with call_tool.";
    // It keeps the hints of a tool that may destroy, so that no host approves a write as if it were a read.
    let calling = "Run a tool that search_tools has found. That tool may change or delete data.";
    Group::new()
        .state(threads)
        .tool(tool(SEARCH, searching).read_only(), search)
        .tool(tool(CALL, calling), call)
}

async fn search(Search { query, limit }: Search, cx: Context<Arc<Threads>>) -> Result<Json<Found>, Error> {
    let (items, caller) = (cx.items.clone(), cx.origin.caller().cloned());
    let find = move || {
        items
            .search(caller.as_ref(), &query)
            .filter(|(name, _)| ![SEARCH, CALL].contains(name))
            .take(limit.unwrap_or(DEFAULT_LIMIT).into())
            .map(|(_, listed)| serde_json::from_str(listed))
            .collect::<Result<_, _>>()
    };
    let tools = cx.state().run(Caller::owner(cx.origin.caller()), find).await?;
    Ok(Json(Found { tools }))
}

/// Only a call that [`redirect`] passed over comes here: one by another tool, a repaired one, or one of no known tool.
async fn call(Call { name, arguments }: Call, cx: Context<Arc<Threads>>) -> Result<Reply, Error> {
    // A host that keeps a page's tool from the model sees only `call_tool` here.
    let is_for_page = |item: &Item| item.kind == ItemKind::Tool && item.name() == name && !item.is_for_model();
    if cx.visible_items().any(is_for_page) {
        return Err(Error::not_found());
    }
    cx.call_tool(&name, arguments.unwrap_or_default()).await
}

/// If `target` is a call of `call_tool`, the call that it stands for. The request is then answered as that one would
/// be, with its confirmation, scope challenge, task and audit.
pub(crate) fn redirect(target: &Target, caller: Option<&Caller>) -> Option<Target> {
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
    (is_visible(&named) && named.entry.as_ref()?.item.is_for_model()).then_some(named)
}
