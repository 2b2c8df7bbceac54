//! What the instances of a server share. An application needs this only to write a [`Backend`] of its own.

pub(crate) mod changes;
pub(crate) mod counts;
pub(crate) mod earlier;
mod erased;
mod interface;
pub(crate) mod job;
mod lanes;
mod memory;
pub(crate) mod owner;
pub(crate) mod queue;
pub(crate) mod records;
pub(crate) mod storage;
pub(crate) mod watch;

pub(crate) use counts::RateStore;
pub(crate) use earlier::{DynTaskStore, Record, TaskStore};
pub(crate) use erased::SharedBackend;
pub use interface::{Backend, Due, Listing, Signal, Signals, Write, Written};
pub use job::Job;
pub(crate) use job::{BEFORE_RUNNING_LANE, JobError, LEASE, Status};
pub use memory::Memory;
pub(crate) use records::{RecordKey, RecordStore, Versioned};
