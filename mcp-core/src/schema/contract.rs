//! A schema that values are held to.

use std::sync::{Arc, OnceLock};

use jsonschema::json::{JsonText, JsonTextNode};
use jsonschema::{
    Draft, Keyword, PatternCache, PatternOptions, Retrieve, ValidationError, ValidationOptions, Validator,
};
use serde_json::Value;

use super::decode::DecodeError;
use super::effort::{Effort, MAX_STEPS};
use super::error::{ArgumentsError, OutputError, SchemaError};
use super::first_error::first_error;
use super::formats::Formats;
use super::node::Node;
use super::path::Path;
use super::patterns::{Backtracking, MAX_STEPS_PER_STRING, Overrun, Pattern};
use super::reading::Reading;
use super::repair::{Blanks, Doubts};
use super::violations::{self, Instance, Validators, Violations};
use super::{dialect, plain, repair, unique, walk};
use crate::support::json::{self, JsonErrorKind, Numbers, SharedJson, without_position};

/// The schema that values are held to, and how it is read.
pub(crate) struct Enforced {
    pub(crate) schema: Value,
    pub(super) formats: Formats,
    /// Whether null for an optional field means something else than leaving it out.
    pub(super) keeps_nulls: bool,
    pub(super) reading: Option<Box<Reading>>,
}

impl Enforced {
    pub(super) fn new(schema: impl Into<Value>, formats: Formats) -> Self {
        Self {
            schema: schema.into(),
            formats,
            keeps_nulls: false,
            reading: None,
        }
    }
}

pub(crate) struct Contract {
    /// Boxed because `explainer` and `effort` know the subschemas by address.
    schema: Box<Value>,
    formats: Formats,
    keeps_nulls: bool,
    reading: Option<Box<Reading>>,
    /// Checks JSON as text, so a valid value never becomes a tree.
    validator: OnceLock<Option<Validator<JsonText>>>,
    explainer: OnceLock<Option<Validators>>,
    backtracking: Option<Backtracking>,
    effort: OnceLock<Effort>,
}

impl Contract {
    pub(crate) fn new(enforced: Enforced, patterns: &PatternCache) -> Result<Self, SchemaError> {
        let mut contract = Self {
            schema: Box::new(enforced.schema),
            formats: enforced.formats,
            keeps_nulls: enforced.keeps_nulls,
            reading: enforced.reading,
            validator: OnceLock::new(),
            explainer: OnceLock::new(),
            backtracking: None,
            effort: OnceLock::new(),
        };
        if plain::is_plain(&contract.schema) {
            return Ok(contract);
        }
        if let Some(remote) = remote_reference(&contract.schema) {
            return Err(SchemaError::RemoteReference(remote.to_owned()));
        }
        dialect::make_strict(&mut contract.schema);
        contract.backtracking = Backtracking::find(&contract.schema, patterns);
        let compiled = contract.options(patterns).build(&contract.schema).map_err(|error| {
            // Only jsonschema's own `pattern` keyword says where a bad pattern is.
            let error = base_options().build(&contract.schema).err().unwrap_or(error);
            SchemaError::DoesNotCompile {
                cause: error.to_string(),
                pointer: error.instance_path().to_string(),
            }
        })?;
        contract.validator = OnceLock::from(Some(compiled));
        Ok(contract)
    }

    fn options(&self, patterns: &PatternCache) -> Options {
        let mut options = base_options().with_pattern_cache(patterns.clone());
        if plain::suits_draft_7(&self.schema) {
            options = options.with_draft(Draft::Draft7);
        }
        for (format, check) in self.formats.checks() {
            options = options.with_format(format, check);
        }
        if self.backtracking.is_none() {
            return options;
        }
        let patterns = patterns.clone();
        options.with_keyword("pattern", move |_, source, _| {
            let source = source
                .as_str()
                .ok_or_else(|| ValidationError::custom("a pattern must be a string"))?;
            let keyword: Box<dyn for<'i> Keyword<'i, JsonText>> = Box::new(Pattern::new(source, &patterns)?);
            Ok(keyword)
        })
    }

    fn validator(&self) -> Option<&Validator<JsonText>> {
        let compile = || self.options(&PatternCache::new()).build(&self.schema).ok();
        self.validator.get_or_init(compile).as_ref()
    }

    fn effort(&self) -> &Effort {
        self.effort.get_or_init(|| Effort::of(&self.schema))
    }

    /// Whether [`admit`](Self::admit) or [`check`](Self::check) may take more than a few milliseconds for this text.
    pub(crate) fn is_slow(&self, json: &str) -> bool {
        self.backtracking.is_some() || self.effort().is_slow(json)
    }

