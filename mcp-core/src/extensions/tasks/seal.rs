//! Seals a task's parts and its note.
//!
//! Format 1 is the byte 1, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of the JSON, under the state keys. The
//! associated data binds it to its job's queue, id, caller and tool, and to its number. A note is that in base64.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::part::{Note, Part};
use crate::backend::Job;
use crate::handler::error::Error;
use crate::handler::questions::KeyRing;

const FORMAT: u8 = 1;

/// It has no keys for this process's own memory, which would have them beside it and so holds plain JSON.
pub(super) struct Sealer(pub(super) Option<Arc<KeyRing>>);

fn binding(job: &Job, what: &str) -> String {
    format!("job v1 {} {} {} {} {what}", job.queue, job.id, job.caller, job.tool)
}

impl Sealer {
    pub(super) fn seal_part(&self, job: &Job, number: u32, part: &Part) -> Result<Vec<u8>, Error> {
        self.seal(job, &number.to_string(), part)
    }

    pub(super) fn open_part(&self, job: &Job, number: u32, bytes: &[u8]) -> Result<Part, Error> {
        self.open(job, &number.to_string(), bytes)
    }

    pub(super) fn seal_note(&self, job: &Job, note: &Note) -> Result<String, Error> {
        Ok(URL_SAFE_NO_PAD.encode(self.seal(job, "note", note)?))
    }

    pub(super) fn open_note(&self, job: &Job) -> Result<Note, Error> {
        self.open(job, "note", &URL_SAFE_NO_PAD.decode(&job.note)?)
    }

    fn seal(&self, job: &Job, what: &str, value: &impl Serialize) -> Result<Vec<u8>, Error> {
        let mut json = serde_json::to_vec(value)?;
        let Some(keys) = &self.0 else {
            // Only the length is counted.
            json.shrink_to_fit();
            return Ok(json);
        };
        Ok([&[FORMAT], &*keys.seal(&json, &binding(job, what))?].concat())
    }

    fn open<T: DeserializeOwned>(&self, job: &Job, what: &str, bytes: &[u8]) -> Result<T, Error> {
        let opened;
        let json = match (&self.0, bytes) {
            (None, _) => bytes,
            (Some(keys), [FORMAT, sealed @ ..]) => {
                opened = keys.open(sealed, &binding(job, what));
                opened.as_deref().ok_or("no state key opens the task")?
            }
            _ => return Err("the task has a format that this version does not know".into()),
        };
        // As text, its UTF-8 is checked once and not in each string. Serde's message could repeat what it read.
        let value = str::from_utf8(json)
            .ok()
            .and_then(|json| serde_json::from_str(json).ok());
        Ok(value.ok_or("what is stored of the task is malformed")?)
    }
}
