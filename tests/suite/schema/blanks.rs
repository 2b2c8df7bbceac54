//! What clients send for a field that they have no value for, and repair where a union leaves a choice.

use chrono::{NaiveDate, NaiveDateTime};
use mcp_tower::testing::TestClient;
use mcp_tower::{Json, Tool};
use rust_decimal::Decimal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::shapes::{Color, FlatExternal, Of};
use crate::fixtures::in_process::{builder, listed};

/// A client of `seen`, which gives the arguments that its handler got.
fn taking<A: mcp_tower::Arguments>(tool: Tool) -> TestClient {
    let server = builder().tool(tool, async |_: A, cx| Ok(Json(cx.arguments().clone())));
    TestClient::new(&server.build().unwrap())
}

fn tool() -> Tool {
    Tool::new("seen", "Show the arguments.")
}

async fn seen(client: &TestClient, sent: Value) -> Result<Value, String> {
    let result = client.call("seen", sent).await;
    result.map_err(|error| error.message().to_owned())
}

#[track_caller]
fn assert_refused(result: Result<Value, String>, line: &str) {
    assert!(
        result.as_ref().is_err_and(|said| said.contains(line)),
        "{line} in {result:?}"
    );
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Filter {
    open: Option<bool>,
    count: Option<u8>,
    price: Option<Decimal>,
    color: Option<Color>,
    day: Option<NaiveDate>,
    at: Option<NaiveDateTime>,
    tags: Option<Vec<String>>,
    inner: Option<Of<u8>>,
    text: Option<String>,
    #[schemars(length(min = 1))]
    name: Option<String>,
}

#[tokio::test]
async fn a_blank_is_a_field_left_out_only_where_the_schema_forbids_it() {
    let client = taking::<Filter>(tool());
    for blank in ["", "null"] {
        for field in ["open", "count", "price", "color", "day", "at", "tags", "inner"] {
            assert_eq!(seen(&client, json!({ field: blank })).await, Ok(json!({})), "{field}");
        }
        let sent = json!({ "text": blank, "count": blank });
        assert_eq!(seen(&client, sent).await, Ok(json!({ "text": blank })));
        assert_refused(
            seen(&client, json!({ "inner": { "v": blank } })).await,
            "inner.v: expected integer",
        );
    }
    assert_eq!(seen(&client, json!({ "name": "" })).await, Ok(json!({})));
    let sent = json!({ "name": "null", "open": "" });
    assert_eq!(seen(&client, sent).await, Ok(json!({ "name": "null" })));
}

#[tokio::test]
async fn a_boolean_may_be_in_any_case_and_a_number_is_never_a_string() {
    let client = taking::<Filter>(tool());
    for (sent, open) in [("True", true), ("FALSE", false)] {
        let sent = json!({ "open": sent, "text": "True" });
        assert_eq!(seen(&client, sent).await, Ok(json!({ "open": open, "text": "True" })));
    }
    assert_refused(
        seen(&client, json!({ "count": "True" })).await,
        "count: expected integer",
    );
    assert_refused(seen(&client, json!({ "text": 7 })).await, "text: expected string");
}

#[tokio::test]
async fn where_null_clears_a_field_a_blank_is_refused_and_null_is_no_default() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Patch {
        #[serde(default)]
        count: Option<Option<u8>>,
    }

    let client = taking::<Patch>(tool().keep_nulls());
    for blank in ["", "null"] {
        assert_refused(
            seen(&client, json!({ "count": blank })).await,
            "count: a blank is ambiguous",
        );
    }
    assert_eq!(
        seen(&client, json!({ "count": null })).await,
        Ok(json!({ "count": null }))
    );
    let count = json!({ "anyOf": [{ "type": "integer", "minimum": 0, "maximum": 255 }, { "type": "null" }] });
    assert_eq!(listed(&client).await["inputSchema"]["properties"]["count"], count);
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Close { reason: String },
    Assign { to: String, days: Option<u8> },
}

