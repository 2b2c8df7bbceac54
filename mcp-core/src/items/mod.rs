//! Tools, resources, prompts and methods, from their definitions to the registry that serves them.

pub(crate) mod catalogs;
pub(crate) mod compile;
pub(crate) mod definition;
#[cfg(feature = "folders")]
pub(crate) mod folder;
pub(crate) mod group;
pub(crate) mod inventory;
pub(crate) mod registry;
