//! Connections to other machines.

pub(crate) mod tls;
