//! Finds the subtypes that a discriminator chooses among, and the tag of each.
//!
//! JSON Schema has nothing that leads from a type to those that extend it. An input's objects are closed, so it must
//! list them as a union, or their fields could not be sent.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ptr;

use serde_json::{Value, json};

use crate::endpoint::query::scalar;
use crate::endpoint::reference::{entries, has_type, items, resolve, target};
use crate::endpoint::shape::{forms, has_any, parts, properties};

/// The core refuses a larger union that has fields beside it.
const MAX_SUBTYPES: usize = 512;

/// The extensions that give a subtype's tag in Swagger 2.0, which has no `mapping`.
const TAG_EXTENSIONS: [&str; 2] = ["x-discriminator-value", "x-ms-discriminator-value"];

/// Which of a document's named schemas extend which. It is worked out when the first discriminator is met.
#[derive(Clone, Copy)]
pub(super) struct Hierarchy<'a> {
    pub(super) document: &'a Value,
    index: &'a OnceCell<Index>,
}

/// Names by the addresses of schemas.
#[derive(Default)]
pub(super) struct Index {
    names: HashMap<*const Value, String>,
    children: HashMap<*const Value, Vec<String>>,
}

/// The types that one value may have.
pub(super) struct Subtypes<'a> {
    /// The schema that has the discriminator.
    pub(super) parent: &'a Value,
    /// The type that the value is declared to have, which is `parent` or one of its subtypes.
    pub(super) base: &'a Value,
    /// The field that names the type.
    pub(super) tag: &'a str,
    /// The keyword under which `parent` lists its subtypes, if it does.
    pub(super) union: Option<&'static str>,
    pub(super) variants: Vec<Variant<'a>>,
    /// The targets of the mapping that are not in the document.
    pub(super) missing: Vec<&'a str>,
}

pub(super) struct Variant<'a> {
    pub(super) schema: &'a Value,
    /// The values of the tag that stand for it. Empty if its own schema has the only word on that.
    pub(super) tags: Vec<Value>,
    /// A schema that demands one of them.
    pub(super) tag_schema: Value,
}

/// There are too many subtypes to list.
pub(super) struct TooManySubtypes;

pub(super) fn contains(schemas: &[&Value], schema: &Value) -> bool {
    schemas.iter().any(|listed| ptr::eq(*listed, schema))
}

/// The name of the field that a schema's discriminator reads.
pub(super) fn tag_of(schema: &Value) -> Option<&str> {
    let discriminator = schema.get("discriminator")?;
    discriminator.as_str().or(discriminator["propertyName"].as_str())
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["oneOf"]).iter().chain(items(&schema["anyOf"]))
}

pub(super) fn has_branches(schema: &Value) -> bool {
    branches(schema).next().is_some()
}

impl<'a> Hierarchy<'a> {
    pub(super) fn new(document: &'a Value, index: &'a OnceCell<Index>) -> Self {
        Self { document, index }
    }

    fn named(&self) -> &'a Value {
        let components = self.document["components"].get("schemas");
        components.unwrap_or(&self.document["definitions"])
    }

    fn index(&self) -> &'a Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (name, schema) in entries(self.named()) {
                index.names.insert(schema, name.clone());
                let mut members: Vec<_> = items(&schema["allOf"]).iter().collect();
                while let Some(member) = members.pop() {
                    members.extend(items(&member["allOf"]));
                    let children = index.children.entry(self.resolve(member)).or_default();
                    children.push(name.clone());
                }
            }
            index
        })
    }

    pub(super) fn name(&self, schema: &Value) -> Option<&'a str> {
        self.index().names.get(&ptr::from_ref(schema)).map(String::as_str)
    }

    /// A broken reference is reported when it is inlined.
    fn resolve(&self, schema: &'a Value) -> &'a Value {
        resolve(self.document, schema).unwrap_or(schema)
    }

    /// What a mapping's value stands for: a schema's name, or a reference.
    fn mapped(&self, name: &str) -> Option<&'a Value> {
        let schema = self.named().get(name).or_else(|| target(self.document, name).ok())?;
        Some(self.resolve(schema))
    }

    /// The forms of a schema and of its subtypes.
    pub(super) fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        let subtypes = self.subtypes(&parts(self.document, schema)).ok().flatten();
        let variants = subtypes.into_iter().flat_map(|subtypes| subtypes.variants);
        let schemas = variants.map(|variant| variant.schema).chain([schema]);
        schemas.flat_map(|schema| forms(self.document, schema)).collect()
    }

    /// The subtypes of a value that `parts` describe together, the outermost first. `None` with no discriminator.
    pub(super) fn subtypes(&self, parts: &[&'a Value]) -> Result<Option<Subtypes<'a>>, TooManySubtypes> {
        let Some((parent, tag)) = parts.iter().find_map(|part| Some((*part, tag_of(part)?))) else {
            return Ok(None);
        };
        let discriminator = Discriminator::read(*self, parent, tag);
        let is_listed = |schema: &'a Value| discriminator.mapping.contains_key(&ptr::from_ref(self.resolve(schema)));
        let mut others = parts.iter().filter(|part| !ptr::eq(**part, parent));
        if others.any(|part| branches(part).any(is_listed)) {
            // Another part has chosen among the subtypes already.
            return Ok(None);
        }
        let base = parts.iter().copied().find(|part| discriminator.is_subtype(part));
        let base = base.unwrap_or(parent);
        Ok(Some(Subtypes {
            parent,
            base,
            tag,
            union: discriminator.union,
            variants: discriminator.variants(base)?,
            missing: discriminator.missing,
        }))
    }
}

struct Discriminator<'a> {
    hierarchy: Hierarchy<'a>,
    parent: &'a Value,
    tag: &'a str,
    union: Option<&'static str>,
    /// The schemas that the mapping names, in its order.
    targets: Vec<&'a Value>,
    /// The tags of each of them.
    mapping: HashMap<*const Value, Vec<&'a str>>,
    /// The subtype of a value whose tag is missing or unknown.
    default: Option<&'a Value>,
    missing: Vec<&'a str>,
}

