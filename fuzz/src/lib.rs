//! What must hold for any input. Each function panics when it does not; fuzzers and property tests both call them.

mod files;
mod fixture;
mod openapi;
mod policy;
mod replies;
mod schemas;
mod search;
mod sign_in;
mod transports;

use mcp_tower::testing::TestClient;
use mcp_tower::{Json, ResourceTemplate, Server};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use files::{folder_paths, skills};
use fixture::SERVER;
pub use fixture::{Nested, block_on, exchange};
pub use openapi::openapi;
pub use policy::{Verbatim, Watched, policy};
pub use replies::assert_valid;
pub use schemas::{patterns, schemas};
pub use search::search;
pub use sign_in::sign_in;
pub use transports::{header_values, stdio_framing};

/// The input's first lines. The last one takes the rest, and those that are missing are empty.
fn lines<const N: usize>(input: &[u8]) -> [String; N] {
    let input = String::from_utf8_lossy(input);
    let mut lines = input.splitn(N, '\n');
    [(); N].map(|()| lines.next().unwrap_or_default().to_owned())
}

/// Any bytes get one well-formed reply, unless they are a notification or a response. It is a parse error just where
/// serde_json finds one, and it is the same whichever of the server's two readers has read the message.
pub fn envelope(input: &[u8]) {
    let reply = exchange(input);
    match (&reply, serde_json::from_slice::<Value>(input).ok()) {
        (Some(reply), Some(sent)) if reply.get("id").is_some() => assert_eq!(reply["id"], sent["id"]),
        (None, Some(sent)) => assert!(
            sent.get("id").is_none() || sent.get("method").is_none(),
            "no reply to {sent}"
        ),
        _ => {}
    }
    let Some(members) = str::from_utf8(input).ok().and_then(|text| text.strip_prefix(r#"{""#)) else {
        return;
    };
    if serde_json::from_slice::<IgnoredAny>(input).is_err() {
        assert_eq!(reply.expect("no reply to a syntax error")["error"]["code"], -32700);
        return;
    }
    // The quick reader gives up at half of a surrogate pair. The other one ignores it in an unknown member.
    let unusual = format!(r#"{{"unknown":"\ud800","{members}"#);
    assert_eq!(gist(exchange(unusual.as_bytes())), gist(reply));
}

/// A reply without the parts that differ each time, or that give a position in the message.
fn gist(reply: Option<Value>) -> Option<Value> {
    let mut reply = reply?;
    if let Some(state) = reply.pointer_mut("/result/requestState") {
        state.take();
    }
    if let Some(message) = reply.pointer_mut("/error/message") {
        *message = message.as_str()?.replace(|c: char| c.is_ascii_digit(), "").into();
    }
    Some(reply)
}

#[derive(Deserialize, Serialize, schemars::JsonSchema)]
struct Pair {
    a: String,
    b: String,
}

/// The input is a template and two values, a line each. Any template builds or is refused, any URI is served or not
/// found, and values that were expanded into a URI come back.
pub fn uri_templates(input: &[u8]) {
    let [given, a, b] = &lines(input);
    let read = |template: &str, uri: &str| {
        let server = Server::builder("fuzz", "1.0")
            .resource_template(ResourceTemplate::new(template, "pair"), |pair: Pair, _cx| async {
                Ok(Json(pair))
            });
        let result = block_on(TestClient::new(&server.build().ok()?).read::<Value>(uri));
        result
            .map_err(|error| assert_eq!(error.code(), Some(-32602), "{error}"))
            .ok()
    };
    read(given, a);
    read(given, &given.replace("{a}", a).replace("{+b}", b));

    let encode = |value: &str| utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
    let uri = format!("test://{}/-/{}", encode(a), encode(b).replace("%2F", "/"));
    let is_safe = |value: &str| {
        !value.is_empty()
            && !value.contains('\0')
            && !value.starts_with(['/', '\\'])
            && value.split(['/', '\\']).all(|part| part != "." && part != "..")
    };
    let expected = (is_safe(a) && is_safe(b) && uri.len() <= 8192).then(|| json!({ "a": a, "b": b }));
    assert_eq!(read("test://{a}/-/{+b}", &uri), expected, "{uri}");
}

/// The input is a position and the text to write there, over a real sealed state. Only the unchanged state opens.
pub fn sealed_state(input: &[u8]) {
    let ask = |more: Value| {
        let mut request = fixture::modern("tools/call", more);
        request["params"]["name"] = "ask".into();
        exchange(request.to_string().as_bytes()).unwrap()
    };
    let sealed = ask(json!({}))["result"]["requestState"].as_str().unwrap().to_owned();
    let Some((position, patch)) = input.split_first() else {
        return;
    };
    let (start, patch) = (usize::from(*position).min(sealed.len()), String::from_utf8_lossy(patch));
    let state = [
        &sealed[..start],
        &patch,
        sealed.get(start + patch.len()..).unwrap_or_default(),
    ]
    .concat();

    let answers = json!({ "name": { "action": "decline" } });
    let reply = ask(json!({ "requestState": state, "inputResponses": answers }));
    let expected = if state == sealed { Value::Null } else { json!(-32602) };
    assert_eq!(reply["error"]["code"], expected, "{reply}");
}
