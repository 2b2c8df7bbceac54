//! Tools imported from an OpenAPI document.

mod bodies;
mod credentials;
mod discriminators;
mod documents;
mod fields;
mod headers;
mod nulls;
mod operations;
mod requests;
mod results;
mod schemas;
mod skipping;
mod swagger;
mod versions;
