//! Typed data with text of its own, and the state outside handlers.

use mcp_tower::testing::TestClient;
use mcp_tower::{Json, NoArgs, Resource, ResourceTemplate, Server, Tool};
use serde_json::{Value, json};

use super::{Amount, amount};

#[tokio::test]
async fn data_keeps_its_schema_beside_its_own_text() {
    let tool = Tool::new("total", "The total.");
    let server = Server::builder("s", "1").tool(tool, async |_: NoArgs, _| {
        Ok(Json(vec![Amount { amount: 7 }]).with_text("Seven."))
    });
    let client = TestClient::new(&server.build().unwrap());
    let listed = client.request("tools/list", Value::Null).await.unwrap();
    assert_eq!(
        listed["tools"][0]["outputSchema"]["properties"]["items"]["items"]["required"],
        json!(["amount"])
    );
    let result = client.request("tools/call", json!({ "name": "total" })).await.unwrap();
    assert_eq!(result["structuredContent"], json!({ "items": [amount(7)] }));
    assert_eq!(result["content"], json!([{ "type": "text", "text": "Seven." }]));
}

#[tokio::test]
async fn authorizers_completers_and_listers_reach_the_state() {
    struct Till(u32);

    let template = ResourceTemplate::new("till://{amount}", "till")
        .authorize(async |cx| Ok(cx.try_state::<Till>()?.0 > 0))
        .complete("amount", async |_, cx| Ok(vec![cx.try_state::<Till>()?.0.to_string()]))
        .list(async |cx| {
            Ok(vec![Resource::new(
                format!("till://{}", cx.try_state::<Till>()?.0),
                "till",
            )])
        });
    let mistaken = Tool::new("mistaken", "A tool.").authorize(async |cx| Ok(cx.try_state::<String>()?.is_empty()));
    let server = Server::builder("s", "1")
        .state(Till(7))
        .resource_template(template, async |Amount { amount }, _| Ok(amount.to_string()))
        .tool(mistaken, async |_: NoArgs, _| Ok(()));
    let client = TestClient::new(&server.build().unwrap());

    assert_eq!(client.read::<String>("till://3").await.unwrap(), "3");
    assert_eq!(
        client.request("resources/list", Value::Null).await.unwrap()["resources"][0]["uri"],
        "till://7"
    );
    let asked = json!({ "ref": { "type": "ref/resource", "uri": "till://{amount}" }, "argument": { "name": "amount", "value": "" } });
    assert_eq!(
        client.request("completion/complete", asked).await.unwrap()["completion"]["values"],
        json!(["7"])
    );
    let error = client.call::<String>("mistaken", json!({})).await.unwrap_err();
    assert!(
        error
            .cause()
            .unwrap()
            .contains("not registered with a state of type `alloc::string::String`")
    );
}

#[tokio::test]
async fn a_long_validation_leaves_the_runtimes_thread() {
    /// The thread that decoded it.
    struct Decoded(std::thread::ThreadId);

    impl<'de> serde::Deserialize<'de> for Decoded {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            String::deserialize(deserializer).map(|_| Self(std::thread::current().id()))
        }
    }

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Text {
        #[schemars(with = "String", pattern("[ab]{200}c|x$"))]
        text: Decoded,
    }

    let server = mcp_tower::Server::builder("s", "1.0").tool(Tool::new("t", "T."), async |Text { text }, _| {
        Ok(Json(text.0 != std::thread::current().id()))
    });
    let client = mcp_tower::testing::TestClient::new(&server.build().unwrap());
    for (length, has_left) in [(1, false), (100_000, true)] {
        let left = client.call::<bool>("t", json!({ "text": "x".repeat(length) })).await;
        assert_eq!(left.unwrap(), has_left);
    }
}
