//! Sends a list a page at a time.
//!
//! A cursor names the last item sent rather than its position, so it works on any instance, and an item that appears
//! or is hidden between two pages shifts nothing.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{Cache, Envelope, Message, Recipient, RpcError};

pub(crate) struct Row<'a> {
    pub(crate) section: &'static str,
    pub(crate) key: &'a str,
    pub(crate) json: Cow<'a, str>,
}

/// The last row of the page before.
pub(crate) struct Cursor {
    pub(crate) section: String,
    pub(crate) key: String,
}

impl Cursor {
    pub(crate) fn read(envelope: &Envelope) -> Result<Option<Self>, RpcError> {
        // Some clients send an empty cursor for the first page.
        let Some(cursor) = envelope.cursor()?.filter(|cursor| !cursor.is_empty()) else {
            return Ok(None);
        };
        let bytes = URL_SAFE_NO_PAD.decode(cursor).map_err(|_| bad_cursor())?;
        let text = str::from_utf8(&bytes).map_err(|_| bad_cursor())?;
        let (section, key) = text.split_once(' ').ok_or_else(bad_cursor)?;
        Ok(Some(Self {
            section: section.to_owned(),
            key: key.to_owned(),
        }))
    }

    fn after(row: &Row<'_>) -> String {
        URL_SAFE_NO_PAD.encode(format!("{} {}", row.section, row.key))
    }
}

pub(crate) fn bad_cursor() -> RpcError {
    RpcError::invalid_params("the cursor is not one of this list's; start again without it")
}

/// Replies with a page of `rows` in `field`. A row beyond the page shows that there is another.
pub(crate) fn page(to: Recipient<'_>, page_size: usize, field: &str, rows: &[Row<'_>], cache: Cache) -> Message {
    let (rows, rest) = rows.split_at(rows.len().min(page_size));
    let mut reply = to.reply(rows.iter().map(|row| row.json.len() + 1).sum());
    reply.key(field).raw("[");
    for row in rows {
        reply.separate().raw(&row.json);
    }
    reply.raw("]");
    if let Some(last) = rows.last()
        && !rest.is_empty()
    {
        reply.key("nextCursor").value(&Cursor::after(last));
    }
    reply.cache(cache);
    reply.finish()
}
