//! Why a schema, the arguments of a call or its result are refused.

use serde_json::Value;

use crate::support::json::{JsonErrorKind, container_limit};
use crate::support::util::cut;

/// A schema that cannot be used, and how to correct it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SchemaError {
    #[error("is not an object; take a struct with named fields and put this type in one of them, or take `NoArgs`")]
    TypeNotAnObject,
    #[error("is not an object; give its root `\"type\": \"object\"`")]
    RootNotAnObject,
    #[error("does not compile: {cause}; correct it at `#{pointer}`")]
    DoesNotCompile { cause: String, pointer: String },
    #[error("has a remote `$ref` to `{0}`, which is never fetched; copy it into `$defs`")]
    RemoteReference(String),
    #[error("has a `$ref` to `{0}`, which is not in it; inline that schema")]
    DanglingReference(String),
    #[error(
        "has a `$ref` to `{}`, which is not a pointer to one of its subschemas; use one like `#/$defs/name`",
        cut(.0, 100)
    )]
    ReferenceNotToSubschema(String),
    #[error("has over {limit} parts once its references are inlined; use a smaller type")]
    TooManyParts { limit: usize },
    #[error("has over {limit} bytes once its references and unions are spelled out; use a smaller type")]
    TooManyBytes { limit: usize },
    #[error("combines enums into over {limit} forms; nest one instead of flattening it")]
    TooManyBranches { limit: usize },
    #[error("has too many parts that are nested or refer to one another; simplify it")]
    TooManyToCompile,
    #[error("applies too many references and unions to one value; simplify it")]
    TooManyForOneValue,
    #[error("has `{0}`, which a catalog's schema may not; remove it")]
    ForbiddenKeyword(&'static str),
    #[error("has patterns that are too large; use `maxLength` in place of a long repetition")]
    PatternsTooLarge,
    #[error("has a pattern of over {limit} bytes; shorten it")]
    PatternTooLong { limit: usize },
    #[error("has the pattern `{}`, which is malformed or has a backreference; correct it", cut(.0, 100))]
    BadPattern(String),
    #[error("has `{0}`, a recursive untagged enum that a small input can make very slow to read; give it a tag")]
    ExponentialEnum(String),
    /// The variants of the untagged enum are counted from 1.
    #[error(
        "has `{name}`, an untagged enum in which serde can build variant {earlier} from a value for \
         variant {later}, {misreading}"
    )]
    ShadowedVariant {
        name: String,
        earlier: usize,
        later: usize,
        misreading: Misreading,
    },
    #[error("a form must be a struct with named fields")]
    FormNotAStruct,
    #[error("the form field `{0}` must be a string, number, boolean, unit enum or list of one")]
    BadFormField(String),
    #[error("has an `x-mcp-header` inside a list, union or `$ref`; put it on a plain field")]
    NestedHeader,
    #[error("gives `{field}` the `x-mcp-header` {header}; use a header name that is not taken")]
    BadHeaderName { field: String, header: Value },
    #[error("has an `x-mcp-header` on `{field}`; make that a string, integer or boolean")]
    BadHeaderType { field: String },
}

/// What a variant of an untagged enum does to a value that is meant for a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Misreading {
    #[error("past its limits; give it a tag, or take those limits out of the schema and check them in `Deserialize`")]
    BreaksLimit,
    #[error("dropping fields; give it a tag, or add `#[serde(deny_unknown_fields)]`")]
    DropsFields,
    #[error("reading a list as a struct; give it a tag, or put the list first")]
    ByPosition,
}

/// Arguments that a handler is not given. Each line starts with the path of a value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ArgumentsError {
    #[error("{path}: {kind}")]
    Json { path: String, kind: JsonErrorKind },
    /// A line for each value that breaks the schema, or that its Rust type cannot read.
    #[error("{}", .lines.join("\n"))]
    Violations { lines: Vec<String>, reason: String },
    #[error(
        "arguments: the field `{field}` is sent under a name that is not in the schema; \
         use only the names listed there"
    )]
    Alias { field: &'static str },
    #[error("{path}: takes too many steps to match the pattern {}; send fewer or shorter strings", cut(.pattern, 200))]
    SlowPattern { path: String, pattern: String },
    #[error("arguments: checking this much against the schema could take over {limit} steps; send less at once")]
    TooManySteps { limit: u64 },
    #[error("arguments: {}", container_limit::too_many())]
    TooManyContainers,
    #[error("arguments: JSON is inside more than {limit} levels of strings")]
    TooManyNestedStrings { limit: usize },
    #[error("arguments: too many levels of maps are nested; send a flatter value")]
    TooManyNestedMaps,
}

impl ArgumentsError {
    /// What is wrong, for the log. It has no value, and no name that is not in the schema.
    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Json { .. } => "arguments: some of the JSON cannot be read unambiguously".into(),
            Self::Violations { reason, .. } => reason.clone(),
            Self::SlowPattern { .. } => "arguments: a string takes too many steps to match its pattern".into(),
            _ => self.to_string(),
        }
    }
}

/// A result that is not sent. This goes to the log, so it points into the schema and holds no data.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OutputError {
    #[error("{0}")]
    Json(JsonErrorKind),
    #[error("it breaks `#{0}`")]
    Violation(String),
    #[error("it is too large or too deep to say where")]
    UnlocatedViolation,
    #[error("it takes too many steps to match the pattern {0}")]
    SlowPattern(String),
    #[error("checking it could take over {limit} steps")]
    TooManySteps { limit: u64 },
    #[error("the schema does not compile")]
    SchemaDoesNotCompile,
}
