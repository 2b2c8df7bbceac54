//! What callers share and can use up. [`Shares`] is the one rule, and the rest apply it.

mod budget;
mod errands;
mod permits;
mod pool;
mod shares;
mod threads;
mod turns;

pub(crate) use budget::{Budget, FREE, Hold, weight};
pub use errands::Errands;
pub(crate) use permits::{Displaced, Permit, PermitError, Permits};
pub(crate) use pool::{Charge, Pool};
pub(crate) use shares::{Owner, Shares};
pub(crate) use threads::Threads;
pub(crate) use turns::Turns;
