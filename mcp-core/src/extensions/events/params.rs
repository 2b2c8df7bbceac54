//! What the requests about one subscription have in common.

use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::engine::Engine;
use super::read::Reader;
use crate::extensions::Incoming;
use crate::handler::error::Error;
use crate::protocol::routing;
use crate::support::time::now_millis;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params<'a> {
    pub(super) name: String,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    cursor: Option<String>,
    max_age_ms: Option<Number>,
    pub(super) max_events: Option<Number>,
    pub(super) heartbeat_ms: Option<Number>,
    pub(super) ttl_ms: Option<Number>,
    pub(super) delivery: Option<Delivery>,
}

#[derive(Deserialize)]
pub(super) struct Delivery {
    pub(super) mode: Option<String>,
    pub(super) url: String,
    pub(super) secret: Option<String>,
}

/// A client's suggestion, which is never refused, as the nearest whole number that is not negative.
pub(super) fn suggested(number: Option<&Number>) -> Option<u64> {
    Some(number?.as_f64().map_or(u64::MAX, |number| number as u64))
}

impl<'a> Params<'a> {
    pub(super) fn of(request: Incoming<'a>) -> Result<Self, Error> {
        let expected =
            "the string `name`, and any of `arguments`, a `cursor` that is a string, and limits that are numbers";
        let params: Self = request.envelope.params(expected)?;
        if let Some(headers) = request.routing_headers {
            routing::check_name(headers, &params.name, request.origin.revision)?;
        }
        Ok(params)
    }

    pub(super) fn arguments(&self) -> &'a str {
        self.arguments.map_or("{}", RawValue::get)
    }

    /// Some clients send an empty one for none.
    pub(super) fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref().filter(|cursor| !cursor.is_empty())
    }

    /// The time before which the client wants nothing replayed.
    pub(super) fn floor(&self) -> u64 {
        suggested(self.max_age_ms.as_ref()).map_or(0, |age| now_millis().saturating_sub(age))
    }

    pub(super) fn reader(&'a self, engine: &'a Engine, request: Incoming<'a>) -> Reader<'a> {
        Reader {
            log: &engine.log,
            catalogs: request.catalogs,
            origin: request.origin,
            name: &self.name,
            arguments: self.arguments(),
            routing_headers: request.routing_headers,
            is_first: true,
        }
    }
}
