//! Checks definitions, and turns them into the entries of a registry.

pub(crate) mod check;
mod compiler;
mod contracts;
mod draft;
mod filter;
mod kinds;
mod recipe;
mod report;

pub(crate) use compiler::{Compiler, TaskRules, ToolPass};
pub(crate) use draft::{Definition, Draft};
pub(crate) use filter::{ListKind, ToolFilter};
pub(crate) use recipe::Recipe;
pub use report::BuildError;
pub(crate) use report::{Report, SourceLocation};
