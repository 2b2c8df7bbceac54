//! Items that differ by caller, and change while serving.

mod cache;
mod catalog;
mod check;
mod load;
mod source;

pub use catalog::Catalog;
pub(crate) use source::{Catalogs, Pick, SOURCE_DEADLINE, Source};
