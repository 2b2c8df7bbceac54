//! The manual, apart from its doctests, which `src/manual.rs` runs.

mod links;
