//! Suggestions for a prompt's argument or a template's placeholder.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::shared::Exchange;
use crate::handler::error::Error;
use crate::handler::guard;
use crate::handler::item::ItemKind;
use crate::items::definition::Completion;
use crate::items::inventory::Inventory;
use crate::protocol::{Envelope, Message};
use crate::run::Target;

/// The protocol's limit.
const MAX_VALUES: usize = 100;

#[derive(Deserialize)]
struct Params {
    r#ref: Reference,
    argument: Argument,
    context: Option<Filled>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Resource { uri: String },
}

#[derive(Deserialize)]
struct Argument {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Filled {
    arguments: Option<BTreeMap<String, String>>,
}

pub(super) async fn complete(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    let expected = "a `ref` to a prompt or resource, and an `argument` with a `name` and a `value`";
    let params: Params = envelope.params(expected)?;
    let _permit = exchange.origin.take_permit(&exchange.settings().calls)?;
    let target = params.r#ref.resolve(exchange.inventory());
    let origin = &exchange.origin;
    let entry = target.permit(origin).await?;

    let mut values = Vec::new();
    if let Some((_, completer)) = entry
        .completers()
        .iter()
        .find(|(name, _)| *name == params.argument.name)
    {
        let value = params.argument.value;
        let arguments = params.context.and_then(|context| context.arguments).unwrap_or_default();
        guard::scan_arguments(&entry.policy.guards, &json!([value, arguments]).to_string())?;
        values = completer(Completion { value, arguments }, target.hook_context(origin)).await?;
    }
    let total = values.len();
    values.truncate(MAX_VALUES);
    for value in &mut values {
        guard::review_all(&entry.policy.output_guards, value)?;
    }
    let mut reply = exchange.reply(256);
    reply
        .key("completion")
        .value(&json!({ "values": values, "total": total, "hasMore": total > MAX_VALUES }));
    Ok(reply.finish())
}

impl Reference {
    fn resolve(&self, inventory: &Arc<Inventory>) -> Target {
        match self {
            Self::Prompt { name } => Target::named(inventory, ItemKind::Prompt, name),
            Self::Resource { uri } => match Target::named(inventory, ItemKind::ResourceTemplate, uri) {
                Target { entry: None, .. } => Target::named(inventory, ItemKind::Resource, uri),
                template => template,
            },
        }
    }
}
