//! Why a schema, the arguments of a call or its result are refused.

use std::fmt;

use serde_json::Value;

use crate::support::json::{JsonErrorKind, container_limit};
use crate::support::util::cut;

/// A schema that cannot be used, and how to correct it.
#[derive(Debug)]
pub(crate) enum SchemaError {
    TypeNotAnObject,
    RootNotAnObject,
    DoesNotCompile {
        cause: String,
        pointer: String,
    },
    RemoteReference(String),
    DanglingReference(String),
    ReferenceNotToSubschema(String),
    TooManyParts {
        limit: usize,
    },
    TooManyBytes {
        limit: usize,
    },
    TooManyBranches {
        limit: usize,
    },
    TooManyToCompile,
    TooManyForOneValue,
    ForbiddenKeyword(&'static str),
    PatternsTooLarge,
    PatternTooLong {
        limit: usize,
    },
    BadPattern(String),
    ExponentialEnum(String),
    /// The variants of the untagged enum are counted from 1.
    ShadowedVariant {
        name: String,
        earlier: usize,
        later: usize,
        misreading: Misreading,
    },
    FormNotAStruct,
    BadFormField(String),
    NestedHeader,
    BadHeaderName {
        field: String,
        header: Value,
    },
    BadHeaderType {
        field: String,
    },
}

/// What a variant of an untagged enum does to a value that is meant for a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Misreading {
    BreaksLimit,
    DropsFields,
    ByPosition,
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TypeNotAnObject => f.write_str(
                "is not an object; take a struct with named fields and put this type in one of them, or take `NoArgs`",
            ),
            Self::RootNotAnObject => f.write_str("is not an object; give its root `\"type\": \"object\"`"),
            Self::DoesNotCompile { cause, pointer } => {
                write!(f, "does not compile: {cause}; correct it at `#{pointer}`")
            }
            Self::RemoteReference(reference) => write!(
                f,
                "has a remote `$ref` to `{reference}`, which is never fetched; copy it into `$defs`"
            ),
            Self::DanglingReference(reference) => write!(
                f,
                "has a `$ref` to `{reference}`, which is not in it; inline that schema"
            ),
            Self::ReferenceNotToSubschema(reference) => write!(
                f,
                "has a `$ref` to `{}`, which is not a pointer to one of its subschemas; use one like `#/$defs/name`",
                cut(reference, 100)
            ),
            Self::TooManyParts { limit } => write!(
                f,
                "has over {limit} parts once its references are inlined; use a smaller type"
            ),
            Self::TooManyBytes { limit } => write!(
                f,
                "has over {limit} bytes once its references and unions are spelled out; use a smaller type"
            ),
            Self::TooManyBranches { limit } => write!(
                f,
                "combines enums into over {limit} forms; nest one instead of flattening it"
            ),
            Self::TooManyToCompile => {
                f.write_str("has too many parts that are nested or refer to one another; simplify it")
            }
            Self::TooManyForOneValue => f.write_str("applies too many references and unions to one value; simplify it"),
            Self::ForbiddenKeyword(keyword) => {
                write!(f, "has `{keyword}`, which a catalog's schema may not; remove it")
            }
            Self::PatternsTooLarge => {
                f.write_str("has patterns that are too large; use `maxLength` in place of a long repetition")
            }
            Self::PatternTooLong { limit } => write!(f, "has a pattern of over {limit} bytes; shorten it"),
            Self::BadPattern(source) => write!(
                f,
                "has the pattern `{}`, which is malformed or has a backreference; correct it",
                cut(source, 100)
            ),
            Self::ExponentialEnum(name) => write!(
                f,
                "has `{name}`, a recursive untagged enum that a small input can make very slow to read; give it a tag"
            ),
            Self::ShadowedVariant {
                name,
                earlier,
                later,
                misreading,
            } => write!(
                f,
                "has `{name}`, an untagged enum in which serde can build variant {earlier} from a value for \
                 variant {later}, {misreading}"
            ),
            Self::FormNotAStruct => f.write_str("a form must be a struct with named fields"),
            Self::BadFormField(name) => write!(
                f,
                "the form field `{name}` must be a string, number, boolean, unit enum or list of one"
            ),
            Self::NestedHeader => {
                f.write_str("has an `x-mcp-header` inside a list, union or `$ref`; put it on a plain field")
            }
            Self::BadHeaderName { field, header } => write!(
                f,
                "gives `{field}` the `x-mcp-header` {header}; use a header name that is not taken"
            ),
            Self::BadHeaderType { field } => write!(
                f,
                "has an `x-mcp-header` on `{field}`; make that a string, integer or boolean"
            ),
        }
    }
}

impl fmt::Display for Misreading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BreaksLimit => {
                "past its limits; give it a tag, or take those limits out of the schema and check them in `Deserialize`"
            }
            Self::DropsFields => "dropping fields; give it a tag, or add `#[serde(deny_unknown_fields)]`",
            Self::ByPosition => "reading a list as a struct; give it a tag, or put the list first",
        })
    }
}

/// Arguments that a handler is not given. Each line starts with the path of a value.
#[derive(Debug)]
pub(crate) enum ArgumentsError {
    Json {
        path: String,
        kind: JsonErrorKind,
    },
    /// A line for each value that breaks the schema, or that its Rust type cannot read.
    Violations(Vec<String>),
    Alias {
        field: &'static str,
    },
    SlowPattern {
        path: String,
        pattern: String,
    },
    TooManySteps {
        limit: u64,
    },
    TooManyContainers,
    TooManyNestedStrings {
        limit: usize,
    },
    TooManyNestedMaps,
}

impl fmt::Display for ArgumentsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json { path, kind } => write!(f, "{path}: {kind}"),
            Self::Violations(lines) => f.write_str(&lines.join("\n")),
            Self::Alias { field } => write!(
                f,
                "arguments: the field `{field}` is sent under a name that is not in the schema; \
                 use only the names listed there"
            ),
            Self::SlowPattern { path, pattern } => write!(
                f,
                "{path}: takes too many steps to match the pattern {}; send fewer or shorter strings",
                cut(pattern, 200)
            ),
            Self::TooManySteps { limit } => write!(
                f,
                "arguments: checking this much against the schema could take over {limit} steps; send less at once"
            ),
            Self::TooManyContainers => write!(f, "arguments: {}", container_limit::too_many()),
            Self::TooManyNestedStrings { limit } => {
                write!(f, "arguments: JSON is inside more than {limit} levels of strings")
            }
            Self::TooManyNestedMaps => {
                f.write_str("arguments: too many levels of maps are nested; send a flatter value")
            }
        }
    }
}

/// A result that is not sent. This goes to the log, so it points into the schema and holds no data.
#[derive(Debug)]
pub(crate) enum OutputError {
    Json(JsonErrorKind),
    Violation { pointer: Option<String> },
    SlowPattern(String),
    TooManySteps { limit: u64 },
    SchemaDoesNotCompile,
}

impl fmt::Display for OutputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json(kind) => kind.fmt(f),
            Self::Violation { pointer: Some(pointer) } => write!(f, "it breaks `#{pointer}`"),
            Self::Violation { pointer: None } => f.write_str("it is too large or too deep to say where"),
            Self::SlowPattern(pattern) => write!(f, "it takes too many steps to match the pattern {pattern}"),
            Self::TooManySteps { limit } => write!(f, "checking it could take over {limit} steps"),
            Self::SchemaDoesNotCompile => f.write_str("the schema does not compile"),
        }
    }
}
