//! The checks and the list entry that are particular to a tool, a resource, a template, a prompt, a method or an event.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::check::{Check, to_json};
use crate::handler::item::TaskUse;
use crate::items::definition::{Completer, Completion, Method, Prompt, Resource, ResourceTemplate, Tool};
use crate::items::registry::{Contents, Details, Entry, EventDetails, ToolDetails, UriTemplate, is_uri};
use crate::protocol::Op;
use crate::protocol::routing::Mirrored;
use crate::schema::walk::Keywords;
use crate::schema::{Generate, Hazard, Hazards, Source, Wrap};

impl Check<'_> {
    pub(super) fn tool(mut self, tool: Tool, input_type: Generate, output_type: Option<Generate>) -> Option<Entry> {
        let mut relay = tool.relay;
        self.may_skip = relay.as_ref().is_some_and(|relay| relay.is_skippable);
        self.name_and_description();
        if let Some(mistake) = relay.as_mut().and_then(|relay| relay.output_error.take()) {
            self.bad_schema("output", mistake);
        }
        if tool.read_only && tool.destructive == Some(true) {
            self.mistake("is both read-only and destructive; remove one of the two hints");
        }
        let is_derived = tool.input_schema.is_none();
        let source = match tool.input_schema {
            Some(schema) => given(schema, tool.rewrite_input),
            None => self.derived(input_type),
        };
        let provenance = source.provenance();
        let (input, removed) = self
            .described_input(source, input_type, tool.leniency)
            .unwrap_or_default();
        let mut hazards = Hazards::of_input(&input, provenance, &removed);
        if is_derived && self.handler.untyped {
            hazards.add(Hazard::Untyped);
        }
        hazards.0.iter().for_each(|hazard| self.warn(hazard));
        let mirrored = self.schema("input", Mirrored::find(&input)).unwrap_or_default();
        let mut output = match (tool.output_schema, output_type) {
            (Some(schema), _) => self.output(given(schema, tool.rewrite_output)),
            (None, Some(output_type)) => self.output(self.derived(output_type)),
            (None, None) => None,
        };
        match self.compiler.tasks {
            _ if tool.task == TaskUse::Never => {}
            None => self.unsupported("can become a task, but the server has none", "call `Builder::tasks`"),
            Some(tasks) => {
                self.policy.timeout.get_or_insert(tasks.lifetime);
                // It is still enforced, but clients would hold the id to it.
                if tasks.has_fallback_tools {
                    output = None;
                }
            }
        }

        let mut hints = json!({
            "readOnlyHint": tool.read_only,
            "destructiveHint": tool.destructive.unwrap_or(!tool.read_only),
            "idempotentHint": tool.idempotent.unwrap_or(tool.read_only),
        });
        if let Some(open_world) = tool.open_world {
            hints["openWorldHint"] = open_world.into();
        }
        // Revision 2025-03-26 has nowhere else for a title.
        if let Some(title) = &self.item.listing.title {
            hints["title"] = title.as_str().into();
        }

        let listed = self.listed([
            ("inputSchema", Some(input)),
            ("outputSchema", output),
            ("annotations", Some(hints)),
        ]);
        let details = ToolDetails {
            output: self.output.take(),
            is_idempotent: tool.idempotent == Some(true),
            is_unlisted: tool.is_unlisted,
            relay,
            mirrored,
            extras: tool.extras,
        };
        self.finish(listed, Details::Tool(details))
    }

    pub(super) fn resource(mut self, resource: Resource) -> Option<Entry> {
        self.resource_name();
        if resource.uri.contains('{') {
            self.mistake("has a placeholder in its URI; register it with `resource_template`");
        } else if !is_uri(&resource.uri) {
            let uri = &resource.uri;
            self.mistake(format_args!(
                "has the bad URI `{uri}`; give a scheme, as in `config://app`, and no spaces"
            ));
        }
        self.unique("URI", resource.uri.clone());
        let contents = Contents {
            mime_type: resource.mime_type.clone(),
            ttl: resource.ttl,
        };
        self.finish(
            to_json(&resource.into_listed()),
            Details::Resource { contents, bundle: None },
        )
    }

    pub(super) fn template(mut self, definition: ResourceTemplate, input: Generate) -> Option<Entry> {
        self.resource_name();
        let ResourceTemplate {
            template: text,
            mime_type,
            ttl,
            lister,
            mut completers,
            ..
        } = definition;
        let template = match UriTemplate::parse(&text) {
            Ok(template) => {
                self.unique("URI pattern", template.shape().to_owned());
                Some(template)
            }
            Err(mistake) => {
                self.mistake(format_args!("has the URI `{text}`, which {mistake}"));
                None
            }
        };
        let source = match &template {
            Some(template) if self.handler.untyped => {
                let names = template.names().iter().enumerate();
                strings(names.map(|(at, name)| (name, None, at < template.path_names().len())))
            }
            _ => Source::Derived(input),
        };
        if let Some(schema) = self.input(source, input)
            && let Some(template) = &template
        {
            self.placeholders(&text, template.names(), &schema);
            completers = self.completions(&schema, completers);
        }
        let listed = self.listed([
            ("uriTemplate", Some(text.into())),
            ("mimeType", mime_type.clone().map(Value::from)),
        ]);
        let contents = Contents { mime_type, ttl };
        self.finish(
            listed,
            Details::Template {
                template: template?,
                contents,
                lister,
                completers,
            },
        )
    }

    /// Checks that a template's placeholders and the fields of its type are the same.
    fn placeholders(&mut self, template: &str, names: &[String], schema: &Value) {
        for name in names {
            if schema.property(name).is_none() {
                self.mistake(format_args!(
                    "has the placeholder `{{{name}}}`, but its type has no such field; add it"
                ));
            }
        }
        for (name, field) in schema.properties() {
            if !names.contains(name) {
                self.mistake(format_args!(
                    "has no placeholder for the field `{name}`; add `{{{name}}}` to `{template}`"
                ));
            } else if field["type"] == "object" || field["type"] == "array" {
                self.mistake(format_args!(
                    "binds `{{{name}}}` to a list or struct; use a string, number or enum"
                ));
            }
        }
    }

    pub(super) fn prompt(mut self, prompt: Prompt, input: Generate, order: &[&str]) -> Option<Entry> {
        self.name_and_description();
        let given = &prompt.arguments;
        let (source, order) = if given.is_empty() {
            (Source::Derived(input), order.to_vec())
        } else {
            let fields = given
                .iter()
                .map(|argument| (&argument.name, Some(&argument.description), argument.is_required));
            (
                strings(fields),
                given.iter().map(|argument| argument.name.as_str()).collect(),
            )
        };
        let positions: HashMap<_, _> = order.iter().copied().zip(0_usize..).collect();
        if positions.len() < given.len() {
            self.mistake("has two arguments of the same name; rename one");
        }
        let schema = self.input(source, input).unwrap_or_default();
        let mut declared: Vec<_> = schema.properties().collect();
        // Some clients take a prompt's arguments by position.
        declared.sort_by_key(|(name, _)| (positions.get(name.as_str()), *name));
        let mut arguments = Vec::new();
        for (name, field) in declared {
            if !is_scalar(field) {
                self.mistake(format_args!(
                    "has the argument `{name}`, which is not a string, number or boolean; use one of those, or a unit enum"
                ));
            }
            let mut argument = json!({ "name": name, "required": schema.requires(name) });
            for key in ["title", "description"] {
                if let Some(text) = field.get(key) {
                    argument[key] = text.clone();
                }
            }
            arguments.push(argument);
        }
        let mut completers = prompt.completers;
        if !schema.is_null() {
            completers = self.completions(&schema, completers);
        }
        let listed = self.listed([("arguments", Some(arguments.into()))]);
        self.finish(listed, Details::Prompt { completers })
    }

    pub(super) fn method(mut self, method: &Method, input: Generate, output: Generate) -> Option<Entry> {
        let name = &method.common.listing.name;
        let is_reserved = Op::of(name) != Op::Other
            || name == "resources/directory/read"
            || ["notifications/", "rpc.", "tasks/", "skills/", "events/"]
                .iter()
                .any(|prefix| name.starts_with(prefix));
        if is_reserved || name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
            self.mistake("has a name that is reserved or not printable ASCII; use one like `com.example/search`");
        }
        self.unique("name", name.clone());
        self.input(Source::Derived(input), input);
        let output = self.output(Source::Derived(output)).unwrap_or_default();
        for name in ["_meta", "resultType"] {
            if output.property(name).is_some() {
                self.mistake(format_args!(
                    "has a result with the field `{name}`, which is the protocol's; rename it"
                ));
            }
        }
        let output = self.output.take();
        self.finish(String::new(), Details::Method { output })
    }

    pub(super) fn event(mut self, input: Generate, payload: Generate, is_emitted: bool) -> Option<Entry> {
        self.name_and_description();
        if !self.compiler.takes_events {
            self.unsupported("is an event, but the server has none", "call `Builder::events`");
        }
        let input = self.input(self.derived(input), input).unwrap_or_default();
        let mirrored = self.schema("input", Mirrored::find(&input)).unwrap_or_default();
        let published = self.output(self.derived(payload));
        let payload = self.output.take();
        if payload
            .as_ref()
            .is_some_and(|payload| payload.wrap.and_then(Wrap::key).is_some())
        {
            self.mistake("has a payload that is not an object; use a struct");
        }
        let listed = self.listed([
            ("inputSchema", Some(input)),
            ("payloadSchema", published.or_else(|| Some(json!({ "type": "object" })))),
        ]);
        let details = EventDetails {
            payload: payload.map(|payload| payload.contract),
            mirrored,
            is_emitted,
        };
        self.finish(listed, Details::Event(details))
    }

    fn completions(&mut self, schema: &Value, mut completers: Vec<(String, Completer)>) -> Vec<(String, Completer)> {
        for (name, _) in &completers {
            if schema.property(name).is_none() {
                self.mistake(format_args!(
                    "completes `{name}`, which is not one of its arguments; correct the name"
                ));
            }
        }
        for (name, field) in schema.properties() {
            let has_completer = completers.iter().any(|(completed, _)| completed == name);
            if !has_completer && let Value::Array(choices) = &field["enum"] {
                completers.push((name.clone(), complete_from(choices)));
            }
        }
        completers
    }
}

