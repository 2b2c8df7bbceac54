//! What `mcp-tower`'s configuration changes in a builder.

use super::Builder;
use crate::extensions::tasks::Tasks;
use crate::items::compile::ListKind;
use crate::support::util::opaque_debug;

/// What a configuration does to a builder that no public method does.
pub struct Overrides<'a> {
    /// The tools to allow, unless it is empty, and where to correct a wrong name.
    pub allow: (&'static str, &'a [String]),
    /// The same for the tools to deny.
    pub deny: (&'static str, &'a [String]),
    /// Changes the settings of the server's tasks.
    pub tasks: &'a dyn Fn(Tasks) -> Tasks,
    /// Whether to refuse HTTP requests that no authenticator has seen.
    pub expects_authenticator: bool,
}

opaque_debug!(Overrides<'a>);

impl Overrides<'_> {
    /// The name of the server that is being built.
    pub fn name_of<S>(builder: &Builder<S>) -> &str {
        builder.parts.settings.name()
    }

    /// The builder with these changes.
    #[track_caller]
    pub fn apply<S>(self, mut builder: Builder<S>) -> Builder<S> {
        let parts = &mut builder.parts;
        if !self.allow.1.is_empty() {
            parts.filter.add(ListKind::Allow, self.allow.0, self.allow.1);
        }
        parts.filter.add(ListKind::Deny, self.deny.0, self.deny.1);
        parts.tasks = (self.tasks)(std::mem::take(&mut parts.tasks));
        parts.settings.expects_authenticator = self.expects_authenticator;
        builder
    }
}