#[tokio::test]
async fn a_blank_for_another_variants_field_is_left_out() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Flat {
        id: Option<u8>,
        #[serde(flatten)]
        action: Action,
    }

    let close = json!({ "action": "close", "reason": "r" });
    for client in [
        taking::<Action>(tool()),
        taking::<Flat>(tool()),
        taking::<Flat>(tool().keep_nulls()),
    ] {
        let sent = json!({ "action": "close", "reason": "r", "to": null, "days": null });
        assert_eq!(seen(&client, sent).await, Ok(close.clone()));
        for (name, value) in [("to", json!("ada")), ("too", json!(null))] {
            let sent = json!({ "action": "close", "reason": "r", name: value });
            assert_refused(seen(&client, sent).await, &format!("{name}: unknown field"));
        }
    }
    let sent = json!({ "action": "close", "reason": "r", "days": "" });
    assert_eq!(seen(&taking::<Action>(tool()), sent).await, Ok(close));

    let untagged = taking::<FlatExternal>(tool());
    let sent = json!({ "id": 1, "Name": null, "Age": "3" });
    assert_eq!(seen(&untagged, sent).await, Ok(json!({ "id": 1, "Age": 3 })));
    assert!(
        seen(&untagged, json!({ "id": 1, "Name": null, "Age": null }))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_near_miss_is_repaired_if_every_branch_that_fits_reads_it_alike() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged, deny_unknown_fields)]
    enum Either {
        A {
            n: Option<i32>,
            inner: Option<Of<u8>>,
            mixed: Option<u8>,
            a: Option<bool>,
        },
        B {
            n: Option<i32>,
            inner: Option<Of<u16>>,
            mixed: Option<String>,
            b: Option<bool>,
        },
    }

    let (root, nested) = (taking::<Either>(tool()), taking::<Of<Either>>(tool()));
    for (sent, read) in [
        (json!({ "n": null }), json!({})),
        (json!({ "n": "3" }), json!({ "n": 3 })),
        (
            json!({ "n": 3.0, "inner": { "v": "4" } }),
            json!({ "n": 3, "inner": { "v": 4 } }),
        ),
        (json!({ "n": "", "mixed": "3" }), json!({ "mixed": "3" })),
    ] {
        assert_eq!(seen(&root, sent.clone()).await, Ok(read.clone()));
        assert_eq!(seen(&nested, json!({ "v": sent })).await, Ok(json!({ "v": read })));
    }

    let branch =
        |own: &str| json!({ "properties": { "n": { "type": ["integer", "null"] }, own: { "type": "string" } } });
    let schema = json!({ "type": "object", "properties": { "v": { "anyOf": [branch("a"), branch("b")] } } });
    let explicit = taking::<Value>(tool().input_schema(schema));
    for (sent, read) in [(json!("3"), json!(3)), (json!(null), json!(null))] {
        assert_eq!(
            seen(&explicit, json!({ "v": { "n": sent } })).await,
            Ok(json!({ "v": { "n": read } }))
        );
    }
}

#[tokio::test]
async fn the_flag_that_gemini_cli_adds_is_left_out_unless_the_tool_takes_it() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Own {
        count: u8,
        wait_for_previous: bool,
    }

    for (client, arguments) in [
        (taking::<mcp_tower::NoArgs>(tool()), json!({})),
        (taking::<Filter>(tool()), json!({ "count": 1 })),
        (taking::<Action>(tool()), json!({ "action": "close", "reason": "r" })),
        (taking::<FlatExternal>(tool()), json!({ "id": 1, "Age": 2 })),
    ] {
        let mut sent = arguments.clone();
        sent["wait_for_previous"] = true.into();
        assert_eq!(seen(&client, sent).await, Ok(arguments));
    }
    for client in [taking::<Own>(tool()), taking::<Filter>(tool().allow_unknown_fields())] {
        let repaired = seen(&client, json!({ "count": "1", "wait_for_previous": true })).await;
        assert_eq!(repaired, Ok(json!({ "count": 1, "wait_for_previous": true })));
    }
    for sent in [
        json!({ "wait_for_previous": "soon" }),
        json!({ "inner": { "v": 1, "wait_for_previous": true } }),
    ] {
        let result = seen(&taking::<Filter>(tool()), sent).await;
        assert_refused(result, "wait_for_previous: unknown field");
    }
}
