//! The fuzz target, tried on seeded inputs that are near to good ones.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::properties::seeded;

const NAMES: &[&str] = &[
    "client_id",
    "code",
    "code_challenge",
    "code_verifier",
    "decision",
    "grant_type",
    "redirect_uri",
    "refresh_token",
    "request",
    "resource",
    "response_type",
    "scope",
    "state",
    "token",
    "user",
];
const VALUES: &[&str] = &[
    "",
    "app",
    "deny",
    "read",
    "%FF%00",
    "%0D%0Aa:b",
    "%22%3E%3Cscript%3E",
    "\"><script>",
    "mcp_client1_AAAA",
    "javascript:alert(1)",
    "https://app.test/callback",
    "https://evil.test/",
    "https://app.test/?a='\"é",
    "http://localhost:9/callback",
    "http://localhost/callback",
    "http://localhost:1@evil.test/callback",
];

fn value() -> impl Strategy<Value = String> {
    prop_oneof![4 => select(VALUES).prop_map(String::from), 1 => ".{0,6}"]
}

fn pairs(separator: &'static str) -> impl Strategy<Value = String> {
    let pair = (select(NAMES), value()).prop_map(|(name, value)| format!("{name}={value}"));
    vec(pair, 0..3).prop_map(move |pairs| pairs.join(separator))
}

#[test]
fn with_no_changes_the_target_gets_as_far_as_tokens() {
    fuzz::sign_in(b"");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_input_breaks_an_endpoint_or_leads_a_browser_astray(
        name in value(),
        redirects in vec(value(), 0..4),
        lines in (pairs("&"), pairs("; "), pairs("&"), pairs("&")),
    ) {
        let registration = json!({ "client_name": name, "redirect_uris": redirects });
        fuzz::sign_in([registration.to_string(), lines.0, lines.1, lines.2, lines.3].join("\n").as_bytes());
    }
}
