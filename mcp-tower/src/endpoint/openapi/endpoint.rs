//! Makes a route and a tool of one operation.

use std::cell::OnceCell;
use std::sync::Arc;

use mcp_core::Tool;
use mcp_core::internal::Relay;
use percent_encoding::utf8_percent_encode;

use super::arguments::Reader;
use super::choice::Operations;
use super::error::ImportError;
use super::operation::Operation;
use super::paths::Paths;
use super::servers::Destination;
use super::signature::Signature;
use super::subtypes::{Hierarchy, Index};
use super::swagger::Upgraded;
use super::version::Version;
use super::{results, schema, security, servers};
use crate::endpoint::api::Api;
use crate::endpoint::credentials::Credentials;
use crate::endpoint::query::decode;
use crate::endpoint::route::Route;
use crate::endpoint::template::{ILLEGAL, Template};

/// The fields that an Operation Object has in any version.
const OPERATION_FIELDS: [&str; 15] = [
    "tags",
    "summary",
    "description",
    "externalDocs",
    "operationId",
    "parameters",
    "requestBody",
    "responses",
    "callbacks",
    "deprecated",
    "security",
    "servers",
    "consumes",
    "produces",
    "schemes",
];

/// What the operations of one import share.
pub(super) struct Importer<'a> {
    api: &'a Api,
    choice: &'a Operations,
    paths: Arc<Paths>,
    credentials: Arc<Credentials>,
    destination: Destination<'a>,
    index: OnceCell<Index>,
    /// Whether a tool is skipped if its schemas do not compile. An import's only tool never is.
    is_skippable: bool,
}

pub(super) struct Imported {
    pub(super) tool: Tool,
    pub(super) route: Route,
    pub(super) warnings: Vec<String>,
}

impl<'a> Importer<'a> {
    /// `operations` are all that the document has, and `chosen` is how many of them are to be tools.
    pub(super) fn new(api: &'a Api, choice: &'a Operations, operations: &[Operation<'a>], chosen: usize) -> Self {
        let base_url = api.base_url().map(|url| [url, &choice.base_path].concat());
        Self {
            api,
            choice,
            paths: Arc::new(Paths::new(&choice.base_path, operations)),
            credentials: Arc::new(security::credentials(choice.document())),
            destination: Destination::of(choice.document(), operations, base_url.as_deref()),
            index: OnceCell::new(),
            is_skippable: choice.skips_unusable && chosen > 1,
        }
    }

    /// A warning about the import as a whole.
    pub(super) fn warning(&self) -> Option<String> {
        let base_url = [self.api.base_url()?, &self.choice.base_path].concat();
        let prefix = servers::missing_prefix(self.choice.document(), &base_url)?;
        Some(format!(
            "the OpenAPI document puts its paths under `{prefix}`, but the base URL has no path; add it if it applies"
        ))
    }

    /// `tool` has the application's options, and gets from the operation what those leave open.
    pub(super) fn endpoint(&self, operation: &Operation<'_>, tool: Tool) -> Result<Imported, ImportError> {
        if let Some(error) = &operation.error {
            return Err(error.clone());
        }
        let elsewhere = self.destination.elsewhere(operation);
        if let Some(address) = elsewhere
            && self.destination.is_certain
        {
            return Err(ImportError::OtherServer(address.into()));
        }
        let mut imported = if operation.version == Version::Swagger2 {
            let upgraded = Upgraded::of(operation)?;
            self.build(operation, &upgraded.signature(operation.document)?, tool)?
        } else {
            self.build(operation, &Signature::of(operation)?, tool)?
        };
        for field in operation.own.unknown(|field| OPERATION_FIELDS.contains(&field)) {
            let warning = format!("has the field `{field}`, which OpenAPI does not define, so it is not read");
            imported.warnings.push(warning);
        }
        if let Some(address) = elsewhere {
            let warning = format!("has its own server, `{address}`, but is sent where the others are");
            imported.warnings.push(warning);
        }
        Ok(imported)
    }

    fn build(&self, operation: &Operation<'_>, signature: &Signature<'_>, tool: Tool) -> Result<Imported, ImportError> {
        let method = operation.method();
        let (path, query) = operation.path_and_query();
        let path = [&self.choice.base_path, path].concat();
        let template = Template::parse(&path)?;
        if query.contains(['{', '}']) {
            return Err(ImportError::PlaceholderInQuery);
        }
        let fixed_query = utf8_percent_encode(query, ILLEGAL).to_string();
        let fixed_names: Vec<_> = decode(&fixed_query).map(|(name, _)| name.into_owned()).collect();
        let reader = Reader {
            hierarchy: Hierarchy::new(operation.document, &self.index),
            operation,
            signature,
            placeholders: template.names(),
            fixed_names: &fixed_names,
            header_arguments: &self.choice.header_arguments,
            forwarded_headers: self.api.forwarded_headers(),
            credentials: &self.credentials,
        };
        let (arguments, converter) = reader.read()?;
        let (definitions, warnings) = converter.finish();
        let clears = !operation.is_read_only() && Relay::drops_nulls(&tool);
        let (mut route, defaults) = Route::new(method.clone(), template, arguments, definitions, clears)?;
        route.credentials = self.credentials.clone();
        route.is_other_endpoint = Some(Box::new(self.paths.check_for(method, &path)));
        route.fixed_query = fixed_query;
        for name in &fixed_names {
            route.query_names.add(name);
        }
        route.described_statuses = results::error_statuses(signature, self.choice.shows_server_errors)?;
        route.shown_headers = results::headers(signature);
        let mut relay = route.relay();
        let results = results::schemas(signature, method)?;
        if self.choice.output_schemas && !results.is_empty() {
            let document = self.choice.document.clone();
            let version = operation.version;
            let results: Vec<_> = results.into_iter().cloned().collect();
            relay.describe_output = Some(Arc::new(move || Ok(schema::output(&document, version, &results)?)));
        }
        relay.shows_misfits = true;
        relay.is_skippable = self.is_skippable;
        Ok(Imported {
            tool: relay.attach(tool, defaults),
            route,
            warnings,
        })
    }
}
