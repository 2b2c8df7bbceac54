//! Answers one request. This is the part that knows the wire.
//!
//! ```text
//! parse -> revision -> which method? -> run the item, or list, complete, listen -> encode for the revision
//! ```
//!
//! A transport makes a [`Request`] and polls its [`Call`]. The call and the future that answers it share an `Exchange`.

mod asking;
mod call;
mod claim;
mod completion;
mod dispatch;
mod handshake;
mod invocation;
mod invoke;
mod listen;
mod lists;
mod probe;
mod request;
mod shared;
mod telemetry;

pub use call::Call;
pub use invocation::Invocation;
pub(crate) use probe::Probe;
pub use request::Request;