impl<'a> Discriminator<'a> {
    fn read(hierarchy: Hierarchy<'a>, parent: &'a Value, tag: &'a str) -> Self {
        let written = &parent["discriminator"];
        let mut targets = Vec::new();
        let mut mapping = HashMap::<_, Vec<_>>::new();
        let mut missing = Vec::new();
        for (value, name) in entries(&written["mapping"]) {
            let name = name.as_str().unwrap_or_default();
            match hierarchy.mapped(name) {
                Some(schema) => {
                    targets.push(schema);
                    mapping.entry(ptr::from_ref(schema)).or_default().push(value.as_str());
                }
                None => missing.push(name),
            }
        }
        let default = written["defaultMapping"]
            .as_str()
            .and_then(|name| hierarchy.mapped(name));
        targets.extend(default);
        // A union such as one of `required` lists says nothing of types.
        let is_type = |branch: &Value| has_any(branch, &["$ref", "allOf", "type", "properties"]);
        let lists_types = |keyword: &&str| items(&parent[keyword]).iter().any(is_type);
        Self {
            hierarchy,
            parent,
            tag,
            union: ["oneOf", "anyOf"].into_iter().find(lists_types),
            targets,
            mapping,
            default,
            missing,
        }
    }

    /// Whether a schema that takes in the parent is one of its subtypes, and not only a use of it.
    fn is_subtype(&self, schema: &'a Value) -> bool {
        if let Some(keyword) = self.union {
            let mut listed = items(&self.parent[keyword]).iter();
            return listed.any(|branch| ptr::eq(self.hierarchy.resolve(branch), schema)) && self.extends_parent(schema);
        }
        let is_allowed = |name: &str| {
            self.choices(schema)
                .is_none_or(|choices| choices.iter().any(|tag| *tag == name))
        };
        let is_implicit = |name| schema.get("allOf").is_some() && (self.mapping.is_empty() || is_allowed(name));
        let is_mapped = self.mapping.contains_key(&ptr::from_ref(schema));
        (is_mapped || self.hierarchy.name(schema).is_some_and(is_implicit)) && self.extends_parent(schema)
    }

    fn extends_parent(&self, schema: &Value) -> bool {
        contains(&parts(self.hierarchy.document, schema), self.parent)
    }

    /// `base` and its subtypes.
    fn members(&self, base: &'a Value) -> Result<Vec<&'a Value>, TooManySubtypes> {
        let is_parent = ptr::eq(base, self.parent);
        match self.union {
            Some(keyword) if is_parent => return Ok(items(&self.parent[keyword]).iter().collect()),
            Some(_) => return Ok(vec![base]),
            None => {}
        }
        let mut members = vec![base];
        members.extend(self.targets.iter().filter(|_| is_parent));
        let mut seen = HashSet::new();
        members.retain(|member| seen.insert(ptr::from_ref(*member)));
        let mapped = members.len();
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            if members.len() > MAX_SUBTYPES {
                return Err(TooManySubtypes);
            }
            let children = self.hierarchy.index().children.get(&ptr::from_ref(member));
            let children = children.into_iter().flatten().map(|name| &self.hierarchy.named()[name]);
            members.extend(children.filter(|child| seen.insert(ptr::from_ref(*child))));
            next += 1;
        }
        let descendants = members.split_off(mapped);
        members.extend(descendants.into_iter().filter(|schema| self.is_subtype(schema)));
        Ok(members)
    }

