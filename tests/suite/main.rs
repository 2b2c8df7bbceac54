//! Every test that needs no outside program, in one binary so that it links once.
//!
//! Modules are named after the modules of the source that they test.

mod api;
mod apps;
mod auth;
mod backend;
mod catalogs;
mod changes;
mod compile;
mod config;
mod definition;
mod endpoint;
mod events;
mod exchange;
mod fixtures;
mod folder;
mod guards;
mod json;
mod lambda;
mod limits;
mod manual;
mod output;
mod properties;
mod protocol;
mod questions;
mod rate_limit;
mod run;
mod schema;
mod service;
mod skills;
mod stdio;
mod tasks;
mod testing;
