//! A definition with its handler, before it is checked.

use std::panic::AssertUnwindSafe;

use super::check::Check;
use super::compiler::Compiler;
use crate::handler::guard;
use crate::handler::item::{AppState, Item, ItemKind, TaskUse};
use crate::items::definition::{Common, Method, Prompt, Resource, ResourceTemplate, Tool};
use crate::items::registry::{Entry, Handler};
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
        output: Generate,
    },
    #[cfg_attr(not(feature = "events"), expect(dead_code))]
    Event {
        common: Common,
        input: Generate,
        payload: Generate,
        is_emitted: bool,
    },
    /// A resource that an extension compiles. It takes no prefix.
    #[cfg_attr(not(feature = "skills"), expect(dead_code))]
    Bundle {
        common: Common,
        uri: String,
        compile: Box<dyn FnOnce(Check<'_>) -> Option<Entry> + Send + Sync>,
    },
}

impl Definition {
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
            Self::Method { .. } | Self::Event { .. } => 0,
            Self::Bundle { uri, .. } => uri.len(),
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
            Self::Event { common, .. } | Self::Bundle { common, .. } => common,
        }
    }
}

impl Draft {
    /// `None` if nothing can be made of it, or it is skipped. Either way, the compiler's report says why.
    pub(crate) fn compile(self, compiler: &mut Compiler) -> Option<Entry> {
        let Self {
            mut definition,
            handler,
            state,
            ..
        } = self;
        if let Definition::Tool { tool, .. } = &mut definition {
            compiler.tool_passes.iter().for_each(|pass| (pass.prepare)(tool));
        }
        let (kind, uri) = match &definition {
            Definition::Tool { .. } => (ItemKind::Tool, None),
            Definition::Resource(Resource { uri, .. }) | Definition::Bundle { uri, .. } => {
                (ItemKind::Resource, Some(uri.clone()))
            }
            Definition::Template { template, .. } => (ItemKind::ResourceTemplate, Some(template.template.clone())),
            Definition::Prompt { .. } => (ItemKind::Prompt, None),
            Definition::Method { .. } => (ItemKind::Method, None),
            Definition::Event { .. } => (ItemKind::Event, None),
        };
        let (read_only, task) = match &definition {
            Definition::Tool { tool, .. } => (tool.read_only || tool.is_open_to_readers, tool.task),
            _ => (kind != ItemKind::Method, TaskUse::Never),
        };
        let common = definition.common().clone();
        let mut policy = common.policy;
        policy.guards = guard::in_order(&compiler.guards, policy.guards);
        policy.output_guards = guard::in_order(&compiler.output_guards, policy.output_guards);
        policy.interceptors.splice(..0, compiler.interceptors.iter().cloned());
        let mut check = Check {
            compiler,
            location: common.location,
            item: Item {
                kind,
                listing: common.listing,
                uri,
                public: common.public,
                read_only,
                task,
                scopes: common.scopes,
                state: AssertUnwindSafe(state),
            },
            handler,
            authorizers: common.authorizers,
            policy,
            input: None,
            output: None,
            may_skip: false,
            is_skipped: false,
        };
        check.access();
        match definition {
            Definition::Tool { tool, input, output } => check.tool(tool, input, output),
            Definition::Resource(resource) => check.resource(resource),
            Definition::Template { template, input } => check.template(template, input),
            Definition::Prompt { prompt, input, order } => check.prompt(prompt, input, order),
            Definition::Method { method, input, output } => check.method(&method, input, output),
            Definition::Event {
                input,
                payload,
                is_emitted,
                ..
            } => check.event(input, payload, is_emitted),
            Definition::Bundle { compile, .. } => compile(check),
        }
    }
}
