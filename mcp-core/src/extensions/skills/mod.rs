//! Agent Skills: folders of instructions, served as resources.

mod compile;
mod definition;
mod discovery;
mod folder;
mod front_matter;
mod manifest;
mod methods;
mod skill;

use serde_json::{Value, json};

pub use self::definition::Skills;
use super::extension::{Answer, Extension, Incoming};
use crate::items::compile::Compiler;
use crate::items::registry::Entry;

pub(crate) struct SkillsExtension;

impl Extension for SkillsExtension {
    fn configure(&self, compiler: &mut Compiler) {
        compiler.takes_bundles = true;
    }

    fn capability(&self, _: &[Entry]) -> Option<(&'static str, Value)> {
        Some(("io.modelcontextprotocol/skills", json!({ "directoryRead": true })))
    }

    fn answer<'a>(&'a self, request: Incoming<'a>) -> Option<Answer<'a>> {
        let method = methods::Method::of(&request.envelope.method)?;
        Some(Box::pin(method.answer(request)))
    }
}
