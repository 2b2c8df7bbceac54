//! What an application says about its tools, resources, prompts and methods, before `build()` checks it.

mod app;
mod arguments;
mod common;
mod method;
mod prompt;
mod relay;
mod resource;
#[cfg(feature = "skills")]
mod skills;
mod tool;

pub(crate) use app::PAGE_MIME_TYPE;
pub use app::{App, DisplayMode, Permission};
pub use arguments::{Arguments, NoArgs};
pub(crate) use common::{Authorizer, Common, Completer, Policy, Wording};
pub use common::{Completion, Icon};
pub use method::Method;
pub use prompt::Prompt;
pub(crate) use relay::Clearing;
pub use relay::Relay;
pub(crate) use resource::Lister;
pub use resource::{Resource, ResourceTemplate};
#[cfg(feature = "skills")]
pub use skills::Skills;
#[cfg(feature = "skills")]
pub(crate) use skills::{MANIFEST, SkillFolder};
pub use tool::Tool;
