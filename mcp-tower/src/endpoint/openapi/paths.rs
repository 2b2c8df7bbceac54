//! Keeps a path value from selecting another operation, as `logout` would in `/users/{name}` beside `/users/logout`.

use std::sync::Arc;

use http::Method;
use percent_encoding::percent_decode_str;

use super::operation::Operation;

/// The paths of all of a document's operations, chosen or not.
pub(super) struct Paths(Vec<OperationPath>);

struct OperationPath {
    method: Method,
    segments: Vec<Segment>,
}

/// One segment of a path template. Its text is in lower case, since some routers ignore case.
enum Segment {
    Literal(String),
    /// The text before the segment's first placeholder, and the text after its last.
    Pattern(String, String),
}

impl Paths {
    pub(super) fn new(base_path: &str, operations: &[Operation<'_>]) -> Self {
        let paths = operations.iter().map(|operation| OperationPath {
            method: operation.method().clone(),
            segments: segments(&[base_path, operation.path_and_query().0].concat()),
        });
        Self(paths.collect())
    }

    /// A check of whether a path made from `template` also fits a more specific one, which a router would prefer.
    pub(super) fn check_for(self: &Arc<Self>, method: &Method, template: &str) -> impl Fn(&str) -> bool + use<> {
        let paths = self.clone();
        let method = method.clone();
        let own = segments(template);
        move |path| {
            let sent: Vec<_> = path.split('/').map(normalize).collect();
            paths
                .0
                .iter()
                .any(|other| other.answers(&method) && other.fits(&sent) && other.is_more_specific_than(&own))
        }
    }
}

impl OperationPath {
    /// Routers answer HEAD with a GET's handler.
    fn answers(&self, method: &Method) -> bool {
        self.method == method || (method == Method::HEAD && self.method == Method::GET)
    }

    fn fits(&self, sent: &[String]) -> bool {
        self.segments.len() == sent.len() && self.segments.iter().zip(sent).all(|(segment, sent)| segment.fits(sent))
    }

    /// The first segment that differs decides.
    fn is_more_specific_than(&self, other: &[Segment]) -> bool {
        let ours = self.segments.iter().map(Segment::specificity);
        let theirs = other.iter().map(Segment::specificity);
        ours.gt(theirs)
    }
}

impl Segment {
    fn fits(&self, sent: &str) -> bool {
        match self {
            Self::Literal(literal) => sent == literal,
            Self::Pattern(before, after) => sent.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
        }
    }

    fn specificity(&self) -> usize {
        match self {
            Self::Literal(_) => usize::MAX,
            Self::Pattern(before, after) => before.len() + after.len(),
        }
    }
}

fn segments(template: &str) -> Vec<Segment> {
    let segment = |text: &str| match (text.split_once('{'), text.rsplit_once('}')) {
        (Some((before, _)), Some((_, after))) => Segment::Pattern(normalize(before), normalize(after)),
        _ => Segment::Literal(normalize(text)),
    };
    template.split('/').map(segment).collect()
}

fn normalize(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().to_ascii_lowercase()
}
