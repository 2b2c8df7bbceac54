//! The skills extension on the wire. Its files are read as any resource is.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::discovery::MANIFEST;
use super::skill::{Skill, files_under};
use crate::extensions::Incoming;
use crate::handler::caller::Caller;
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::items::registry::Entry;
use crate::protocol::paging::{Cursor, Row, bad_cursor, page};
use crate::protocol::{Cache, Envelope, Message, RpcError};
use crate::run::Target;
use crate::support::uri_path::respell;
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
    pub(super) fn of(method: &str) -> Option<Self> {
        match method {
            "skills/list" => Some(Self::List),
            "skills/get" => Some(Self::Get),
            "resources/directory/read" => Some(Self::ReadDirectory),
            _ => None,
        }
    }

    pub(super) async fn answer(self, request: Incoming<'_>) -> Result<Message, Error> {
        #[derive(Deserialize)]
        struct Params {
            uri: String,
        }

        let envelope = request.envelope;
        let _permit = request.origin.take_permit(request.calls)?;
        let uri = || envelope.params("the string `uri`").map(|Params { uri }| uri);
        match self {
            Self::List => list(request, &after(envelope, SKILLS)?).await,
            Self::Get => get(request, &uri()?).await,
            Self::ReadDirectory => read_directory(request, &uri()?, &after(envelope, CHILDREN)?).await,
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

async fn list(request: Incoming<'_>, after: &str) -> Result<Message, Error> {
    let resources = request.inventory.registry.entries(ItemKind::Resource);
    let mut skills: Vec<_> = resources
        .filter(|entry| Skill::of(entry).is_some() && *entry.key > *after)
        .collect();
    skills.sort_by_key(|entry| &entry.key);

    let mut rows = Vec::new();
    for entry in skills {
        if let Some(json) = describe(request, entry).await? {
            rows.push(Row {
                section: SKILLS,
                key: &entry.key,
                json: json.into(),
            });
        }
        if rows.len() > request.page_size {
            break;
        }
    }
    Ok(reply_with_page(request, "skills", &rows))
}

async fn get(request: Incoming<'_>, uri: &str) -> Result<Message, Error> {
    let target = Target::resource(request.inventory, uri);
    let is_manifest = |entry: &&Arc<Entry>| Skill::of(entry).is_some() && target.name.as_ref() == Some(&entry.key);
    if let Some(entry) = target.entry.as_ref().filter(is_manifest) {
        if let Some(json) = describe(request, entry).await? {
            let mut reply = request.recipient.reply(json.len());
            reply.key("skill").raw(&json).cache(cache(request));
            return Ok(reply.finish());
        }
        // A caller who lacks only a scope is told which, so that it can ask for it.
        if let Err(error) = target.permit(request.origin).await
            && matches!(error.inner(), CallError::MissingScopes(_))
        {
            return Err(error);
        }
    }
    Err(unknown(request, "skill", uri))
}

/// A skill's entry. It must name every file, so there is none for a caller who may not read them all.
async fn describe(request: Incoming<'_>, entry: &Entry) -> Result<Option<String>, Error> {
    let (Some(skill), Some(folder)) = (Skill::of(entry), entry.key.strip_suffix(MANIFEST)) else {
        return Ok(None);
    };
    let mut resources = Vec::new();
    for (uri, (owner, file)) in files_under(&request.inventory.registry, folder) {
        if !may_read(request, owner, uri).await? {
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
async fn read_directory(request: Incoming<'_>, uri: &str, after: &str) -> Result<Message, Error> {
    let Some(usual) = respell(uri) else {
        return Err(unknown(request, "directory", uri));
    };
    let prefix = format!("{}/", usual.strip_suffix('/').unwrap_or(&usual));
    let mut children = BTreeMap::<&str, Cow<'_, str>>::new();
    for (uri, (owner, file)) in files_under(&request.inventory.registry, &prefix) {
        let subfolder = uri[prefix.len()..].split_once('/').map(|(name, _)| name);
        let child = subfolder.map_or(&**uri, |name| &uri[..prefix.len() + name.len()]);
        if children.contains_key(child) || !may_read(request, owner, uri).await? {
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
        return Err(unknown(request, "directory", uri));
    }
    let remaining = children.into_iter().filter(|(key, _)| *key > after);
    let rows: Vec<_> = remaining
        .map(|(key, json)| Row {
            section: CHILDREN,
            key,
            json,
        })
        .collect();
    Ok(reply_with_page(request, "resources", &rows))
}

fn reply_with_page(request: Incoming<'_>, field: &str, rows: &[Row<'_>]) -> Message {
    page(request.recipient, request.page_size, field, rows, cache(request))
}

async fn may_read(request: Incoming<'_>, owner: &Arc<Entry>, uri: &Arc<str>) -> Result<bool, Error> {
    let target = Target::new(request.inventory, Some(owner), Some(uri.clone()));
    target.is_permitted(request.origin).await
}

/// An authorizer may decide by the request's headers, so no answer is for another caller.
fn cache(request: Incoming<'_>) -> Cache {
    Cache {
        ttl: request.list_ttl,
        public: false,
    }
}

fn unknown(request: Incoming<'_>, noun: &str, uri: &str) -> Error {
    if Caller::is_restricted(request.origin.caller()) {
        Error::unknown_item(request.origin.caller())
    } else {
        RpcError::invalid_params(format!("unknown {noun}: {}", cut(uri, 128))).into()
    }
}
