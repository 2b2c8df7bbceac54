//! Items that differ by caller, and change while serving.

mod cache;
mod catalog;
mod load;
mod source;

pub use catalog::Catalog;
pub(crate) use load::Recipe;
pub(crate) use source::{Catalogs, Pick, SOURCE_DEADLINE, Source};
