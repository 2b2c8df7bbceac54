//! Two fixed tools, an event, a folder of articles, and a catalog with a tool for each of the caller's macros.

use mcp_tower::events::{Audience, Event};
use mcp_tower::{
    BuildError, Builder, Catalog, Context, Error, Folder, Group, NoArgs, ResourceTemplate, Server, Tool, with_anyhow,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::macros::{Macro, Macros, Mistake};
use crate::tenants::tenant_of;

/// What a client is given at first. Any caller may read.
pub(crate) const READ: &str = "macros:read";
/// A client asks its user for this when it first changes a macro.
pub(crate) const WRITE: &str = "macros:write";

const DEFINED: &str = "macro.defined";

#[derive(Deserialize, Serialize, JsonSchema)]
struct Defined {
    /// The macro's name.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Remove {
    /// The macro's name.
    name: String,
}

pub(crate) fn server(macros: Macros) -> Builder<Macros> {
    let define_tool = Tool::new(
        "macro_define",
        "Give your team a tool that returns a text. It replaces a macro of the same name.",
    )
    .scope(WRITE);
    let remove_tool = Tool::new("macro_remove", "Remove one of your team's macros.").scope(WRITE);
    let defined = Event::new(DEFINED, "Someone in your team defined or replaced a macro.");
    Server::builder("helpdesk", env!("CARGO_PKG_VERSION"))
        .state(macros)
        .map_error(|mistake: &Mistake| Some(Error::tool(mistake.to_string())))
        .map_error(|mistakes: &BuildError| Some(Error::tool(mistakes.to_string())))
        // A call that was cancelled after its commit would otherwise leave the change unannounced.
        .tool(define_tool.idempotent(true).run_to_completion(), |new, cx| {
            with_anyhow(define(new, cx))
        })
        .tool(remove_tool.idempotent(true).run_to_completion(), |which, cx| {
            with_anyhow(remove(which, cx))
        })
        .event(defined, |_: &NoArgs, _: &Defined, _| true)
        .merge(articles())
        .catalogs(catalog)
}

/// Every tenant reads the same articles.
fn articles() -> Group {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/helpdesk/articles");
    let folder = std::env::var_os("HELPDESK_ARTICLES").unwrap_or(samples.into());
    let template = ResourceTemplate::new("articles:///{+path}", "articles").description("The help desk's articles.");
    Folder::new(folder).serve(template)
}

async fn define(new: Macro, cx: Context<Macros>) -> anyhow::Result<String> {
    new.check()?;
    let tenant = tenant_of(cx.caller())?;
    // Some rules are about the whole catalog, so the check gets it as it would be after the change.
    let mut macros = cx.state().list(tenant.clone()).await?;
    macros.retain(|old| old.name != new.name);
    macros.push(new.clone());
    cx.check_catalog(tools(macros)).await?;

    let (reply, name) = (format!("Defined `{}`.", new.name), new.name.clone());
    cx.state().define(tenant.clone(), new).await?;
    cx.emit(DEFINED, Audience::tenant(tenant), Defined { name }).await?;
    Ok(reply)
}

async fn remove(Remove { name }: Remove, cx: Context<Macros>) -> anyhow::Result<String> {
    let reply = format!("Removed `{name}`.");
    cx.state().remove(tenant_of(cx.caller())?, name).await?;
    Ok(reply)
}

/// Each request reads only the version. The macros are read when that has changed.
async fn catalog(cx: Context<Macros>) -> Result<Option<Catalog>, Error> {
    let tenant = tenant_of(cx.caller())?;
    let macros = cx.state().clone();
    let Some(version) = macros.version(tenant.clone()).await? else {
        return Ok(None);
    };
    let load = async move || Ok(tools(macros.list(tenant).await?));
    Ok(Some(Catalog::new("macros", version, load)))
}

fn tools(macros: Vec<Macro>) -> Group {
    let mut group = Group::new();
    for Macro {
        name,
        description,
        text,
    } in macros
    {
        group = group.tool(Tool::new(name, description).read_only(), async move |_: NoArgs, _| {
            Ok(text)
        });
    }
    group
}
