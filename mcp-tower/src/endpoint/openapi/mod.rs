//! Endpoints described by an OpenAPI document.
//!
//! [`operation`] lists what a document has, and [`choice`] selects from that. For each one chosen, [`signature`] and
//! [`swagger`] say what it takes and answers, and [`endpoint`] makes a route and a tool's schemas of that.

mod access;
mod anchors;
mod arguments;
mod choice;
mod detail;
mod dialect;
mod encoding;
mod endpoint;
mod error;
mod examples;
mod names;
mod operation;
mod paths;
mod request_body;
mod results;
mod schema;
mod security;
mod servers;
mod signature;
mod subtypes;
mod swagger;
#[cfg(feature = "yaml")]
mod text;
mod version;
mod warnings;

use mcp_core::Group;

pub use choice::Operations;
pub use operation::Operation;

use super::api::Api;
use super::payload::Payload;
use endpoint::Importer;
use operation::Contents;
use warnings::Warnings;

impl Api {
    /// A tool for each of the chosen operations, as if by [`tool`](Self::tool), with the document's names,
    /// descriptions and schemas.
    ///
    /// An operation that cannot be expressed fails the build, which says why, unless it is
    /// [skipped](Operations::skip_unusable). Whatever else is not served as the document says is a
    /// [warning](crate::Server::warnings).
    #[track_caller]
    pub fn import(&self, choice: Operations) -> Group {
        let mut group = Group::new();
        if let Err(error) = self.check() {
            return group.mistake(format_args!("the API {error}"));
        }
        let contents = match Contents::of(choice.document()) {
            Ok(contents) => contents,
            Err(error) => return group.mistake(error),
        };
        let operations = contents.operations.iter();
        let (chosen, others): (Vec<_>, Vec<_>) = operations.partition(|operation| choice.includes(operation));
        let importer = Importer::new(self, &choice, &contents.operations, chosen.len());
        let mut mistakes = choice.mistakes(&contents.operations, self.forwarded_headers());
        let mut warnings = Warnings::default();
        // What cannot be a tool, and why.
        let mut unusable: Vec<_> = contents
            .unreadable
            .iter()
            .map(|(path, error)| (format!("the OpenAPI path `{path}`"), error.clone()))
            .collect();
        let mut has_tools = false;
        for operation in others {
            // Its id and tags are unknown, so it may have been meant.
            if let Some(error) = &operation.error {
                warnings.add(operation, format!("cannot be chosen by its id or tags: it {error}"));
            }
        }
        for operation in chosen {
            match importer.endpoint(operation, choice.tool_for(operation)) {
                Ok(endpoint) => {
                    has_tools = true;
                    group = group.merge(self.register(endpoint.tool, endpoint.route, Payload::into_result));
                    for warning in endpoint.warnings {
                        warnings.add(operation, warning);
                    }
                }
                Err(error) => unusable.push((format!("operation {operation}"), error)),
            }
        }

        for (what, error) in unusable {
            if choice.skips_unusable && has_tools {
                group = group.warning(format_args!("{what} is skipped: it {error}"));
            } else {
                mistakes.push(format!("{what} {error}"));
            }
        }
        if contents.operations.is_empty() && mistakes.is_empty() {
            mistakes.push("no OpenAPI operation is chosen, since the document's `paths` have none".into());
        } else if !has_tools && mistakes.is_empty() {
            mistakes.push("no OpenAPI operation is chosen; name some with `id`, `tag`, `matching` or `all`".into());
        }
        let general = contents.warnings.iter().cloned().chain(importer.warning());
        for warning in general.chain(warnings.into_lines()) {
            group = group.warning(warning);
        }
        for mistake in mistakes {
            group = group.mistake(mistake);
        }
        group
    }
}