    fn is_too_costly(&self, text: &str) -> bool {
        self.effort().is_excessive(&self.schema, text)
    }

    /// Every use of a validator goes through here. `text` is what `root` was parsed from.
    fn metered<T>(&self, root: JsonTextNode<'_>, text: &str, validate: impl FnOnce() -> T) -> Result<T, Overrun> {
        match &self.backtracking {
            Some(backtracking) => backtracking.meter(root, text.len(), validate),
            None => Ok(validate()),
        }
    }

    fn is_valid(&self, root: JsonTextNode<'_>, text: &str) -> Result<bool, Overrun> {
        self.metered(root, text, || {
            self.validator().is_some_and(|validator| validator.is_valid(root))
        })
    }

    /// Validates and decodes `sent`, repairing it if either fails. Also returns the repaired text, if there is one.
    ///
    /// [`json::parse`] reads the admitted text, and reads it as `decode` did.
    ///
    /// `untyped` says that `decode` takes any JSON, and so would not notice `3.0` standing for an integer.
    pub(crate) fn admit<T>(
        &self,
        sent: &SharedJson,
        untyped: bool,
        decode: impl Fn(&str) -> Result<T, DecodeError>,
    ) -> Result<(T, Option<String>), ArgumentsError> {
        // Vetting comes first, because the validator hands text that it cannot read to serde_json.
        let numbers = sent.vet().map_err(|error| Path::Root.locate(error))?;
        let text: &str = sent;
        if self.is_too_costly(text) {
            return Err(ArgumentsError::TooManySteps { limit: MAX_STEPS });
        }
        let needs_repair = match numbers {
            Numbers::Plain => false,
            Numbers::WholeFloats => untyped,
            // Repair refuses these: a 128-bit field would read all the digits, while policy would see a rounded float.
            Numbers::WideIntegers => true,
        };
        let (decoded, repaired) = if !needs_repair
            && !self.reading.as_ref().is_some_and(|reading| reading.rounds(text))
            && let Ok(document) = JsonText::parse(text.as_bytes())
            && self
                .is_valid(document.root(), text)
                .map_err(|overrun| slow_pattern(overrun, text))?
            && let Ok(decoded) = decode(text)
        {
            (decoded, None)
        } else {
            self.admit_repaired(text, &decode)?
        };
        if let Some(reading) = &self.reading {
            reading.refuse_aliases(repaired.as_deref().unwrap_or(text), decode)?;
        }
        Ok((decoded, repaired))
    }

    #[cold]
    fn admit_repaired<T>(
        &self,
        text: &str,
        decode: impl Fn(&str) -> Result<T, DecodeError>,
    ) -> Result<(T, Option<String>), ArgumentsError> {
        let mut value = json::parse(text).map_err(|error| Path::Root.locate(error))?;
        let doubts = self.repair(&mut value, text)?;
        // The order is the same whether or not serde_json keeps the order of keys.
        value.sort_all_objects();
        let repaired = value.to_string();
        let document =
            JsonText::parse(repaired.as_bytes()).map_err(|_| Path::Root.locate(JsonErrorKind::TooDeep.into()))?;
        let root = document.root();
        let refuse = |overrun| slow_pattern(overrun, &repaired);
        if !self.is_valid(root, &repaired).map_err(refuse)? {
            let instance = Instance {
                value: &value,
                text: root,
            };
            let violations = self.metered(root, &repaired, || self.explain(instance));
            let Violations { text, reason } = violations.unwrap_or_else(|overrun| {
                let error = refuse(overrun);
                Violations {
                    text: error.to_string(),
                    reason: error.reason(),
                }
            });
            let lines = [text].into_iter().chain(doubts.ambiguous_blank).collect();
            return Err(ArgumentsError::Violations { lines, reason });
        }
        if let Some(error) = doubts.rounded {
            return Err(error);
        }
        let decoded = decode(&repaired).map_err(|error| ArgumentsError::Violations {
            lines: vec![error.describe(&self.schema, &value)],
            reason: "arguments: a value fits the schema, but not its Rust type".into(),
        })?;
        Ok((decoded, Some(repaired)))
    }

    /// `value` with its near misses repaired, whether or not that makes it valid.
    pub(crate) fn mend(&self, mut value: Value) -> Value {
        let text = value.to_string();
        // What cannot be repaired is left as it was, for validation to refuse later.
        if !self.is_too_costly(&text) {
            let _ = self.repair(&mut value, &text);
        }
        value
    }

