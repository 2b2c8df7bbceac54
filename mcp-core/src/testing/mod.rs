//! For unit tests: a client that goes through the whole pipeline, with no socket.

mod backend;
mod calls;
mod client;
mod contract;
mod direct;
mod error;
mod http;
mod rounds;
mod task;

pub use backend::check_backend;
pub use client::TestClient;
pub use contract::{Contract, ContractError};
pub use error::TestError;
pub use task::TestTask;
