//! What a model must never set, because it would then choose who it is or where its request goes.

use std::collections::BTreeSet;

use http::HeaderName;
use serde_json::Value;

use crate::endpoint::credentials::Credentials;
use crate::endpoint::headers::shapes_request;
use crate::endpoint::reference::resolve;
use crate::endpoint::shape::{forms, properties};

/// The credentials that the document's security schemes name.
pub(super) fn credentials(document: &Value) -> Credentials {
    let lists = [
        &document["components"]["securitySchemes"],
        &document["securityDefinitions"],
    ];
    let resolved = |value| resolve(document, value).ok();
    let schemes = lists.into_iter().filter_map(|list| resolved(list)?.as_object());
    let mut credentials = Credentials::default();
    for scheme in schemes.flatten().filter_map(|(_, scheme)| resolved(scheme)) {
        if let (Some(location), Some(name)) = (scheme["in"].as_str(), scheme["name"].as_str()) {
            credentials.declare(location, name);
        }
    }
    credentials
}

/// The fields of an object that are credentials.
pub(super) fn credential_fields<'a>(
    document: &'a Value,
    schema: &'a Value,
    is_credential: impl Fn(&str) -> bool,
) -> BTreeSet<&'a str> {
    let fields = forms(document, schema).into_iter().flat_map(properties);
    let names = fields.map(|(name, _)| name.as_str());
    names.filter(|name| is_credential(name)).collect()
}

/// Whether a header decides how a request is read, or says where it comes from or goes.
pub(super) fn is_routing(header: &HeaderName) -> bool {
    // CGI, and the frameworks that follow it, read `_` and `-` alike.
    let name = header.as_str().replace('_', "-");
    name.parse().is_ok_and(|header| shapes_request(&header))
        || name.starts_with("x-forwarded-")
        || matches!(&*name, "host" | "forwarded" | "x-real-ip")
}
