//! Settings from variables and files.

mod applying;
mod forgotten;
mod loading;