    fn repair(&self, value: &mut Value, sent: &str) -> Result<Doubts, ArgumentsError> {
        let blanks = Blanks {
            are_ambiguous: self.keeps_nulls,
            is_forbidden: &|node, blank| self.forbids(node, blank),
        };
        let doubts = repair::repair(&self.schema, blanks, value, sent)?;
        if let Some(reading) = &self.reading {
            reading.round(value);
        }
        Ok(doubts)
    }

    /// Whether one of this schema's subschemas is certain to refuse a string.
    fn forbids(&self, node: Node<'_>, string: &str) -> bool {
        let text = Value::from(string).to_string();
        let validator = self.validators().and_then(|validators| validators.of(node));
        let (Some(validator), Ok(document)) = (validator, JsonText::parse(text.as_bytes())) else {
            return false;
        };
        let is_valid = self.metered(document.root(), &text, || validator.is_valid(document.root()));
        matches!(is_valid, Ok(false))
    }

    fn validators(&self) -> Option<&Validators> {
        let compile = || {
            let by_pointer = self.options(&PatternCache::new()).build_map(&self.schema).ok()?;
            Some(Validators::new(&self.schema, by_pointer))
        };
        self.explainer.get_or_init(compile).as_ref()
    }

    fn explain(&self, instance: Instance<'_>) -> Violations {
        const UNEXPLAINED: &str = "arguments: do not fit the schema";
        let explained = self
            .validators()
            .and_then(|validators| violations::explain(&self.schema, validators, instance));
        explained.unwrap_or_else(|| Violations {
            text: UNEXPLAINED.into(),
            reason: UNEXPLAINED.into(),
        })
    }

    /// Checks a result.
    pub(crate) fn check(&self, text: &str) -> Result<(), OutputError> {
        json::refuse_reserved_keys(text).map_err(|error| OutputError::Json(error.into_kind()))?;
        if self.is_too_costly(text) {
            return Err(OutputError::TooManySteps { limit: MAX_STEPS });
        }
        let document = JsonText::parse(text.as_bytes())
            .map_err(|error| OutputError::Json(JsonErrorKind::Syntax(without_position(&error))))?;
        let validator = self.validator().ok_or(OutputError::SchemaDoesNotCompile)?;
        let root = document.root();
        let too_slow = |overrun: Overrun| OutputError::SlowPattern(overrun.pattern);
        if self.is_valid(root, text).map_err(too_slow)? {
            return Ok(());
        }
        let error = self.metered(root, text, || first_error(&self.schema, validator, root));
        Err(match error.map_err(too_slow)? {
            Some(error) => OutputError::Violation(error.schema_path().to_string()),
            None => OutputError::UnlocatedViolation,
        })
    }
}

/// jsonschema is generic over how JSON is held, and each way that is used adds megabytes of code. So only text is used.
type Options = ValidationOptions<'static, Arc<dyn Retrieve>, JsonText>;

fn base_options() -> Options {
    // `offline` holds even if another crate in the build turns on jsonschema's fetching features.
    jsonschema::options_for::<JsonText>()
        .offline()
        .should_validate_formats(true)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_STEPS_PER_STRING))
        .with_keyword("uniqueItems", unique::keyword)
}

/// Tells whether JSON text passes `schema`, with no repair. `None` if the schema does not compile.
pub(crate) fn plain_validator(schema: &Value) -> Option<impl Fn(&str) -> bool> {
    let validator = base_options().build(schema).ok()?;
    Some(move |text: &str| JsonText::parse(text.as_bytes()).is_ok_and(|document| validator.is_valid(document.root())))
}

fn slow_pattern(overrun: Overrun, arguments: &str) -> ArgumentsError {
    let arguments = json::parse(arguments).ok();
    let path = arguments.and_then(|arguments| Path::Root.find(&arguments, &overrun.text));
    ArgumentsError::SlowPattern {
        path: path.unwrap_or_else(|| Path::Root.to_string()),
        pattern: overrun.pattern,
    }
}

/// The first reference in `schema` to another document.
fn remote_reference(schema: &Value) -> Option<&str> {
    let mut references = walk::references(schema).into_iter();
    references.find(|reference| !reference.starts_with('#') && !declares_id(schema, reference))
}

/// Whether some part of `schema` has the `$id` that `reference` points into.
fn declares_id(schema: &Value, reference: &str) -> bool {
    let document = reference.split('#').next();
    let mut found = false;
    walk::each(schema, &mut |schema| {
        found |= schema.get("$id").and_then(Value::as_str) == document;
    });
    found
}
