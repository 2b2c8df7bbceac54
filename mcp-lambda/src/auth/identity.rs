//! Who the front door found a client to be.

use std::fmt;

use lambda_http::request::RequestContext;
use serde_json::{Map, Value};

/// A client that the front door authenticated. A caller that [`FromFrontDoor`](crate::FromFrontDoor) admits has one as
/// an [extra](mcp_tower::Caller::extra).
///
/// | Checked by | Subject | Scopes | Claims |
/// |---|---|---|---|
/// | IAM | the principal's ARN, or a Cognito identity's id | none | none |
/// | a JWT or Cognito authorizer | `sub` | the token's | the token's |
/// | a Lambda authorizer | `principalId` | its context's `scope` | its context |
///
/// [`FromFrontDoor::subject_key`](crate::FromFrontDoor::subject_key) takes the subject from elsewhere.
#[derive(Clone)]
pub struct Identity {
    subject: String,
    scopes: Vec<String>,
    claims: Map<String, Value>,
    iam_arn: Option<String>,
}

impl Identity {
    /// What tells this client from the others.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The scopes that it was granted.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }

    /// What the authorizer says of it. API Gateway turns most values into strings.
    pub fn claims(&self) -> &Map<String, Value> {
        &self.claims
    }

    /// The IAM user or assumed role that signed the request.
    pub fn iam_arn(&self) -> Option<&str> {
        self.iam_arn.as_deref()
    }

    /// The identity in an event. `subject_key` replaces the key under which its authorizer usually names the subject.
    pub(crate) fn of(context: &RequestContext, subject_key: Option<&str>) -> Result<Self, IdentityError> {
        let authorizer = context.authorizer().ok_or(IdentityError::Unchecked)?;
        if let Some(identity) = Self::from_iam(context) {
            return Ok(identity);
        }
        let fields = &authorizer.fields;
        let (claims, usual_key, scopes) = if let Some(jwt) = &authorizer.jwt {
            let claims = jwt
                .claims
                .iter()
                .map(|(name, value)| (name.clone(), value.as_str().into()));
            (claims.collect(), "sub", jwt.scopes.clone().unwrap_or_default())
        } else if let Some(Value::Object(claims)) = fields.get("claims") {
            let scopes = fields.get("scopes").map(list).unwrap_or_default();
            (claims.clone(), "sub", scopes)
        } else if fields.is_empty() && matches!(context, RequestContext::ApiGatewayV1(_)) {
            return Err(IdentityError::Unchecked);
        } else {
            // What is left is a Lambda authorizer, whose context is the fields themselves.
            (fields.clone().into_iter().collect(), "principalId", Vec::new())
        };
        Self::from_claims(claims, subject_key.unwrap_or(usual_key), scopes)
    }

    fn from_iam(context: &RequestContext) -> Option<Self> {
        let (arn, cognito_id) = if let RequestContext::ApiGatewayV1(rest) = context {
            (&rest.identity.user_arn, rest.identity.cognito_identity_id.as_deref())
        } else {
            let iam = context.authorizer()?.iam.as_ref()?;
            let cognito = iam.cognito_identity.as_ref();
            (&iam.user_arn, cognito.and_then(|user| user.identity_id.as_deref()))
        };
        let arn = arn.as_deref().filter(|arn| !arn.is_empty())?;
        // The users of a Cognito identity pool all have one ARN.
        let subject = cognito_id.filter(|id| !id.is_empty()).unwrap_or(arn);
        Some(Self {
            subject: subject.to_owned(),
            scopes: Vec::new(),
            claims: Map::new(),
            iam_arn: Some(arn.to_owned()),
        })
    }

    fn from_claims(
        claims: Map<String, Value>,
        subject_key: &str,
        mut scopes: Vec<String>,
    ) -> Result<Self, IdentityError> {
        let subject = match claims.get(subject_key) {
            Some(Value::String(subject)) if !subject.is_empty() => subject.clone(),
            // An HTTP API passes a Lambda authorizer's context on as it was given, so a user's id may be a number.
            Some(Value::Number(subject)) => subject.to_string(),
            _ => {
                return Err(IdentityError::NoSubject {
                    key: subject_key.to_owned(),
                    keys: claims.into_iter().map(|(key, _)| key).collect(),
                });
            }
        };
        // An HTTP API lists the scopes apart only on a route that requires some.
        if scopes.is_empty() {
            let mut claimed = ["scope", "scp"].iter().filter_map(|name| claims.get(*name)).map(list);
            scopes = claimed.find(|scopes| !scopes.is_empty()).unwrap_or_default();
        }
        Ok(Self {
            subject,
            scopes,
            claims,
            iam_arn: None,
        })
    }
}

/// Why an event has no identity.
pub(crate) enum IdentityError {
    /// Neither an authorizer nor IAM checked the request.
    Unchecked,
    /// An authorizer admitted it, and has no subject under `key`, which may be because that is not among its `keys`.
    NoSubject { key: String, keys: Vec<String> },
}

/// The items of a list, in any form that it reaches a function in: an array; `a b`; `[a b]`, which is what a JWT
/// authorizer makes of an array; or JSON in a string, since a REST API's Lambda authorizer may pass only strings.
fn list(claim: &Value) -> Vec<String> {
    match claim {
        Value::Array(items) => items.iter().filter_map(Value::as_str).map(String::from).collect(),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| {
            let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            bracketed.unwrap_or(text).split_whitespace().map(String::from).collect()
        }),
        _ => Vec::new(),
    }
}

/// Leaves out the claims, which may be personal.
impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity")
            .field("subject", &self.subject)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
