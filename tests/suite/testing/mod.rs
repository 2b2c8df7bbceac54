//! What users test their own servers with.

mod contract;
mod core_alone;
mod service;
mod soundness;
