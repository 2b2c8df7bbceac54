//! Answers one request. This is the part that knows the wire.
//!
//! ```text
//! parse -> revision -> which method? -> run the item, or list, complete, listen -> encode for the revision
//! ```
//!
//! A transport makes a [`Request`] and polls its [`Call`]. The `Exchange` between them is the origin of any run.

mod asking;
mod call;
mod completion;
mod dispatch;
mod handshake;
mod invoke;
mod listen;
mod lists;
mod memory;
mod outbox;
mod paging;
mod probe;
mod request;
mod session;
#[cfg(feature = "skills")]
mod skills;
mod state;
mod tasks;
mod telemetry;

pub use call::Call;
pub(crate) use probe::Probe;
pub(crate) use request::Host;
pub use request::Request;
pub use session::Session;
