//! For unit tests: a client that goes through the whole pipeline, with no socket.

mod calls;
mod client;
mod contract;
mod direct;
mod error;
mod http;
mod rounds;
mod store;
mod task;

pub use client::TestClient;
pub use contract::{Contract, ContractError};
pub use error::TestError;
pub use store::check_task_store;
pub use task::TestTask;
