//! The earlier draft that ChatGPT follows, where it differs from the specification.

use http::Uri;
use http::header::USER_AGENT;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backend::owner::short_digest;
use crate::handler::origin::Origin;

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/events";

/// The draft has its capability at the top level. Other clients ignore it there.
pub(super) const DRAFT_CAPABILITIES: &[&str] = &["events"];

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Dialect {
    Standard,
    Draft,
}

impl Dialect {
    /// A client need not declare the extension, so the draft is only for one that does not, and that is OpenAI's or
    /// speaks a revision which the specification does not cover.
    pub(super) fn of(origin: &Origin, callback: Option<&Uri>) -> Self {
        let agent = origin.headers.get(USER_AGENT);
        let is_openai = agent.is_some_and(|agent| agent.as_bytes().starts_with(b"openai-"))
            || callback
                .and_then(Uri::host)
                .is_some_and(|host| host.ends_with(".openai.com"));
        let is_declared = origin.client_capabilities()["extensions"][EXTENSION].is_object();
        if !is_declared && (is_openai || !origin.revision.is_modern()) {
            Self::Draft
        } else {
            Self::Standard
        }
    }

    /// The draft has the same errors in the same order, from -32011 in place of -32023.
    pub(super) fn code(self, standard: i32) -> i32 {
        match self {
            Self::Standard => standard,
            Self::Draft => standard + 12,
        }
    }

    /// Whether a receiver takes `gap` and `terminated` bodies.
    pub(super) fn takes_notices(self) -> bool {
        self == Self::Standard
    }

    pub(super) fn can_unsubscribe_from_nothing(self) -> bool {
        self == Self::Draft
    }

    /// The `webhook-id` of an event. The draft has that equal its `eventId`, which is replaced if no header could hold it.
    pub(super) fn webhook_id(self, event_id: &mut String, standard: String) -> String {
        if self == Self::Standard {
            return standard;
        }
        // A dot would make what is signed ambiguous.
        if !event_id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'.') {
            *event_id = short_digest(json!(event_id));
        }
        event_id.clone()
    }
}
