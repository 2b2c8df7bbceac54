//! Long work that outlives its request: where it is kept, and how it reaches a worker.
//!
//! An application needs only [`Tasks`](crate::Tasks). Implement [`TaskStore`] to keep tasks in your own database.
//
// A task is the replay that questions use, with its record in a store in place of `requestState`. `task` is the state
// machine, which does no I/O. `engine` serves requests, and `worker` runs one attempt.

mod attempt;
pub(crate) mod engine;
mod lease;
mod memory;
pub(crate) mod options;
mod records;
mod slots;
mod store;
mod task;
mod tools;
mod view;
mod watch;
pub(crate) mod worker;

pub(crate) use engine::{Engine, NewTask};
pub use store::{Delivery, Record, TaskQueue, TaskStore};
pub(crate) use task::{Delivered, Task};
pub(crate) use tools::{handle_text, task_tools};
pub(crate) use view::{EXTENSION, View, missing_extension, stored_result};
