//! Settings that an operator gives at start-up, in a file or in the environment.

mod apply;
mod backend;
mod definition;
mod error;
mod fluent;
mod load;
#[cfg(feature = "oauth")]
mod oauth;
mod secrets;
mod settings;
#[cfg(feature = "sign-in")]
mod sign_in;
mod spelling;
mod values;

pub use definition::Config;
pub use error::ConfigError;
