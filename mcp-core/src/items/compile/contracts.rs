//! Compiles a definition's input and output schemas into the contracts that its calls are held to.

use std::fmt::Display;

use serde_json::Value;

use super::check::Check;
use crate::items::registry::OutputContract;
use crate::schema::{self, Contract, Generate, Hazards, Leniency, Removed, SchemaError, Schemas, Source};

impl Check<'_> {
    pub(super) fn derived(&self, generate: Generate) -> Source {
        if self.compiler.keep_derived_schemas {
            Source::Plain(generate)
        } else {
            Source::Derived(generate)
        }
    }

    /// Reports an error in the input or the output schema, as `side` says.
    pub(super) fn bad_schema(&mut self, side: &str, error: impl Display) {
        let message = format!("has an {side} schema that {error}");
        // A catalog leaves out and reports every item that has a mistake.
        if self.is_in_catalog() || !self.may_skip {
            self.mistake(message);
        } else if !std::mem::replace(&mut self.is_skipped, true) {
            self.warn(format_args!("is skipped: it {message}"));
        }
    }

    /// The value of `result`, whose error is reported as a [`bad_schema`](Self::bad_schema).
    pub(super) fn schema<T>(&mut self, side: &str, result: Result<T, SchemaError>) -> Option<T> {
        result.map_err(|error| self.bad_schema(side, error)).ok()
    }

    /// Whether `source` is data in a catalog, whose cost must be bounded. `None` if it is too costly even to rewrite.
    fn screen(&mut self, side: &str, source: &Source) -> Option<bool> {
        match source {
            _ if !self.is_in_catalog() => Some(false),
            Source::Derived(_) | Source::Plain(_) => Some(false),
            Source::Explicit(_) => Some(true),
            Source::Imported(schema) => self.schema(side, schema::compiled_size(schema)).map(|_| true),
        }
    }

    /// Sets the input contract, and returns the schema to publish.
    pub(super) fn input(&mut self, source: Source, input_type: Generate) -> Option<Value> {
        let (published, _) = self.described_input(source, input_type, Leniency::default())?;
        Some(published)
    }

    /// Like [`input`](Self::input), with what rewriting took out of that schema.
    pub(super) fn described_input(
        &mut self,
        source: Source,
        input_type: Generate,
        leniency: Leniency,
    ) -> Option<(Value, Removed)> {
        let is_untrusted = self.screen("input", &source)?;
        let input_type = (!self.handler.untyped).then_some(input_type);
        let schemas = self.schema("input", Schemas::input(source, input_type, leniency))?;
        if is_untrusted {
            self.compiler.schema_bytes += self.schema("input", schema::compiled_size(&schemas.enforced.schema))?;
        }
        self.input = self.schema("input", Contract::new(schemas.enforced, &self.compiler.patterns));
        Some((schemas.published, schemas.removed))
    }

    pub(super) fn output(&mut self, source: Source) -> Option<Value> {
        let provenance = source.provenance();
        let is_untrusted = self.screen("output", &source)?;
        let schemas = self.schema("output", Schemas::output(source))?;
        // Some types of result publish no schema.
        let (schemas, wrap) = schemas?;
        if is_untrusted {
            self.compiler.schema_bytes += self.schema("output", schema::compiled_size(&schemas.enforced.schema))?;
        }
        let contract = self.schema("output", Contract::new(schemas.enforced, &self.compiler.patterns))?;
        self.output = Some(OutputContract {
            contract,
            wrap: (provenance != schema::Provenance::Explicit).then_some(wrap),
        });
        let hazards = Hazards::of_output(&schemas.published, provenance);
        hazards.0.iter().for_each(|hazard| self.warn(hazard));
        Some(schemas.published)
    }
}
