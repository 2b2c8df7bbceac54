//! A definition with its handler, before it is checked.

use crate::handler::item::AppState;
use crate::items::definition::{Common, Method, Prompt, Resource, ResourceTemplate, Tool};
use crate::items::registry::Handler;
use crate::schema::Generate;

/// The JSON around a prompt's argument.
const ARGUMENT_BYTES: usize = 48;

/// A definition that is yet to be checked.
pub(crate) struct Draft {
    pub(crate) definition: Definition,
    pub(crate) handler: Handler,
    pub(crate) state: AppState,
    /// The size of the contents that the handler keeps in memory, as far as that is known.
    pub(crate) held_bytes: usize,
}

pub(crate) enum Definition {
    Tool {
        tool: Tool,
        input: Generate,
        output: Option<Generate>,
    },
    Resource(Resource),
    Template {
        template: ResourceTemplate,
        input: Generate,
    },
    Prompt {
        prompt: Prompt,
        input: Generate,
        order: &'static [&'static str],
    },
    Method {
        method: Method,
        input: Generate,
        output: Option<Generate>,
    },
    #[cfg(feature = "skills")]
    Skill(crate::items::definition::SkillFolder),
}

impl Definition {
    #[cfg(feature = "skills")]
    pub(crate) fn is_skill(&self) -> bool {
        matches!(self, Self::Skill(_))
    }

    /// About how many bytes of text and of given schemas it has.
    pub(crate) fn size(&mut self) -> usize {
        let own = match self {
            Self::Tool { tool, .. } => {
                let schemas = tool.input_schema.iter().chain(&tool.output_schema);
                schemas.map(|schema| schema.to_string().len()).sum()
            }
            Self::Resource(resource) => resource.uri.len(),
            Self::Template { template, .. } => template.template.len(),
            Self::Prompt { prompt, .. } => {
                let arguments = prompt.arguments.iter();
                arguments
                    .map(|argument| ARGUMENT_BYTES + argument.name.len() + argument.description.len())
                    .sum()
            }
            Self::Method { .. } => 0,
            #[cfg(feature = "skills")]
            Self::Skill(folder) => folder.path.len(),
        };
        own + serde_json::json!(self.common().listing).to_string().len()
    }

    pub(crate) fn common(&mut self) -> &mut Common {
        match self {
            Self::Tool { tool, .. } => &mut tool.common,
            Self::Resource(resource) => &mut resource.common,
            Self::Template { template, .. } => &mut template.common,
            Self::Prompt { prompt, .. } => &mut prompt.common,
            Self::Method { method, .. } => &mut method.common,
            #[cfg(feature = "skills")]
            Self::Skill(folder) => &mut folder.common,
        }
    }
}
