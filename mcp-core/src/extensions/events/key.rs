//! The subscription that a request names: by its caller, its URL, its type and its arguments.

use std::time::Duration;

use http::Uri;
use serde_json::json;

use super::dialect::Dialect;
use super::error::EventError;
use super::params::{Delivery, Params, suggested};
use super::subscription::{PREFIX, Progress, Subscription, Terms};
use super::webhook::{Secret, random_text};
use crate::backend::owner::short_digest;
use crate::extensions::Incoming;
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::Error;
use crate::handler::item::ItemKind;
use crate::protocol::RpcError;
use crate::support::json;
use crate::support::time::{millis, now_millis};

const MAX_URL_BYTES: usize = 2048;
const MAX_ARGUMENT_BYTES: usize = 8 << 10;

/// A client that asks for less would only renew in a storm.
const MIN_LIFETIME: u64 = 10_000;

/// The parts of a request that name a subscription.
pub(super) struct Key<'a> {
    pub(super) request: Incoming<'a>,
    pub(super) params: &'a Params<'a>,
    pub(super) delivery: &'a Delivery,
    pub(super) caller: &'a Caller,
    pub(super) url: Uri,
    pub(super) dialect: Dialect,
    pub(super) id: String,
}

pub(super) fn dialect_of(request: Incoming<'_>, params: &Params<'_>) -> Dialect {
    let url = params.delivery.as_ref().and_then(|delivery| delivery.url.parse().ok());
    Dialect::of(request.origin, url.as_ref())
}

impl<'a> Key<'a> {
    pub(super) fn of(request: Incoming<'a>, params: &'a Params<'a>) -> Result<Self, Error> {
        let caller = request.origin.caller();
        let Some(caller) = caller.filter(|caller| caller.key().is_some()) else {
            let entry = request.inventory.registry.find(ItemKind::Event, &params.name);
            let must_sign_in = caller.is_some() && entry.is_none_or(|entry| !entry.is_visible_to(caller));
            return Err(if must_sign_in {
                Error::unknown_item(caller)
            } else {
                Error::denied("a webhook needs a caller who has signed in")
            });
        };
        let delivery = params.delivery.as_ref();
        let delivery = delivery.ok_or_else(|| RpcError::invalid_params("`params.delivery` is required"))?;
        let url = delivery.url.parse::<Uri>().ok().filter(|url| {
            delivery.url.len() <= MAX_URL_BYTES
                && url.scheme().is_some()
                && url.authority().is_some_and(|host| !host.as_str().contains('@'))
        });
        let url = url.ok_or_else(|| {
            RpcError::invalid_params(format!(
                "`delivery.url` must be a URL with no user or password, of at most {MAX_URL_BYTES} bytes"
            ))
        })?;
        if params.arguments().len() > MAX_ARGUMENT_BYTES {
            return Err(RpcError::invalid_params(format!(
                "a webhook's `arguments` may have at most {MAX_ARGUMENT_BYTES} bytes"
            ))
            .into());
        }
        let arguments = json::parse(params.arguments())
            .map_err(|error| RpcError::invalid_params(format!("invalid arguments: {error}")))?;
        let digest = short_digest(json!([caller.who(), delivery.url, params.name, arguments]));
        Ok(Self {
            request,
            params,
            delivery,
            caller,
            url,
            dialect: dialect_of(request, params),
            id: [PREFIX, &digest].concat(),
        })
    }

    pub(super) fn error(&self, error: EventError) -> Error {
        error.in_dialect(self.dialect).into()
    }

    /// The subscription as this request would begin it.
    pub(super) fn subscription(&self, max_lifetime: Duration) -> Result<Subscription, Error> {
        let secret = self.delivery.secret.as_deref().and_then(Secret::parse);
        let secret = secret.ok_or_else(|| {
            RpcError::invalid_params("`delivery.secret` must be `whsec_` and then 24 to 64 bytes in base64")
        })?;
        let asked = suggested(self.params.ttl_ms.as_ref()).unwrap_or(u64::MAX);
        Ok(Subscription {
            id: self.id.clone(),
            arguments: self.params.arguments().to_owned(),
            url: self.delivery.url.clone(),
            salt: random_text()?,
            terms: Terms {
                caller: StoredCaller::of(self.caller),
                grant: self.caller.extra().cloned(),
                path: self.request.origin.uri.as_ref().map(|uri| uri.path().to_owned()),
                dialect: self.dialect,
                secret,
                expires: now_millis() + asked.min(millis(max_lifetime)).max(MIN_LIFETIME),
            },
            old_secret: None,
            progress: Progress::default(),
        })
    }
}
