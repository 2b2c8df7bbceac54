//! For unit tests: a client that goes through the whole pipeline, with no socket.

mod backend;
mod calls;
mod client;
mod contract;
mod direct;
mod error;
#[cfg(feature = "events")]
mod events;
mod http;
mod rounds;
mod task;

pub use backend::check_backend;
pub use client::TestClient;
pub use contract::{Contract, ContractError};
pub use error::TestError;
#[cfg(feature = "events")]
pub use events::TestSubscription;
pub use task::TestTask;
