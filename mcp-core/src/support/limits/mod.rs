//! What callers share and can use up. [`Shares`] is the one rule, and the rest apply it.

mod budget;
mod permits;
mod pool;
mod shares;
mod threads;

pub(crate) use budget::Hold;
pub(crate) use budget::{Budget, FREE, weight};
pub(crate) use permits::{Displaced, Permit, PermitError, Permits};
pub(crate) use pool::{Charge, Pool};
pub(crate) use shares::{Owner, Shares};
pub(crate) use threads::Threads;
