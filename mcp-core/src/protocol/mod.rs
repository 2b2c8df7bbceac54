//! The protocol's vocabulary: JSON-RPC envelopes in, messages out, and everything that differs between revisions.

mod admission;
mod capability;
mod envelope;
mod log_level;
mod message;
mod op;
pub(crate) mod paging;
mod requested;
mod revision;
pub(crate) mod routing;
mod rpc_error;
mod skim;
mod wire;
mod writer;

pub use admission::AdmissionError;
pub use capability::Capability;
pub(crate) use capability::Obstacle;
pub(crate) use envelope::{Envelope, Kind};
pub use log_level::LogLevel;
pub use message::Message;
pub(crate) use op::Op;
pub use revision::Revision;
pub(crate) use rpc_error::RpcError;
pub(crate) use writer::{Cache, Recipient, Writer};
