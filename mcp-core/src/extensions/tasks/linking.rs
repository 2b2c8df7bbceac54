//! Links the code of tasks only into a program that has some.

use std::sync::Arc;

use super::engine::{Engine, ServerFacts};
use super::options::Tasks;
use crate::extensions::Extension;
use crate::items::compile::SourceLocation;

/// Makes a server's engine. A builder never names the engine, but gets this from whatever asks for tasks, so that the
/// linker can otherwise drop it all.
#[derive(Clone, Copy)]
pub(crate) struct MakeEngine(pub(crate) fn(Tasks, SourceLocation, ServerFacts<'_>) -> Arc<dyn Extension>);

impl MakeEngine {
    pub(crate) fn new() -> Self {
        Self(|tasks, location, server| Arc::new(Engine::new(tasks, location, server)))
    }
}
