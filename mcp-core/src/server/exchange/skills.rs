//! The skills extension on the wire. Its files are read as any resource is.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::paging::{Cursor, Row, bad_cursor, page};
use super::state::Exchange;
use crate::handler::context::Origin;
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::items::definition::MANIFEST;
use crate::items::registry::{Entry, Registry};
use crate::protocol::{Cache, Envelope, Message, RpcError};
use crate::run::Target;
use crate::support::util::cut;

/// The sections that cursors name.
const SKILLS: &str = "skills";
const CHILDREN: &str = "children";

pub(super) enum Method {
    List,
    Get,
    ReadDirectory,
}

impl Method {
    /// On a server without skills the names are the application's.
    pub(super) fn of(exchange: &Exchange, envelope: &Envelope) -> Option<Self> {
        if !exchange.inventory().registry.has_skills {
            return None;
        }
        match &*envelope.method {
            "skills/list" => Some(Self::List),
            "skills/get" => Some(Self::Get),
            "resources/directory/read" => Some(Self::ReadDirectory),
            _ => None,
        }
    }

    pub(super) async fn answer(self, exchange: &Arc<Exchange>, envelope: &Envelope) -> Result<Message, Error> {
        #[derive(Deserialize)]
        struct Params {
            uri: String,
        }

        if let Some(fault) = &envelope.fault {
            return Err(RpcError::clone(fault).into());
        }
        let _place = exchange.take_permit(&exchange.settings().calls)?;
        let uri = || envelope.params("the string `uri`").map(|Params { uri }| uri);
        match self {
            Self::List => list(exchange, &after(envelope, SKILLS)?).await,
            Self::Get => get(exchange, &uri()?).await,
            Self::ReadDirectory => read_directory(exchange, &uri()?, &after(envelope, CHILDREN)?).await,
        }
    }
}

/// The URI after which a page begins.
fn after(envelope: &Envelope, section: &str) -> Result<String, RpcError> {
    match Cursor::read(envelope)? {
        None => Ok(String::new()),
        Some(cursor) if cursor.section == section => Ok(cursor.key),
        Some(_) => Err(bad_cursor()),
    }
}

async fn list(exchange: &Arc<Exchange>, after: &str) -> Result<Message, Error> {
    let resources = exchange.inventory().registry.entries(ItemKind::Resource);
    let mut skills: Vec<_> = resources
        .filter(|entry| entry.skill.is_some() && *entry.key > *after)
        .collect();
    skills.sort_by_key(|entry| &entry.key);

    let mut rows = Vec::new();
    for entry in skills {
        if let Some(json) = describe(exchange, entry).await? {
            rows.push(Row {
                section: SKILLS,
                key: &entry.key,
                json: json.into(),
            });
        }
        if rows.len() > exchange.settings().page_size {
            break;
        }
    }
    Ok(page(exchange, "skills", &rows, cache(exchange)))
}

async fn get(exchange: &Arc<Exchange>, uri: &str) -> Result<Message, Error> {
    let target = Target::resource(exchange.inventory(), uri);
    let is_manifest = |entry: &&Arc<Entry>| entry.skill.is_some() && target.name.as_ref() == Some(&entry.key);
    if let Some(entry) = target.entry.as_ref().filter(is_manifest) {
        if let Some(json) = describe(exchange, entry).await? {
            let mut reply = exchange.reply(json.len());
            reply.key("skill").raw(&json).cache(cache(exchange));
            return Ok(reply.finish());
        }
        // A caller who lacks only a scope is told which, so that it can ask for it.
        if let Err(error) = target.permit(&exchange.origin()).await
            && matches!(error.inner(), CallError::MissingScopes(_))
        {
            return Err(error);
        }
    }
    Err(unknown(exchange, "skill", uri))
}

/// A skill's entry. It must name every file, so there is none for a caller who may not read them all.
async fn describe(exchange: &Arc<Exchange>, entry: &Entry) -> Result<Option<String>, Error> {
    let (Some(skill), Some(folder)) = (&entry.skill, entry.key.strip_suffix(MANIFEST)) else {
        return Ok(None);
    };
    let mut resources = Vec::new();
    for (uri, (owner, file)) in exchange.inventory().registry.skill_files(folder) {
        if !may_read(exchange, owner, uri).await? {
            return Ok(None);
        }
        resources.push(json!({ "uri": **uri, "digest": file.digest, "size": file.bytes.len() }));
    }
    Ok(Some(format!(
        r#"{{"uri":{},"frontmatter":{},"resources":{}}}"#,
        json!(*entry.key),
        skill.front_matter,
        json!(resources)
    )))
}

/// A folder exists for a caller who may read some file under it.
async fn read_directory(exchange: &Arc<Exchange>, uri: &str, after: &str) -> Result<Message, Error> {
    let Some(usual) = Registry::usual_skill_uri(uri) else {
        return Err(unknown(exchange, "directory", uri));
    };
    let prefix = format!("{}/", usual.strip_suffix('/').unwrap_or(&usual));
    let mut children = BTreeMap::<&str, Cow<'_, str>>::new();
    for (uri, (owner, file)) in exchange.inventory().registry.skill_files(&prefix) {
        let subfolder = uri[prefix.len()..].split_once('/').map(|(name, _)| name);
        let child = subfolder.map_or(&**uri, |name| &uri[..prefix.len() + name.len()]);
        if children.contains_key(child) || !may_read(exchange, owner, uri).await? {
            continue;
        }
        let json = match subfolder {
            Some(name) => {
                let name = percent_decode_str(name).decode_utf8_lossy();
                json!({ "uri": child, "name": name, "mimeType": "inode/directory" })
                    .to_string()
                    .into()
            }
            None if *uri == owner.key => Cow::from(&owner.listed),
            None => serde_json::to_string(&file.listed(uri))?.into(),
        };
        children.insert(child, json);
    }
    if children.is_empty() {
        return Err(unknown(exchange, "directory", uri));
    }
    let remaining = children.into_iter().filter(|(key, _)| *key > after);
    let rows: Vec<_> = remaining
        .map(|(key, json)| Row {
            section: CHILDREN,
            key,
            json,
        })
        .collect();
    Ok(page(exchange, "resources", &rows, cache(exchange)))
}

async fn may_read(exchange: &Arc<Exchange>, owner: &Arc<Entry>, uri: &Arc<str>) -> Result<bool, Error> {
    let target = Target::new(exchange.inventory(), Some(owner), Some(uri.clone()));
    target.is_permitted(&exchange.origin()).await
}

/// An authorizer may decide by the request's headers, so no answer is for another caller.
fn cache(exchange: &Exchange) -> Cache {
    Cache {
        ttl: exchange.settings().list_ttl,
        public: false,
    }
}

fn unknown(exchange: &Exchange, noun: &str, uri: &str) -> Error {
    if exchange.is_restricted() {
        Error::unknown_item(exchange.caller())
    } else {
        RpcError::invalid_params(format!("unknown {noun}: {}", cut(uri, 128))).into()
    }
}
