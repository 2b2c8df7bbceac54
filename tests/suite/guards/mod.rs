//! Guards on arguments and results.

mod built_in;
mod conversation;
mod scanning;
