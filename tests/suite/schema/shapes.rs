//! The serde shapes that users write: each is published portably, round-trips, and refuses what it should.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::num::NonZeroU8;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fixtures::in_process::{client, echo, listed};

macro_rules! types {
    ($($item:item)*) => { $(#[derive(Deserialize, Serialize, JsonSchema)] $item)* };
}

types! {
    pub(crate) struct Of<T> { v: T }
    pub(crate) struct Paging { page: u8, #[serde(skip_serializing_if = "Option::is_none")] size: Option<u8> }
    pub(crate) struct Flat { query: String, #[serde(flatten)] paging: Paging }
    pub(crate) struct FlatMap { id: u8, #[serde(flatten)] rest: BTreeMap<String, u8> }
    pub(crate) struct FlatOption { id: u8, #[serde(flatten)] paging: Option<Paging> }
    pub(crate) struct FlatEnum { id: u8, #[serde(flatten)] shape: Internal }
    pub(crate) struct FlatExternal { id: u8, #[serde(flatten)] by: By }
    pub(crate) enum By { Name(String), Age(u8) }
    pub(crate) enum External { Dot, Circle(u8), Line(u8, String), Box { side: u8 } }
    #[serde(tag = "kind")]
    pub(crate) enum Internal { Dot, Circle { radius: u8 }, Page(Paging) }
    #[serde(tag = "t", content = "c")]
    pub(crate) enum Adjacent { Dot, Circle(u8), Box { side: u8 } }
    #[serde(untagged)]
    pub(crate) enum Untagged { Number(u8), Names(Vec<String>), Point { x: u8 }, Page(Paging) }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    pub(crate) enum Color { Red, Green }
    pub(crate) struct Id(u16);
    pub(crate) struct Wrapped(Paging);
    pub(crate) struct Tree { name: String, children: Vec<Tree> }
    #[serde(tag = "op")]
    pub(crate) enum Filter { Not { of: Box<Filter> }, All { of: Vec<Filter> }, Is { name: String } }
    #[serde(rename_all = "camelCase")]
    pub(crate) struct Renamed { first_name: String, #[serde(rename = "type")] kind: u8, #[serde(skip)] _cache: u8 }
    pub(crate) struct Defaults { #[serde(default)] tags: Vec<u8>, #[serde(default = "ten")] limit: u8 }
}

fn ten() -> u8 {
    10
}

/// `refused` pairs each value with a line of its refusal.
async fn check<T>(accepted: &[Value], refused: &[(Value, &str)])
where
    T: DeserializeOwned + Serialize + JsonSchema + Send + 'static,
{
    let client = client(echo::<T>());
    let tool = listed(&client).await;
    let [input, output] = ["inputSchema", "outputSchema"].map(|side| {
        let (schema, text) = (&tool[side], tool[side].to_string());
        assert!(schema["type"] == "object" && schema.get("anyOf").is_none(), "{schema}");
        for spelling in [
            "oneOf",
            "allOf",
            "const",
            "$schema",
            "unevaluatedProperties",
            r#""type":["#,
            r#""format":"uint"#,
        ] {
            assert!(!text.contains(spelling), "{spelling} in {text}");
        }
        jsonschema::validator_for(schema).unwrap()
    });
    assert!(tool["inputSchema"]["properties"].is_object());
    for value in accepted {
        let echoed = client
            .call::<Value>("echo", value.clone())
            .await
            .unwrap_or_else(|error| panic!("{value}: {error}"));
        assert_eq!(echoed, *value);
        assert!(input.is_valid(value) && output.is_valid(value), "{value} breaks {tool}");
    }
    for (value, line) in refused {
        let refusal = client.call::<Value>("echo", value.clone()).await.expect_err(line);
        assert!(
            refusal.message().lines().any(|said| said.starts_with(line)),
            "{value}: {refusal}"
        );
    }
}

/// The same, for a type in the field `v`.
async fn check_field<T>(accepted: Value, refused: &[(Value, &str)])
where
    T: DeserializeOwned + Serialize + JsonSchema + Send + 'static,
{
    let accepted: Vec<_> = accepted.as_array().unwrap().iter().map(|v| json!({ "v": v })).collect();
    let refused: Vec<_> = refused.iter().map(|(v, line)| (json!({ "v": v }), *line)).collect();
    check::<Of<T>>(&accepted, &refused).await;
}

#[tokio::test]
async fn flattened_fields() {
    let unknown = (json!({ "query": "q", "page": 1, "x": 1 }), "x: unknown field");
    check::<Flat>(
        &[json!({ "query": "q", "page": 1, "size": 2 })],
        &[unknown, (json!({}), "page: required")],
    )
    .await;
    check::<FlatMap>(
        &[json!({ "id": 1, "any": 2 })],
        &[(json!({ "id": 1, "any": "x" }), "any: expected integer")],
    )
    .await;
    check::<FlatOption>(
        &[json!({ "id": 1 }), json!({ "id": 1, "page": 2 })],
        &[
            (json!({ "id": 1, "page": "x" }), "page: expected integer"),
            (json!({ "id": 1, "x": 1 }), "x: unknown"),
        ],
    )
    .await;
    check::<FlatEnum>(
        &[
            json!({ "id": 1, "kind": "Dot" }),
            json!({ "id": 1, "kind": "Circle", "radius": 2 }),
        ],
        &[(json!({ "id": 1, "kind": "Dot", "radius": 2 }), "radius: unknown field")],
    )
    .await;
    check::<FlatExternal>(
        &[json!({ "id": 1, "Name": "a" }), json!({ "id": 1, "Age": 2 })],
        &[(json!({ "id": 1, "Name": "a", "Age": 2 }), "Age: unknown field")],
    )
    .await;
}

#[tokio::test]
async fn the_four_enum_taggings() {
    check_field::<External>(
        json!(["Dot", { "Circle": 1 }, { "Line": [1, "a"] }, { "Box": { "side": 1 } }]),
        &[
            (json!("Star"), r#"v: expected one of "Dot""#),
            (json!({ "Box": { "side": -1 } }), "v.Box.side: must be at"),
        ],
    )
    .await;
    check_field::<Internal>(
        json!([{ "kind": "Dot" }, { "kind": "Circle", "radius": 1 }, { "kind": "Page", "page": 1 }]),
        &[
            (
                json!({ "kind": "Star" }),
                r#"v.kind: expected one of "Dot", "Circle", "Page""#,
            ),
            (json!({ "kind": "Circle" }), "v.radius: required"),
            (json!({ "kind": "Page", "page": 1, "x": 1 }), "v.x: unknown field"),
        ],
    )
    .await;
    check_field::<Adjacent>(
        json!([{ "t": "Dot" }, { "t": "Circle", "c": 1 }, { "t": "Box", "c": { "side": 1 } }]),
        &[(json!({ "t": "Circle", "c": {} }), "v.c: expected integer")],
    )
    .await;
    check_field::<Untagged>(
        json!([1, ["a"], { "x": 1 }, { "page": 1 }]),
        &[
            (json!(true), "v: expected integer or array or object"),
            (json!({ "x": 256 }), "v.x: must be at most 255"),
        ],
    )
    .await;
}

#[tokio::test]
async fn an_enum_as_the_whole_input_is_one_object_but_enforced_exactly() {
    let mixed = (
        json!({ "kind": "Circle", "radius": 1, "page": 1 }),
        "page: unknown field",
    );
    check::<Internal>(
        &[json!({ "kind": "Dot" }), json!({ "kind": "Circle", "radius": 1 })],
        &[mixed],
    )
    .await;
    check::<Adjacent>(
        &[
            json!({ "t": "Circle", "c": 1 }),
            json!({ "t": "Box", "c": { "side": 1 } }),
        ],
        &[],
    )
    .await;
    check::<By>(
        &[json!({ "Age": 1 })],
        &[(json!({ "Age": "old" }), "Age: expected integer")],
    )
    .await;
}

#[tokio::test]
async fn maps_and_sets() {
    check::<BTreeMap<String, u8>>(
        &[json!({}), json!({ "a b": 1 })],
        &[(json!({ "a b": [] }), r#""a b": expected"#)],
    )
    .await;
    check_field::<BTreeMap<u8, bool>>(
        json!([{ "1": true }]),
        &[
            (json!({ "x": true }), r#"v: the field "x" is not allowed"#),
            (json!({ "300": true }), "v"),
        ],
    )
    .await;
    check_field::<BTreeMap<Color, u8>>(
        json!([{ "Red": 1 }]),
        &[(json!({ "Blue": 1 }), "v.Blue: unknown field")],
    )
    .await;
    check_field::<BTreeSet<u8>>(json!([[1, 2]]), &[(json!([1, 1]), "v: the value has non-unique")]).await;
    check_field::<Vec<Option<u8>>>(json!([[1, null]]), &[]).await;
    check_field::<Vec<Option<Color>>>(json!([["Red", null]]), &[]).await;
    check_field::<Vec<Option<Vec<u8>>>>(json!([[[1], null]]), &[]).await;
}

#[tokio::test]
async fn newtypes_generics_tuples_and_numbers() {
    check_field::<Id>(json!([7]), &[(json!(70_000), "v: must be at most 65535")]).await;
    check::<Wrapped>(
        &[json!({ "page": 1 })],
        &[(json!({ "page": 1, "x": 1 }), "x: unknown field")],
    )
    .await;
    check_field::<(Of<u8>, Of<bool>)>(
        json!([[{ "v": 1 }, { "v": true }]]),
        &[(json!([{ "v": 1 }, { "v": 1 }]), "v[1].v: ")],
    )
    .await;
    check_field::<[u8; 2]>(json!([[1, 2]]), &[(json!([1]), "v: must have at least 2")]).await;
    check_field::<NonZeroU8>(json!([1]), &[(json!(0), "v: must be at least 1")]).await;
    check_field::<char>(json!(["é"]), &[(json!("ab"), "v: must have at most 1")]).await;
    check_field::<i32>(
        json!([i32::MIN]),
        &[(json!(1_i64 << 31), "v: must be at most 2147483647")],
    )
    .await;
    check_field::<u64>(json!([u64::MAX]), &[(json!(1e30), "v: must be at most")]).await;
    check_field::<f32>(json!([0.5]), &[(json!(1e39), "v: must be at most")]).await;
}

#[tokio::test]
async fn recursion() {
    let tree = |leaf: Value| json!({ "name": "a", "children": [{ "name": "b", "children": [leaf] }] });
    let stray = tree(json!({ "name": "c", "children": [], "x": 1 }));
    check::<Tree>(
        &[tree(json!({ "name": "c", "children": [] }))],
        &[(stray, "children[0].children[0].x: unknown")],
    )
    .await;
    let not = |of: Value| json!({ "op": "Not", "of": { "op": "All", "of": [of] } });
    let bad = (not(json!({ "op": "Is", "name": 1 })), "of.of[0].name: expected string");
    check::<Filter>(&[not(json!({ "op": "Is", "name": "a" }))], &[bad]).await;
}

#[tokio::test]
async fn renames_and_defaults() {
    let old_name = (
        json!({ "first_name": "a", "type": 1 }),
        "first_name: unknown field; allowed: firstName, type",
    );
    check::<Renamed>(&[json!({ "firstName": "a", "type": 1 })], &[old_name]).await;

    let client = client(echo::<Defaults>());
    assert_eq!(
        listed(&client).await["inputSchema"]["properties"]["limit"]["default"],
        10
    );
    for given in [json!({}), json!({ "tags": null, "limit": null })] {
        assert_eq!(
            client.call::<Value>("echo", given).await.unwrap(),
            json!({ "tags": [], "limit": 10 })
        );
    }
}

#[tokio::test]
async fn dates_uuids_and_addresses() {
    check_field::<NaiveDate>(
        json!(["2024-02-29"]),
        &[(json!("2023-02-29"), "v: must be a valid date, such as 2030-01-31")],
    )
    .await;
    check_field::<DateTime<Utc>>(
        json!(["2024-02-29T12:00:00Z"]),
        &[(json!("noon"), "v: must be a valid date-time")],
    )
    .await;
    check_field::<NaiveDateTime>(json!(["2024-02-29T12:00:00"]), &[(json!("noon"), "v: ")]).await;
    check_field::<NaiveTime>(json!(["12:00:00"]), &[(json!("noon"), "v: ")]).await;
    check_field::<Uuid>(json!([Uuid::max()]), &[(json!("7"), "v: must be a valid uuid")]).await;
    check_field::<IpAddr>(json!(["::1", "192.0.2.1"]), &[(json!("here"), "v: ")]).await;
    check_field::<Duration>(json!([{ "secs": 1, "nanos": 2 }]), &[(json!(1), "v: expected object")]).await;
}
