//! Questions to the client, asked the same way in both eras.
//!
//! A question without an answer is a future that stays pending. The run notices it and drops the handler. Its origin
//! gets the answers (from the retry of a modern client, or by a request to a legacy one) and runs the handler again
//! from the start. This time the question is ready at once, and so is each step and nested call in the journal.

mod conversation;
mod journal;
mod seal;
mod types;

pub(crate) use conversation::{CONFIRMATION, Conversation, Question, Transcript};
pub(crate) use journal::{INCOMPLETE, Journal, Records, call_key, failure_key, is_call_key, is_failure_key};
pub(crate) use seal::{KeyRing, MIN_SECRET_BYTES, StateFormat, digest, fingerprint, random};
pub use types::{Answer, Root, Sampled, Sampling};
