//! A handler gets what was validated, although serde and the schema each read a value in their own way.

#![expect(dead_code, reason = "the fields are read through `Debug`")]

use std::collections::BTreeMap;
use std::fmt::Debug;

use mcp_tower::testing::TestClient;
use mcp_tower::{Arguments, Builder, Json, Method, NoArgs, Prompt, ResourceTemplate, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fixtures::in_process::{builder, client, contents, mistakes};

macro_rules! types {
    ($($item:item)*) => { $(#[derive(Debug, Deserialize, JsonSchema)] $item)* };
}

types! {
    struct Of<T> { v: T }
    struct Payment { #[serde(alias = "amt")] #[schemars(range(max = 100))] amount: Option<u32> }
    struct Share { #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))] share: f32 }
    struct WithRest<T> { #[serde(flatten)] known: T, #[serde(flatten)] rest: BTreeMap<String, Value> }
    #[serde(untagged)]
    enum Transfer { Instant { #[schemars(range(max = 100))] amount: u32 }, Approved { amount: u32, approver: String } }
}

fn tool() -> Tool {
    Tool::new("t", "A tool.")
}

fn showing<A: Arguments + Debug>(server: Builder, tool: Tool) -> Builder {
    server.tool(tool, async |arguments: A, _cx| Ok(format!("{arguments:?}")))
}

fn taking<A: Arguments + Debug>() -> TestClient {
    client(showing::<A>(builder(), tool()))
}

/// The two ways to let unknown fields past a derived schema.
fn lenient<A: Arguments + Debug>() -> [TestClient; 2] {
    [
        showing::<A>(builder(), tool().allow_unknown_fields()),
        showing::<A>(builder().keep_derived_schemas(), tool()),
    ]
    .map(client)
}

async fn assert_says(client: &TestClient, arguments: Value, expected: &str) {
    let said = client.call::<String>("t", arguments.clone()).await;
    let said = said.unwrap_or_else(|error| error.message().to_owned());
    assert!(said.contains(expected), "{arguments}: {said}");
}

#[tokio::test]
async fn a_list_that_is_too_long_for_its_tuple_is_named() {
    let tool = tool().input_schema(json!({ "type": "object" }));
    let client = client(showing::<Of<(i32, i32)>>(builder(), tool));
    assert_says(&client, json!({ "v": [1, 2, 3] }), "v: ").await;
}

const ALIAS: &str = "the field `amount` is sent under a name that is not in the schema";

#[tokio::test]
async fn an_alias_does_not_pass_as_an_unknown_field() {
    let schema = json!({ "type": "object", "properties": { "amount": { "maximum": 100 } } });
    let given = client(showing::<Payment>(builder(), tool().input_schema(schema)));
    for client in lenient::<Payment>().iter().chain([&given]) {
        assert_says(client, json!({ "amt": 5000 }), ALIAS).await;
        assert_says(client, json!({ "amount": 5, "other": 1 }), "amount: Some(5)").await;
    }
}

#[tokio::test]
async fn an_alias_that_a_given_schema_lists_is_validated_and_read() {
    let schema = json!({ "type": "object", "properties": { "amt": { "maximum": 100 } } });
    let client = client(showing::<Payment>(builder(), tool().input_schema(schema)));
    assert_says(&client, json!({ "amt": 5, "other": 1 }), "amount: Some(5)").await;
    assert_says(&client, json!({ "amt": 5000 }), "amt: must be at most 100").await;
}

#[tokio::test]
async fn an_alias_does_not_pass_as_a_key_of_a_flattened_map() {
    types! {
        #[serde(tag = "kind")]
        enum Tagged { Pay(WithRest<Payment>), Wait }
    }
    let client = taking::<WithRest<Payment>>();
    assert_says(&client, json!({ "a": 0.5, "amt": 5000 }), ALIAS).await;
    assert_says(&client, json!({ "amount": 5, "note": "x" }), r#"rest: {"note""#).await;
    let nested = json!({ "v": [{ "kind": "Wait" }, { "kind": "Pay", "amt": 5000 }] });
    assert_says(&taking::<Of<Vec<Tagged>>>(), nested, ALIAS).await;
}

#[tokio::test]
async fn an_alias_does_not_pass_inside_a_flattened_option() {
    types! {
        struct Order { #[serde(flatten)] payment: Option<Payment> }
    }
    for client in lenient::<Order>()
        .into_iter()
        .chain([taking::<WithRest<Option<Payment>>>()])
    {
        assert_says(&client, json!({ "amt": 5000 }), ALIAS).await;
        assert_says(&client, json!({ "amount": 5, "other": 1 }), "amount: Some(5)").await;
    }
}

#[tokio::test]
async fn an_alias_does_not_pass_as_a_value_for_a_variant_that_takes_anything() {
    types! {
        #[serde(deny_unknown_fields)]
        struct Strict { #[serde(alias = "amt")] amount: u32 }
        #[serde(untagged)]
        enum Or<A, B> { First(A), Second(B) }
    }
    for client in [
        taking::<Of<Or<Strict, Value>>>(),
        taking::<Of<Or<Strict, BTreeMap<String, u32>>>>(),
    ] {
        assert_says(&client, json!({ "v": { "amt": 5000 } }), ALIAS).await;
        assert_says(&client, json!({ "v": { "amount": 5 } }), "First").await;
        assert_says(&client, json!({ "v": { "other": 5 } }), "Second").await;
    }
    let client = taking::<Of<Or<Vec<Strict>, Vec<Value>>>>();
    assert_says(&client, json!({ "v": [{ "amt": 5000 }] }), ALIAS).await;
}

#[tokio::test]
async fn an_alias_is_found_after_values_of_every_kind() {
    types! {
        enum Kind { Unit, Newtype(u8), Tuple(u8, u8), Struct { id: u8 } }
        struct Id(u128);
        struct Many {
            a: BTreeMap<u32, Option<f64>>,
            b: BTreeMap<bool, ()>,
            c: Vec<Kind>,
            d: (Id, char),
            #[schemars(with = "Value")] e: Box<serde_json::value::RawValue>,
            z: Payment,
        }
    }
    let arguments = |z| {
        let kinds = json!(["Unit", { "Newtype": 1 }, { "Tuple": [1, 2] }, { "Struct": { "id": 1 } }]);
        json!({ "a": { "1": 0.5, "2": null }, "b": { "true": null }, "c": kinds, "d": [1, "x"], "e": [{}], "z": z })
    };
    for client in lenient::<Many>() {
        assert_says(&client, arguments(json!({ "amt": 5000 })), ALIAS).await;
        assert_says(
            &client,
            arguments(json!({ "amount": 5, "other": 1 })),
            "amount: Some(5)",
        )
        .await;
    }
}

#[tokio::test]
async fn a_field_that_the_schema_skips_cannot_be_sent() {
    types! {
        struct Hidden { id: u8, #[schemars(skip)] #[serde(default)] is_admin: bool }
    }
    for client in lenient::<Hidden>() {
        assert_says(
            &client,
            json!({ "id": 1, "is_admin": true }),
            "`is_admin` is sent under",
        )
        .await;
    }
}

#[tokio::test]
async fn a_flattened_map_does_not_carry_another_variant_past_its_limits() {
    types! {
        enum Action { Pay(#[schemars(range(max = 100))] u32), Wait(u32) }
        #[serde(tag = "kind")]
        enum Tagged { Pay { #[schemars(range(max = 100))] amount: u32 }, Wait }
    }
    let client = taking::<WithRest<Action>>();
    assert_says(&client, json!({ "Pay": 5000, "Wait": 1 }), "invalid arguments").await;
    assert_says(&client, json!({ "Wait": 1, "note": 1 }), "known: Wait(1)").await;
    let client = taking::<WithRest<Option<Tagged>>>();
    assert_says(&client, json!({ "kind": "Pay", "amount": 5000 }), "invalid arguments").await;
    assert_says(&client, json!({ "kind": "Pay", "amount": 5 }), "Pay { amount: 5 }").await;
    assert_says(&client, json!({ "note": 1 }), "known: None").await;
}

#[tokio::test]
async fn an_unknown_field_does_not_choose_an_untagged_variant() {
    types! {
        #[serde(untagged)]
        enum Either { Pay { #[schemars(range(max = 100))] amount: u32 }, Look { id: u8 } }
    }
    for client in lenient::<Of<Either>>() {
        assert_says(
            &client,
            json!({ "v": { "id": 1, "amount": 5000 } }),
            "invalid arguments",
        )
        .await;
        assert_says(&client, json!({ "v": { "id": 1 }, "other": 1 }), "Look { id: 1 }").await;
    }
}

#[tokio::test]
async fn only_the_names_in_the_schema_choose_a_variant() {
    types! {
        #[serde(tag = "kind")]
        enum Action { #[serde(alias = "rm")] Delete, #[serde(other)] Other }
    }
    for client in lenient::<Action>().into_iter().chain([taking::<Action>()]) {
        for kind in ["rm", "anything"] {
            assert_says(&client, json!({ "kind": kind }), "kind: expected one of").await;
        }
    }
}

#[track_caller]
fn assert_mistake<A: Arguments + Debug>(expected: &str) {
    let mistakes = mistakes(showing::<Of<A>>(builder(), tool()));
    assert!(mistakes.contains(expected), "{mistakes}");
}

#[test]
fn an_untagged_enum_whose_variant_shadows_another_is_a_mistake() {
    types! {
        #[serde(untagged)]
        enum Limited { Small(#[schemars(range(max = 100))] u32), Large(u64) }
        #[serde(untagged)]
        enum Worded { Code(#[schemars(regex(pattern = "^[A-Z]+$"))] String), Name(String) }
        #[serde(untagged)]
        enum Lists { Payments(Vec<Payment>), Others(Vec<Of<u8>>) }
        #[serde(tag = "kind")]
        enum Fallback { Pay(Payment), #[serde(untagged)] Other(Value) }
        #[serde(untagged)]
        enum Positional { One(Payment), Many(Vec<u32>) }
    }
    assert_mistake::<Transfer>(
        "has `Transfer`, an untagged enum in which serde can build variant 1 from a value for variant 2, \
         dropping fields; give it a tag, or add `#[serde(deny_unknown_fields)]`",
    );
    assert_mistake::<WithRest<Transfer>>("dropping fields");
    assert_mistake::<Limited>("past its limits");
    assert_mistake::<Worded>("past its limits");
    assert_mistake::<Lists>("dropping fields");
    assert_mistake::<Fallback>("dropping fields");
    assert_mistake::<Positional>("put the list first");

    let method = builder().method(Method::new("a/b"), async |_: Transfer, _cx| Ok(Json(0)));
    assert!(mistakes(method).contains("has `Transfer`"));
    assert!(mistakes(showing::<Transfer>(builder().keep_derived_schemas(), tool())).contains("has `Transfer`"));
}

#[tokio::test]
async fn an_untagged_enum_whose_variants_differ_builds_the_one_that_was_validated() {
    types! {
        #[serde(untagged, deny_unknown_fields)]
        enum Denying { Instant { #[schemars(range(max = 100))] amount: u32 }, Approved { amount: u32, approver: String } }
        #[serde(untagged)]
        enum Reordered { Approved { amount: u32, approver: String }, Instant { #[schemars(range(max = 100))] amount: u32 } }
        enum Color { Red }
        #[serde(untagged)]
        enum Scalar { Byte(u8), Wide(i64), Real(f64), Id(uuid::Uuid), Color(Color), Letter(char), Text(String), Any(Value) }
        #[serde(untagged)]
        enum OneOrMany<T> { One(T), Many(Vec<T>) }
        #[serde(untagged)]
        enum Points { Pair([f64; 2]), Line(Vec<f64>) }
    }
    for client in [taking::<Denying>(), taking::<Reordered>()] {
        assert_says(&client, json!({ "amount": 5000, "approver": "Ann" }), "Approved").await;
        assert_says(&client, json!({ "amount": 5 }), "Instant").await;
        assert_says(&client, json!({ "amount": 5000 }), "amount: must be at most 100").await;
    }
    let client = taking::<Of<Scalar>>();
    for (v, built) in [
        (json!(300), "Wide"),
        (json!(0.5), "Real"),
        (json!("Red"), "Color"),
        (json!("ab"), "Text"),
    ] {
        assert_says(&client, json!({ "v": v }), built).await;
    }
    assert_says(&taking::<Of<OneOrMany<Payment>>>(), json!({ "v": [{}] }), "Many").await;
    assert_says(&taking::<Of<OneOrMany<String>>>(), json!({ "v": "a" }), "One").await;
    assert_says(&taking::<Of<Points>>(), json!({ "v": [1, 2, 3] }), "Line").await;
}

#[test]
fn an_enum_that_serde_reads_in_exponential_time_is_a_mistake() {
    types! {
        #[serde(untagged)]
        enum Expression { Sum { of: Vec<Expression>, plus: i32 }, Product { of: Vec<Expression>, times: i32 }, Number(i32) }
        #[serde(untagged)]
        enum Filter { List(Vec<Filter>), All { all: Vec<Filter> }, Any { any: Vec<Filter> }, Word(String) }
        #[serde(tag = "kind")]
        enum Tagged { Sum { of: Vec<Tagged> }, Product { of: Vec<Tagged> }, #[serde(untagged)] Number(i32) }
    }
    for tool in [tool(), tool().input_schema(json!({ "type": "object" }))] {
        let mistakes = mistakes(showing::<Of<Expression>>(builder(), tool));
        assert!(
            mistakes.contains("has `Expression`, a recursive untagged enum"),
            "{mistakes}"
        );
    }
    showing::<Of<Filter>>(builder(), tool()).build().unwrap();
    showing::<Of<Tagged>>(builder(), tool()).build().unwrap();
}

#[tokio::test]
async fn an_f32_is_checked_as_it_will_be_read() {
    for client in lenient::<Share>()
        .into_iter()
        .chain([taking::<Share>(), taking::<WithRest<Share>>()])
    {
        for (share, expected) in [
            (json!(0.99999999), "share: must be less than 1"),
            (json!("0.99999999"), "share: must be less than 1"),
            (json!(1e-60), "share: must be more than 0"),
            (json!(0.9999999), "share: 0.9999999"),
            (json!(0.1), "share: 0.1"),
        ] {
            assert_says(&client, json!({ "share": share }), expected).await;
        }
    }
    let schema = json!({ "type": "object", "properties": { "v": { "exclusiveMaximum": 1 } } });
    let given = client(showing::<Of<f32>>(builder(), tool().input_schema(schema)));
    assert_says(&given, json!({ "v": 0.99999999 }), "v: must be less than 1").await;
}

#[tokio::test]
async fn policy_sees_a_number_as_its_float_holds_it() {
    types! {
        #[serde(untagged)]
        enum Number { Whole(u32), Real(f32) }
    }
    let show =
        async |_: Of<(f32, f32, f64, u64, Number, Number)>, cx: mcp_tower::Context| Ok(Json(cx.arguments().clone()));
    let (short, long) = ((1_u64 << 24) + 1, (1_u64 << 53) + 1);
    let sent = json!({ "v": [0.1, short, long, long, short, 0.123456789] });
    let seen: Value = client(builder().tool(tool(), show)).call("t", sent).await.unwrap();
    let held = json!([0.1, (short - 1) as f64, (long - 1) as f64, long, short, 0.12345679]);
    assert_eq!(seen["v"], held);
}

#[tokio::test]
async fn prompts_templates_and_methods_read_as_tools_do() {
    let server = builder()
        .prompt(Prompt::new("p", "A prompt."), async |_: Share, _cx| Ok("ran"))
        .resource_template(ResourceTemplate::new("test://{share}", "r"), async |_: Share, _cx| {
            Ok("ran")
        })
        .method(Method::new("a/b"), async |_: WithRest<Payment>, _cx| Ok(Json(0)));
    let client = client(server);
    let prompt = client.request(
        "prompts/get",
        json!({ "name": "p", "arguments": { "share": "0.99999999" } }),
    );
    assert!(prompt.await.unwrap_err().message().contains("must be less than 1"));
    assert!(contents(&client, "test://0.5").await.is_ok());
    assert!(contents(&client, "test://0.99999999").await.is_err());
    let error = client.request("a/b", json!({ "amt": 5000 })).await.unwrap_err();
    assert!(error.message().contains(ALIAS), "{error}");
}

#[tokio::test]
async fn a_form_is_read_as_arguments_are() {
    types! {
        struct Form { #[serde(flatten)] payment: Payment, #[serde(flatten)] share: Share }
    }
    for (content, expected) in [
        (json!({ "share": 0.5, "amount": 5, "other": 1 }), "amount: Some(5)"),
        (json!({ "share": 0.5, "amt": 5000 }), ALIAS),
        (json!({ "share": 0.99999999 }), "share: must be less than 1"),
    ] {
        let server = builder().tool(tool(), async |_: NoArgs, cx| {
            Ok(format!("{:?}", cx.elicit::<Form>("form", "Pay.").await?.accepted()))
        });
        let client = client(server).answer("form", json!({ "action": "accept", "content": content }));
        assert_says(&client, json!({}), expected).await;
    }
}
