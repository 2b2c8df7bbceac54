//! JSON text, and the rules under which every reader takes it to mean the same.
//!
//! serde_json alone does not give that. It keeps the last of two equal keys where a `RawValue` keeps both, and it
//! reads an object that starts with one of its private keys as other JSON, hidden in a string.

pub(crate) mod container_limit;
mod error;
mod finite;
mod keys;
mod number;
mod parse;
mod precision;
mod scan;
mod shared;
mod strings;
mod vet;

pub(crate) use error::{JsonError, JsonErrorKind, RESERVED, Step, without_position};
pub(crate) use finite::Finite;
pub(crate) use keys::{Keys, refuse_reserved_keys};
pub(crate) use number::{Numbers, Rounding};
pub(crate) use parse::{parse, parse_exact, read};
pub(crate) use precision::{KEEPS_DIGITS, round_numbers};
pub(crate) use scan::Scan;
pub(crate) use shared::{HoldsJson, SharedJson};
pub(crate) use strings::strings;
pub(crate) use vet::{vet, vet_exact, vet_member};
