//! JSON that two readers could take for different values is refused, wherever it is.

use fuzz::{Verbatim, Watched, block_on};
use mcp_tower::{Json, NoArgs, Server, Tool, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::fixtures::in_process::{answer, builder};
use crate::schema::shapes::Of;

const PRIVATE: &str = "$serde_json::private::RawValue";
const RESERVED: &str = "may not start with `$serde_json::private::`";

fn send(server: &Server, id: &str, method: &str, params: &str) -> Value {
    let request = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
    serde_json::from_str(&block_on(answer(server, request)).unwrap().1).unwrap()
}

#[track_caller]
fn assert_refused(watched: &Watched, arguments: &str, reason: &str) {
    assert_eq!(watched.call(arguments), None);
    let reply = send(
        watched.server(),
        "1",
        "tools/call",
        &format!(r#"{{"name":"t","arguments":{arguments}}}"#),
    );
    // Some versions of serde_json refuse a private key while the message is read, and so before the arguments are.
    let refusal = reply["error"]["message"]
        .as_str()
        .or(reply["result"]["content"][0]["text"].as_str());
    assert!(refusal.is_some_and(|text| text.contains(reason)), "{reply}");
}

fn tool() -> Tool {
    Tool::new("t", "A tool.")
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Each level is shallow enough for serde_json, which starts counting again inside its private key.
fn hidden_depth() -> String {
    let wrap = |inner: String, _| {
        let inner = quoted(&inner).replace(r"\\", r"\u005c").replace(r#"\""#, r"\u0022");
        format!(r#"{}{{"{PRIVATE}":{inner}}}{}"#, "[".repeat(120), "]".repeat(120))
    };
    (0..15).fold("0".into(), wrap)
}

#[test]
fn a_private_key_of_serde_json_is_refused_in_any_spelling() {
    let watched = Watched::derived();
    for key in [
        PRIVATE,
        r"\u0024serde_json:\u003aprivate::RawValue",
        "$serde_json::private::Number",
    ] {
        let tags = format!(r#"{{"a":"b","{key}":"x"}}"#);
        for (amount, tags) in [(r#""5000""#, &tags), ("5000", &tags), ("5000", &quoted(&tags))] {
            assert_refused(&watched, &format!(r#"{{"amount":{amount},"tags":{tags}}}"#), RESERVED);
        }
    }
    let harmless = json!({ "amount": 1, "tags": { "$ref": PRIVATE } });
    assert_eq!(watched.call(&harmless.to_string()), Some(harmless));
}

#[test]
fn the_refusal_of_a_private_key_names_it() {
    let watched = Watched::new::<Value>(tool());
    for key in [PRIVATE, "$serde_json::private::Number"] {
        for arguments in [format!(r#"{{"{key}":"1"}}"#), format!(r#"{{"a":1,"b":{{"{key}":2}}}}"#)] {
            assert_refused(&watched, &arguments, &format!("the field `{key}` is refused"));
        }
    }
}

#[test]
fn nesting_cannot_hide_behind_a_private_key() {
    let watched = Watched::new::<Value>(tool());
    let arrays = "[".repeat(34_000) + &"]".repeat(34_000);
    for (value, reason) in [
        (arrays.clone(), "nested more than 127 levels deep"),
        (format!(r#"{{"{PRIVATE}":"{arrays}"}}"#), RESERVED),
        (hidden_depth(), RESERVED),
    ] {
        let arguments = format!(r#"{{"x":{value}}}"#);
        assert_refused(&watched, &arguments, reason);
        assert_refused(&watched, &quoted(&arguments), reason);
    }
}

#[test]
fn a_field_given_twice_is_refused_at_any_depth() {
    let watched = Watched::new::<Of<Verbatim>>(tool());
    let many: String = (0..20).map(|n| format!(r#""k{n}":0,"#)).collect();
    for value in [
        r#"{"a":"DROP TABLE t","a":"fine"}"#.into(),
        r#"[{"b":{"a":1,"\u0061":2}}]"#.into(),
        format!(r#"{{"a":1,{many}"a":2}}"#),
        format!(r#"{{{many}"a":1,"a":2}}"#),
    ] {
        assert_refused(&watched, &format!(r#"{{"v":{value}}}"#), "the field `a` is given twice");
    }
    assert!(
        watched
            .call(&format!(
                r#"{{"v":{{{many}"v":{{"v":"v"}},"a":[{{"a":1}},{{"a":1}}]}}}}"#
            ))
            .is_some()
    );
}

#[test]
fn a_string_ends_at_its_own_quote_whatever_its_length() {
    let watched = Watched::new::<Of<Verbatim>>(tool());
    for length in 0..80 {
        for ending in ["", "é", "#]", r"\\", r#"\",\"a\":\""#] {
            let text = "x".repeat(length) + ending;
            let with_last_key = |key| format!(r#"{{"v":{{"a":"{text}","{key}":0}}}}"#);
            assert!(watched.call(&with_last_key("b")).is_some(), "{text}");
            assert_refused(&watched, &with_last_key("a"), "the field `a` is given twice");
        }
    }
}

#[test]
fn escapes_in_the_envelope_and_its_meta_change_nothing() {
    let meta = r#"{"x":{"\u0079":[1,-1,0.5,true,null,"\n"]}}"#;
    for (method, name) in [("tools/call", "t"), (r"tools\/call", "t"), ("tools/call", r"\u0074")] {
        let reply = send(
            &shows_meta(),
            "1",
            method,
            &format!(r#"{{"name":"{name}","_meta":{meta}}}"#),
        );
        let expected = json!({ "x": { "y": [1, -1, 0.5, true, null, "\n"] } });
        assert_eq!(reply["result"]["structuredContent"], expected, "{reply}");
    }
}

#[test]
fn an_integer_is_exact_for_everyone_or_refused() {
    let untyped = Watched::new::<Value>(tool());
    let wide = Watched::new::<Of<u128>>(tool());
    let float = Watched::new::<Of<f64>>(tool());
    for watched in [&untyped, &wide, &float] {
        assert_refused(watched, r#"{"v":18446744073709551617}"#, "v: cannot be read exactly");
    }
    assert_refused(&wide, r#"{"v":"18446744073709551617"}"#, "v: cannot be read exactly");
    assert_refused(&wide, r#"{"v":100000000000000000000}"#, "v: cannot be read exactly");
    assert_eq!(
        wide.call(r#"{"v":18446744073709551615}"#),
        Some(json!({ "v": u64::MAX }))
    );
    // JavaScript writes these floats without an exponent.
    for watched in [&untyped, &float] {
        assert_eq!(
            watched.call(r#"{"v":100000000000000000000}"#),
            Some(json!({ "v": 1e20 }))
        );
        assert_eq!(
            watched.call(r#"{"v":123456789012345680000}"#),
            Some(json!({ "v": 1.2345678901234568e20 }))
        );
    }
}

fn shows_meta() -> Server {
    builder()
        .tool(tool(), |_: NoArgs, cx| async move { Ok(Json(cx.meta().clone())) })
        .build()
        .unwrap()
}

#[test]
fn a_request_whose_meta_cannot_be_read_is_not_served() {
    let server = shows_meta();
    let call = |member: &str| {
        send(
            &server,
            "1",
            "tools/call",
            &format!(r#"{{"name":"t","_meta":{{"a":1,{member}}}}}"#),
        )
    };
    let arrays = |depth| format!(r#""x":{}{}"#, "[".repeat(depth), "]".repeat(depth));
    for member in [
        format!(r#""{PRIVATE}":"1""#),
        format!(r#""x":{}"#, hidden_depth()),
        format!(
            r#""io.modelcontextprotocol/clientCapabilities":{{"x":{}}}"#,
            hidden_depth()
        ),
        arrays(127),
        r#""x":1e999"#.into(),
        r#""x":"\ud800""#.into(),
        r#""x":{"y":1,"y":2}"#.into(),
        r#""a":2"#.into(),
        r#""traceparent":null,"traceparent":"x""#.into(),
    ] {
        assert_eq!(call(&member)["error"]["code"], -32602, "{member:.80}");
    }
    assert_eq!(
        call(r#""\u0078":[null]"#)["result"]["structuredContent"],
        json!({ "a": 1, "x": [null] })
    );
}

#[test]
fn a_private_key_is_refused_in_a_handshake_and_in_answers() {
    let server = shows_meta();
    let hidden = format!(r#"{{"x":{}}}"#, hidden_depth());
    let modern =
        r#"{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;
    for (method, params) in [
        (
            "initialize",
            format!(r#"{{"protocolVersion":"2025-11-25","capabilities":{hidden},"clientInfo":{{}}}}"#),
        ),
        (
            "tools/call",
            format!(r#"{{"name":"t","inputResponses":{hidden},"_meta":{modern}}}"#),
        ),
    ] {
        let reply = send(&server, "1", method, &params);
        assert!(
            reply["error"]["message"]
                .as_str()
                .is_some_and(|text| text.contains(RESERVED)),
            "{reply}"
        );
    }
}

#[test]
fn ids_and_progress_tokens_have_a_longest_length() {
    let server = shows_meta();
    let longest = "i".repeat(64 * 1024);
    assert_eq!(send(&server, &quoted(&longest), "ping", "{}")["id"], longest);
    for id in [quoted(&(longest + "i")), "1".repeat(64 * 1024 + 1)] {
        let reply = send(&server, &id, "ping", "{}");
        assert_eq!((reply.get("id"), &reply["error"]["code"]), (None, &json!(-32600)));
        assert!(reply["error"]["message"].as_str().unwrap().contains("65536 bytes"));
    }

    let with_token = |length| {
        let params = json!({ "name": "t", "_meta": { "progressToken": "p".repeat(length) } });
        send(&server, "1", "tools/call", &params.to_string())
    };
    assert!(with_token(1024)["result"].is_object());
    let error = &with_token(1025)["error"];
    assert!(
        error["code"] == -32602 && error["message"].as_str().unwrap().contains("1024 bytes"),
        "{error}"
    );
}

#[test]
fn an_output_guard_sees_all_that_the_client_gets_and_changes_nothing_else() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Stored(#[schemars(with = "Value")] Box<RawValue>);

    let redact = |text: &str| {
        if text == "secret" {
            Verdict::Redact("gone".into())
        } else {
            Verdict::Allow
        }
    };
    let server = builder()
        .tool(tool().output_guard(redact), |sent: Value, _cx| async move {
            Ok(Json(Stored(RawValue::from_string(
                sent["v"].as_str().unwrap().to_owned(),
            )?)))
        })
        .build()
        .unwrap();
    for (stored, sent) in [
        (
            r#"{"a":"secret","a":"fine"}"#.to_owned(),
            r#"{"a":"gone","a":"fine"}"#.to_owned(),
        ),
        (
            r#"{"s\u0065cret":18446744073709551617}"#.into(),
            r#"{"gone":18446744073709551617}"#.into(),
        ),
    ] {
        let request = tests::tool_call("t", json!({ "v": stored }));
        let (_, reply) = block_on(answer(&server, request.to_string())).unwrap();
        assert!(reply.contains(&format!(r#""structuredContent":{sent}"#)), "{reply}");
    }
}

#[test]
fn an_output_guard_sees_what_is_under_a_private_key() {
    let block = |text: &str| {
        if text == r#""a""# {
            Verdict::Block("seen".into())
        } else {
            Verdict::Allow
        }
    };
    let server = builder().tool(tool().output_guard(block), |_: NoArgs, _cx| async {
        Ok(Json(json!({ PRIVATE: r#""a""# })))
    });
    let reply = send(&server.build().unwrap(), "1", "tools/call", r#"{"name":"t"}"#);
    assert!(
        reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("Blocked: seen\n")
    );
}

#[test]
fn a_private_key_in_a_param_that_nobody_reads_does_not_empty_the_meta() {
    let params = format!(r#"{{"name":"t","other":{{"{PRIVATE}":"1"}},"_meta":{{"a":1}}}}"#);
    assert_eq!(
        send(&shows_meta(), "1", "tools/call", &params)["result"]["structuredContent"],
        json!({ "a": 1 })
    );
}
