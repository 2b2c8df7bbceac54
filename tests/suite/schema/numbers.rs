//! Numbers and keys mean the same whatever features of serde_json the build has. CI runs these with and without them.

use mcp_tower::endpoint::Operations;
use mcp_tower::testing::Contract;
use mcp_tower::{Json, Server, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fixtures::in_process::{answer, builder, client, echo};

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind")]
enum Shape {
    Box {
        width: f64,
        #[serde(default = "tenth")]
        depth: f32,
    },
    Dot,
}

fn tenth() -> f32 {
    0.1
}

/// The text of the reply to arguments that are sent just as they are written.
async fn reply(server: &Server, arguments: &str) -> String {
    let request = tests::tool_call("echo", json!("ARGUMENTS")).to_string();
    let (_, reply) = answer(server, request.replace(r#""ARGUMENTS""#, arguments))
        .await
        .unwrap();
    let reply: Value = serde_json::from_str(&reply).unwrap();
    reply["result"]["content"][0]["text"]
        .as_str()
        .map_or_else(|| reply.to_string(), str::to_owned)
}

#[tokio::test]
async fn a_number_is_an_integer_of_64_bits_or_the_nearest_float() {
    let server = echo::<Value>().build().unwrap();
    for (sent, read) in [
        ("1.50", "1.5"),
        ("1E2", "100.0"),
        ("-0", "-0.0"),
        ("0.10000000000000000001", "0.1"),
    ] {
        assert_eq!(
            reply(&server, &format!(r#"{{"v":{sent}}}"#)).await,
            format!(r#"{{"v":{read}}}"#)
        );
    }
    assert!(reply(&server, r#"{"v":1e999}"#).await.contains("number out of range"));
    assert!(
        reply(&server, r#"{"v":18446744073709551617}"#)
            .await
            .contains("cannot be read exactly")
    );
}

#[tokio::test]
async fn a_float_is_read_inside_an_enum() {
    let server = echo::<Shape>().build().unwrap();
    let read = reply(&server, r#"{"width":1.50,"kind":"Box"}"#).await;
    assert_eq!(read, r#"{"kind":"Box","width":1.5,"depth":0.1}"#);
}

#[tokio::test]
async fn a_contract_file_has_one_spelling() {
    let given = r#"{"type":"object","properties":{"z":{"maximum":1.50},"a":{"minimum":1E2}}}"#;
    let given = Tool::new("given", "A tool.").input_schema(serde_json::from_str(given).unwrap());
    let server = builder()
        .tool(given, async |_: Value, _cx| Ok(()))
        .tool(Tool::new("shape", "A tool."), async |shape: Shape, _cx| Ok(Json(shape)));
    let file = tempfile::NamedTempFile::new().unwrap();
    Contract::of(&client(server)).await.unwrap().save(&file).unwrap();
    let saved = std::fs::read_to_string(&file).unwrap();
    for part in [
        "\"minimum\": 100.0\n",
        "\"maximum\": 1.5\n",
        r#""default": 0.10000000149011612"#,
        r#"- depth?, kind=\"Box\", width"#,
    ] {
        assert!(saved.contains(part), "{part} is not in {saved}");
    }
    assert!(saved.find(r#""a":"#) < saved.find(r#""z":"#));
}

#[test]
fn a_float_in_an_openapi_document_stays_a_number() {
    let operations = Operations::parse(r#"{"openapi":"3.1.0","paths":{},"x-limits":[1.0,2.50,1e999]}"#).unwrap();
    assert_eq!(operations.document()["x-limits"], json!([1.0, 2.5, null]));
}