    fn variants(&self, base: &'a Value) -> Result<Vec<Variant<'a>>, TooManySubtypes> {
        let members = self.members(base)?;
        let mut tags: Vec<_> = members
            .iter()
            .map(|member| self.tags(self.hierarchy.resolve(member)))
            .collect();
        let is_open = self.union.is_none() && ptr::eq(base, self.parent);
        if is_open {
            // The parent itself stands for each choice that no subtype has.
            let taken: HashSet<_> = tags[1..].iter().flatten().cloned().collect();
            match self.choices(base) {
                _ if members.len() == 1 => tags[0].clear(),
                Some(choices) => {
                    tags[0] = choices
                        .into_iter()
                        .filter(|tag| !taken.contains(tag))
                        .cloned()
                        .collect();
                }
                None => {}
            }
        }
        let is_abstract = is_open && members.len() > 1 && tags[0].is_empty();
        let variants = members.iter().enumerate().skip(is_abstract.into());
        let variants = variants.map(|(position, schema)| Variant {
            schema,
            tags: tags[position].clone(),
            tag_schema: self.tag_schema(self.hierarchy.resolve(schema), position, &tags),
        });
        Ok(variants.collect())
    }

    /// The parts of a type and of the parent, any of which may describe the tag.
    fn tag_owners(&self, schema: &'a Value) -> Vec<&'a Value> {
        let document = self.hierarchy.document;
        [parts(document, schema), parts(document, self.parent)].concat()
    }

    /// The values that the schemas of a type's tag allow, if they list any.
    fn choices(&self, schema: &'a Value) -> Option<Vec<&'a Value>> {
        let document = self.hierarchy.document;
        let owners = self.tag_owners(schema).into_iter();
        let fields = owners.flat_map(|part| parts(document, &part["properties"][self.tag]));
        fields.filter_map(listed_values).reduce(|mut common, listed| {
            common.retain(|value| listed.contains(value));
            common
        })
    }

    /// The tags that the mapping gives a type, or else its name, as far as its own schema allows them.
    fn tags(&self, schema: &'a Value) -> Vec<Value> {
        let names = match self.mapping.get(&ptr::from_ref(schema)) {
            Some(names) => names.clone(),
            // Its name cannot stand for each type of a union.
            None if has_branches(schema) && !ptr::eq(schema, self.parent) => Vec::new(),
            None => {
                let given = TAG_EXTENSIONS.iter().find_map(|key| schema[key].as_str());
                let name = given.or(self.hierarchy.name(schema));
                Vec::from_iter(name.filter(|name| self.parent["discriminator"]["mapping"].get(name).is_none()))
            }
        };
        if let Some(choices) = self.choices(schema) {
            let is_named = |choice: &&Value| scalar(choice).is_some_and(|text| names.contains(&&*text));
            return choices.into_iter().filter(is_named).cloned().collect();
        }
        // A mapping's keys are strings, whatever the type of the tag.
        let is_unquoted = self.tag_owners(schema).into_iter().any(|part| {
            let field = self.hierarchy.resolve(&part["properties"][self.tag]);
            ["boolean", "integer", "number"]
                .iter()
                .any(|kind| has_type(field, kind))
        });
        let value = |name: &str| {
            if is_unquoted {
                name.parse().ok()
            } else {
                Some(name.into())
            }
        };
        names.into_iter().filter_map(value).collect()
    }

    /// What the discriminator adds to the schema of the member at `position`. `tags` has those of every member.
    fn tag_schema(&self, schema: &'a Value, position: usize, tags: &[Vec<Value>]) -> Value {
        let document = self.hierarchy.document;
        let owners = self.tag_owners(schema);
        let forbids_tag = |part: &&Value| {
            let is_other_type = part.get("type").is_some() && !has_type(part, "object");
            is_other_type || (part["additionalProperties"] == false && part["properties"].get(self.tag).is_none())
        };
        let own = &tags[position];
        let is_default = self.default.is_some_and(|default| ptr::eq(default, schema));
        // A listed type that has its own values is told apart with no discriminator, and may let the tag be left out.
        let is_self_evident = self.union.is_some() && own.is_empty();
        if owners.iter().any(forbids_tag) || (is_self_evident && !is_default) {
            return json!({});
        }
        let is_listed = owners.iter().any(|part| part["properties"].get(self.tag).is_some());
        // Such a document does not say what the tag is, and its examples leave it out.
        let is_guessed = !is_listed && self.mapping.is_empty() && self.union.is_some();
        let mut field = json!({});
        if is_default {
            let others: Vec<_> = tags.iter().flatten().filter(|tag| !own.contains(tag)).collect();
            if !others.is_empty() {
                field["not"] = json!({ "enum": others });
            }
        } else if !own.is_empty() && !is_guessed {
            field["enum"] = own.clone().into();
        }
        if !is_listed && own.iter().all(Value::is_string) {
            field["type"] = "string".into();
        }
        let mut tag_schema = json!({ "properties": { self.tag: field } });
        if !is_default && !is_guessed {
            tag_schema["required"] = json!([self.tag]);
        }
        // An object that lists no fields takes any, and the tag must not change that.
        let mut fields = forms(document, schema).into_iter().chain(owners).flat_map(properties);
        if fields.next().is_none() {
            tag_schema["additionalProperties"] = true.into();
        }
        tag_schema
    }
}

/// The values of a schema's `enum` or `const`.
pub(super) fn listed_values(schema: &Value) -> Option<Vec<&Value>> {
    let listed = schema["enum"].as_array().map(|values| values.iter().collect());
    schema.get("const").map(|only| vec![only]).or(listed)
}
