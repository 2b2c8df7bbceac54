//! Which operations of a document are to be tools, and with what options.

use std::fmt;
use std::sync::Arc;

use http::HeaderName;
use mcp_core::Tool;
use serde_json::Value;

use super::operation::Operation;
use super::security::{credentials, is_routing};
use super::signature::{Parameter, Signature};

type Predicate = dyn Fn(&Operation<'_>) -> bool + Send + Sync;
type Customizer = dyn Fn(&Operation<'_>, Tool) -> Tool + Send + Sync;

/// A choice among the operations of a document in OpenAPI 3.0, 3.1 or 3.2, or in Swagger 2.0, for
/// [`Api::import`](crate::endpoint::Api::import).
///
/// It starts empty. Each of [`id`](Self::id), [`tag`](Self::tag), [`matching`](Self::matching) and
/// [`all`](Self::all) adds to it.
///
/// ```
/// use mcp_tower::endpoint::{Api, Operations};
///
/// # fn tools(api: Api, document: serde_json::Value) -> mcp_tower::Group {
/// let operations = Operations::of(document).tag("orders").except("purgeOrders").customize(|operation, tool| {
///     if operation.is_read_only() { tool } else { tool.scope("orders:write") }
/// });
/// api.import(operations)
/// # }
/// ```
#[must_use]
pub struct Operations {
    pub(super) document: Arc<Value>,
    chosen: Vec<Selector>,
    excepted: Vec<Selector>,
    customizers: Vec<Box<Customizer>>,
    pub(super) base_path: String,
    pub(super) header_arguments: Vec<HeaderName>,
    pub(super) output_schemas: bool,
    pub(super) skips_unusable: bool,
    pub(super) shows_server_errors: bool,
}

enum Selector {
    Id(String),
    Tag(String),
    Matching(Box<Predicate>),
}

impl Selector {
    fn selects(&self, operation: &Operation<'_>) -> bool {
        match self {
            Self::Id(id) => operation.id() == id,
            Self::Tag(tag) => operation.has_tag(tag),
            Self::Matching(predicate) => predicate(operation),
        }
    }

    /// A name that selects nothing is misspelled or out of date.
    fn check(&self, operations: &[Operation<'_>]) -> Option<String> {
        let (kind, name) = match self {
            Self::Id(id) => ("id", id),
            Self::Tag(tag) => ("tag", tag),
            Self::Matching(_) => return None,
        };
        let is_unknown = !operations.iter().any(|operation| self.selects(operation));
        is_unknown.then(|| format!("no operation in the OpenAPI document has the {kind} `{name}`; correct it"))
    }
}

impl Operations {
    /// None yet of this document's operations. `serde_json::json!(document)` converts utoipa's or aide's.
    pub fn of(mut document: Value) -> Self {
        super::anchors::resolve(&mut document);
        Self {
            document: Arc::new(document),
            chosen: Vec::new(),
            excepted: Vec::new(),
            customizers: Vec::new(),
            base_path: String::new(),
            header_arguments: Vec::new(),
            output_schemas: false,
            skips_unusable: false,
            shows_server_errors: false,
        }
    }

    /// None yet of the operations of a document in JSON or YAML. The text is UTF-8, or UTF-16 with a byte order mark.
    ///
    /// ```
    /// let text = "{ openapi: 3.1.0, paths: { /orders: { get: { operationId: listOrders } } } }";
    /// let operations = mcp_tower::endpoint::Operations::parse(text)?.id("listOrders");
    /// # Ok::<(), mcp_tower::BoxError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is neither, repeats a key, is over 64 levels deep (127 in JSON), or has aliases that add more than
    /// 500,000 keys, values and brackets or 16 MiB of text.
    #[cfg(feature = "yaml")]
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, mcp_core::BoxError> {
        Ok(Self::of(super::text::parse(text.as_ref())?))
    }

    /// The whole document, for fields such as `info`.
    pub fn document(&self) -> &Value {
        &self.document
    }

    /// Adds the operation with this [id](Operation::id).
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.chosen.push(Selector::Id(id.into()));
        self
    }

    /// Adds the operations that have this tag.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.chosen.push(Selector::Tag(tag.into()));
        self
    }

    /// Adds the operations that `predicate` accepts.
    pub fn matching(mut self, predicate: impl Fn(&Operation<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.chosen.push(Selector::Matching(Box::new(predicate)));
        self
    }

    /// Adds every operation, and so also any that the document gains later.
    pub fn all(self) -> Self {
        self.matching(|_| true)
    }

    /// Leaves out the operation with this [id](Operation::id), however else it is chosen.
    pub fn except(mut self, id: impl Into<String>) -> Self {
        self.excepted.push(Selector::Id(id.into()));
        self
    }

    /// Leaves out the operations that `predicate` accepts, however else they are chosen.
    pub fn except_matching(mut self, predicate: impl Fn(&Operation<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.excepted.push(Selector::Matching(Box::new(predicate)));
        self
    }

    /// Leaves out each chosen operation that cannot be a tool, with a [warning](crate::Server::warnings) that says
    /// why. Otherwise such an operation fails the build. It still does if no other is chosen.
    pub fn skip_unusable(mut self) -> Self {
        self.skips_unusable = true;
        self
    }

    /// Makes this header an argument of each operation that has it as a parameter, such as `If-Match`.
    ///
    /// The model then chooses its value, so a credential, or a header that routes or frames a request, fails the build.
    pub fn header_argument(mut self, name: HeaderName) -> Self {
        self.header_arguments.push(name);
        self
    }

    /// Adds options to each operation's tool. To rename or describe one, return a new [`Tool`]; it still gets the
    /// schemas and hints that it does not set.
    pub fn customize(mut self, customize: impl Fn(&Operation<'_>, Tool) -> Tool + Send + Sync + 'static) -> Self {
        self.customizers.push(Box::new(customize));
        self
    }

    /// Puts a path such as `/api/v1` before every operation's. No address is taken from the document.
    pub fn base_path(mut self, path: &str) -> Self {
        self.base_path = path.trim_end_matches('/').into();
        self
    }

    /// Publishes the document's schemas of the responses as output schemas, for an API that keeps to them, as one does
    /// whose document is made from its own types. An [unlisted](Tool::unlisted) tool never gets one.
    ///
    /// Clients throw away a result that breaks its tool's schema, so such a response is sent as text that says that
    /// the request succeeded, marked `isError`.
    pub fn with_output_schemas(mut self) -> Self {
        self.output_schemas = true;
        self
    }

    /// Tells the model of a 5xx response that the operation documents, by its status and the document's description of
    /// it. Otherwise only the log has the status. The response's body is never shown.
    pub fn show_server_errors(mut self) -> Self {
        self.shows_server_errors = true;
        self
    }

    pub(super) fn includes(&self, operation: &Operation<'_>) -> bool {
        let any = |selectors: &[Selector]| selectors.iter().any(|selector| selector.selects(operation));
        any(&self.chosen) && !any(&self.excepted)
    }

    #[track_caller]
    pub(super) fn tool_for(&self, operation: &Operation<'_>) -> Tool {
        let tool = Tool::new(&operation.name, operation.description());
        self.customizers
            .iter()
            .fold(tool, |tool, customize| customize(operation, tool))
    }

    /// What is wrong with the choice itself.
    pub(super) fn mistakes(&self, operations: &[Operation<'_>], forwarded_headers: &[HeaderName]) -> Vec<String> {
        let selectors = self.chosen.iter().chain(&self.excepted);
        let mut mistakes: Vec<_> = selectors.filter_map(|selector| selector.check(operations)).collect();
        let credentials = credentials(&self.document);
        for header in &self.header_arguments {
            let reason = if credentials.in_header(header) {
                "it is a credential, or is named like one; add it with `before_send`"
            } else if is_routing(header) {
                "it decides how a request is routed or read"
            } else if forwarded_headers.contains(header) {
                "it is also forwarded from the caller; choose one of the two"
            } else if !operations.iter().any(|operation| has_header(operation, header)) {
                "no operation in the OpenAPI document has it; correct the name"
            } else {
                continue;
            };
            mistakes.push(format!("the header `{header}` cannot be an argument: {reason}"));
        }
        mistakes
    }
}

fn has_header(operation: &Operation<'_>, header: &HeaderName) -> bool {
    let is_header = |parameter: &Parameter<'_>| parameter.location == "header" && header == parameter.name;
    Signature::of(operation).is_ok_and(|signature| signature.parameters.iter().any(is_header))
}

impl fmt::Debug for Operations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operations").finish_non_exhaustive()
    }
}
