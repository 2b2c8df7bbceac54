//! What an application says about its tools, resources, prompts and methods, before `build()` checks it.

mod arguments;
pub(crate) mod common;
mod method;
mod prompt;
mod relay;
mod resource;
mod tool;

pub use arguments::{Arguments, NoArgs};
pub(crate) use common::{Authorizer, Common, Completer, Policy, Wording};
pub use common::{Completion, Icon};
pub use method::Method;
pub use prompt::Prompt;
pub(crate) use relay::Clearing;
pub use relay::Relay;
#[cfg(feature = "folders")]
pub(crate) use resource::Listed;
pub(crate) use resource::Lister;
pub use resource::{Resource, ResourceTemplate};
pub use tool::Tool;
