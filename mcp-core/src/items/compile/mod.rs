//! Checks definitions, and turns them into the entries of a registry.

mod apps;
mod check;
mod compiler;
mod contracts;
mod draft;
mod filter;
#[cfg(feature = "skills")]
mod front_matter;
mod kinds;
mod report;
#[cfg(feature = "skills")]
mod skill;

pub(crate) use apps::APPS_EXTENSION;
pub(crate) use compiler::{Compiler, TaskRules};
pub(crate) use draft::{Definition, Draft};
pub(crate) use filter::{ListKind, ToolFilter};
pub use report::BuildError;
pub(crate) use report::Report;
