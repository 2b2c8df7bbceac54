//! Tools imported from an OpenAPI document.

mod bodies;
mod credentials;
mod documents;
mod headers;
mod nulls;
mod operations;
mod requests;
mod schemas;
mod skipping;
mod swagger;
