//! A handler's link to its application and its client.

mod ask;
mod handle;
mod info;
mod step;
mod values;

pub use handle::Context;
pub use info::CallInfo;
pub(crate) use info::{Items, Nesting, Subject};
pub(crate) use step::{record_if_room, record_provisional};
pub(crate) use values::{Lent, Values};
