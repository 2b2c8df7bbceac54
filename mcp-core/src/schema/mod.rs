//! From a Rust type to the schema that clients are told, and from a client's value back to the type.
//!
//! A schema goes through [`derive`], [`flatten`] and [`portable`] and ends as a [`Contract`]. The copy that
//! clients are told also goes through [`publish`], and is searched for [`hazards`]. A value that the contract rejects
//! gets one try at [`repair`], and is then explained by [`violations`].
//!
//! serde does not read a value quite as its schema says. [`untagged`], [`variants`] and [`reading`] close that gap.
//!
//! Imports point from those stages down to [`inline`], [`node`] and [`walk`], which know only the shape of a schema.

mod additional;
mod backtracking;
mod contract;
mod cost;
mod decode;
mod derive;
mod dialect;
mod effort;
mod error;
mod first_error;
mod flatten;
mod floats;
pub(crate) mod form;
mod formats;
mod hazards;
mod inline;
mod node;
mod path;
mod patterns;
mod plain;
mod portable;
mod probe;
mod publish;
mod reading;
mod repair;
mod rule;
mod unique;
mod untagged;
mod variants;
mod violations;
pub(crate) mod walk;

pub(crate) use contract::{Contract, plain_validator};
pub(crate) use cost::compiled_size;
pub(crate) use decode::{DecodeError, decode};
pub(crate) use derive::{Generate, Leniency, Schemas, Source, Wrap, field_order};
pub(crate) use error::{ArgumentsError, SchemaError};
pub(crate) use hazards::{Hazard, Hazards, Provenance};
pub use inline::References;
pub(crate) use node::is_blank;
pub(crate) use path::Path;
pub(crate) use publish::{Removed, UNPUBLISHED};

pub(crate) type Object = serde_json::Map<String, serde_json::Value>;
