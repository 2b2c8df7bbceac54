//! Bounds the backtracking of all the patterns in one validation together.
//!
//! The regex engine limits the steps of one match, and does not say how many it took. So a string is tried under a
//! low limit first and then under higher ones, and each limit that it exhausts is charged to the validation.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::json::{Array as _, JsonText, JsonTextNode, Node as _, Object as _};
use jsonschema::{Keyword, PatternCache, PatternOptions, ValidationError, Validator};
use serde_json::{Value, json};

use super::walk;

/// The most steps back that one string may take.
pub(super) const MAX_STEPS_PER_STRING: usize = 1_000_000;

/// The limits that a string is tried under, in turn.
const STEP_LIMITS: [usize; 9] = [16, 64, 256, 1_024, 4_096, 16_384, 65_536, 262_144, MAX_STEPS_PER_STRING];

/// The steps that one validation may be charged, and how many more for each byte that it validates.
const BASE_STEPS: usize = 2_000_000;
const STEPS_PER_BYTE: usize = 4;

thread_local! {
    /// The validator passes no state to a keyword. Validation never yields, so it has the thread to itself.
    static METER: RefCell<Meter> = const { RefCell::new(Meter { steps_left: 0, overrun: None }) };
}

struct Meter {
    steps_left: usize,
    overrun: Option<Overrun>,
}

/// The match at which a validation was given up.
pub(super) struct Overrun {
    pub(super) pattern: String,
    pub(super) text: String,
}

/// The patterns of a schema in which at least one may backtrack.
pub(super) struct Backtracking {
    /// Those under `patternProperties`. The validator matches these itself, so they are metered beforehand.
    of_names: Vec<Pattern>,
}

impl Backtracking {
    /// `None` if no pattern in `schema` can backtrack.
    pub(super) fn find(schema: &Value, cache: &PatternCache) -> Option<Self> {
        let mut has_keyword = false;
        let mut of_names = BTreeSet::new();
        for object in walk::objects(schema) {
            has_keyword |= object.get("pattern").and_then(Value::as_str).is_some_and(may_backtrack);
            of_names.extend(walk::name_patterns(object).filter(|source| may_backtrack(source)));
        }
        if !has_keyword && of_names.is_empty() {
            return None;
        }
        // A pattern that does not compile is reported when the whole schema is compiled.
        let of_names = of_names
            .into_iter()
            .filter_map(|source| Pattern::new(source, cache).ok());
        Some(Self {
            of_names: of_names.collect(),
        })
    }

    /// Runs `validate` with the steps that a `value` of `bytes` is allowed.
    ///
    /// After an overrun its result is dropped, since under `not` a match that was given up would count as a pass.
    pub(super) fn meter<T>(
        &self,
        value: JsonTextNode<'_>,
        bytes: usize,
        validate: impl FnOnce() -> T,
    ) -> Result<T, Overrun> {
        METER.set(Meter {
            steps_left: BASE_STEPS.saturating_add(bytes.saturating_mul(STEPS_PER_BYTE)),
            overrun: None,
        });
        if !self.of_names.is_empty() {
            self.charge_for_names(value);
            take_overrun()?;
        }
        let result = validate();
        take_overrun()?;
        Ok(result)
    }

    fn charge_for_names(&self, value: JsonTextNode<'_>) {
        if let Some(items) = value.as_array() {
            items.elements().for_each(|item| self.charge_for_names(item));
        }
        let Some(fields) = value.as_object() else { return };
        for (name, field) in fields.members() {
            let quoted = json!(name).to_string();
            if let Ok(name) = JsonText::parse(quoted.as_bytes()) {
                for pattern in &self.of_names {
                    pattern.matches(name.root());
                }
            }
            self.charge_for_names(field);
        }
    }
}

fn take_overrun() -> Result<(), Overrun> {
    match METER.with_borrow_mut(|meter| meter.overrun.take()) {
        Some(overrun) => Err(overrun),
        None => Ok(()),
    }
}

/// Whether a pattern may use more than a finite automaton can do. A wrong yes costs only a little time.
pub(super) fn may_backtrack(source: &str) -> bool {
    /// The escapes for characters and classes. Other letters and digits are backreferences or assertions.
    const PLAIN_ESCAPES: &[u8] = b"dDsSwWpPfnrtvux";
    let bytes = source.as_bytes();
    (0..bytes.len()).any(|at| match &bytes[at..] {
        [b'(', b'?', kind, ..] => *kind != b':',
        [b'(', b'*', ..] => true,
        [b'\\', escape, ..] => escape.is_ascii_alphanumeric() && !PLAIN_ESCAPES.contains(escape),
        // A possessive quantifier.
        [b'*' | b'+' | b'?' | b'}', b'+', ..] => true,
        _ => false,
    })
}

/// The `pattern` keyword, charging its steps to the validation that is running.
pub(super) struct Pattern {
    source: String,
    cache: PatternCache,
    /// A matcher for each of [`STEP_LIMITS`], compiled when it is first needed.
    matchers: [OnceLock<Option<Validator<JsonText>>>; STEP_LIMITS.len()],
}

impl Pattern {
    pub(super) fn new(source: &str, cache: &PatternCache) -> Result<Self, ValidationError<'static>> {
        let mut matchers: [_; STEP_LIMITS.len()] = Default::default();
        matchers[0] = OnceLock::from(Some(compile(source, STEP_LIMITS[0], cache)?));
        Ok(Self {
            source: source.to_owned(),
            cache: cache.clone(),
            matchers,
        })
    }

    fn matches(&self, value: JsonTextNode<'_>) -> bool {
        if METER.with_borrow(|meter| meter.overrun.is_some()) {
            return false;
        }
        for (limit, matcher) in STEP_LIMITS.into_iter().zip(&self.matchers) {
            let Some(matcher) = matcher.get_or_init(|| compile(&self.source, limit, &self.cache).ok()) else {
                break;
            };
            let Err(error) = matcher.validate(value) else {
                return true;
            };
            match error.kind() {
                Kind::Pattern { .. } => return false,
                Kind::BacktrackLimitExceeded { .. } if charge(limit) => {}
                _ => break,
            }
        }
        let overrun = Overrun {
            pattern: self.source.clone(),
            text: value.as_string().map(String::from).unwrap_or_default(),
        };
        METER.with_borrow_mut(|meter| meter.overrun = Some(overrun));
        false
    }
}

impl<'i> Keyword<'i, JsonText> for Pattern {
    fn validate(&self, instance: JsonTextNode<'i>) -> Result<(), ValidationError<'i>> {
        if self.matches(instance) {
            Ok(())
        } else {
            Err(ValidationError::custom(format!(
                "must match the pattern {}",
                self.source
            )))
        }
    }

    fn is_valid(&self, instance: JsonTextNode<'i>) -> bool {
        self.matches(instance)
    }
}

/// Returns whether the validation could afford `steps`.
fn charge(steps: usize) -> bool {
    METER.with_borrow_mut(|meter| {
        let can_afford = steps <= meter.steps_left;
        meter.steps_left = meter.steps_left.saturating_sub(steps);
        can_afford
    })
}

fn compile(source: &str, limit: usize, cache: &PatternCache) -> Result<Validator<JsonText>, ValidationError<'static>> {
    jsonschema::options_for::<JsonText>()
        .offline()
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(limit))
        .with_pattern_cache(cache.clone())
        .build(&json!({ "pattern": source }))
}