/// Whether a field's value can be written as one word, from which repair reads it.
fn is_scalar(field: &Value) -> bool {
    match field["anyOf"].as_array() {
        Some(forms) => forms.iter().all(is_scalar),
        None => matches!(
            field["type"].as_str(),
            Some("string" | "number" | "integer" | "boolean")
        ),
    }
}

/// The schema of an object of strings, from each one's name, its description and whether it is required.
fn strings<'a>(fields: impl Iterator<Item = (&'a String, Option<&'a String>, bool)>) -> Source {
    let (mut properties, mut required) = (Map::new(), BTreeSet::new());
    for (name, description, is_required) in fields {
        let mut field = json!({ "type": "string" });
        if let Some(description) = description {
            field["description"] = description.as_str().into();
        }
        properties.insert(name.clone(), field);
        required.extend(is_required.then_some(name));
    }
    Source::Imported(json!({ "type": "object", "properties": properties, "required": required }))
}

/// A schema that the application gave in place of the derived one.
fn given(schema: Value, is_rewritten: bool) -> Source {
    if is_rewritten {
        Source::Imported(schema)
    } else {
        Source::Explicit(schema)
    }
}

/// Suggests the choices that start with what has been typed, in either case.
fn complete_from(choices: &[Value]) -> Completer {
    let choices: Vec<_> = choices.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    Arc::new(move |typed: Completion, _cx| {
        let start = typed.value().to_lowercase();
        let matching = choices
            .iter()
            .filter(|choice| choice.to_lowercase().starts_with(&start));
        Box::pin(std::future::ready(Ok(matching.cloned().collect())))
    })
}
