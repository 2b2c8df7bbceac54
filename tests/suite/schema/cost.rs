//! Repairing, validating and explaining take time in proportion to the input.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use fuzz::block_on;
use mcp_tower::{Json, Server, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::shapes::Of;
use crate::fixtures::in_process::{answer, builder};

fn tool() -> Tool {
    Tool::new("t", "A tool.")
}

fn taking<A: mcp_tower::Arguments>(tool: Tool) -> Server {
    builder().tool(tool, |_: A, _cx| async { Ok("ran") }).build().unwrap()
}

/// The schema as an explicit one and as an imported one.
fn given(schema: &Value) -> [Server; 2] {
    let explicit = tool().input_schema(schema.clone());
    [explicit.clone(), explicit.rewrite_given_schemas()].map(taking::<Value>)
}

/// The reply's text, and how long `times` calls took. Exponential work would never end, so it has its own thread.
fn timed(server: &Server, arguments: &Value, times: usize) -> (String, Duration) {
    let server = server.clone();
    let request = tests::tool_call("t", arguments.clone()).to_string();
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let start = Instant::now();
        let replies: Vec<_> = (0..times)
            .map(|_| block_on(answer(&server, request.clone())).unwrap().1)
            .collect();
        sender.send((replies, start.elapsed()))
    });
    let (replies, time) = receiver.recv_timeout(Duration::from_secs(120)).expect("the call ends");
    let reply: Value = serde_json::from_str(&replies[0]).unwrap();
    (reply["result"]["content"][0]["text"].as_str().unwrap().to_owned(), time)
}

#[track_caller]
fn assert_says(server: &Server, arguments: &Value, expected: &str) {
    let (text, _) = timed(server, arguments, 1);
    assert!(text.contains(expected), "{text:.500}");
}

/// One call with `hard` takes under three times as long as `times` calls with `easy`. Both sides run about equally
/// long, so a busy machine slows them alike, and one good round of several is enough.
#[track_caller]
fn assert_costs_like(server: &Server, hard: &Value, easy: &Value, times: usize) {
    let mut ratios = Vec::new();
    for _ in 0..6 {
        let ratio = timed(server, hard, 1).1.div_duration_f64(timed(server, easy, times).1);
        if ratio < 3.0 {
            return;
        }
        ratios.push(ratio);
    }
    panic!("too slow by {ratios:.1?}");
}

#[track_caller]
fn assert_linear(server: &Server, size: usize, expected: &str, input: impl Fn(usize) -> Value) {
    let (small, large) = (input(size), input(size * 10));
    assert_says(server, &small, expected);
    assert_says(server, &large, expected);
    assert_costs_like(server, &large, &small, 10);
}

fn nested(depth: usize, leaf: Value) -> Value {
    (0..depth).fold(leaf, |inner, _| json!({ "c": [inner] }))
}

/// Schemas that reach the field `c`, a list of the whole, in two ways.
fn twice_recursive() -> Vec<Value> {
    let part = json!({ "properties": {
        "c": { "type": "array", "items": { "$ref": "#" } },
        "n": { "type": "integer", "maximum": 9 },
    }});
    let with = |name: &str| json!({ "properties": part["properties"], "required": [name] });
    vec![
        json!({ "type": "object", "properties": part["properties"], "allOf": [part] }),
        json!({ "type": "object", "properties": part["properties"], "anyOf": [part, with("x")] }),
        json!({ "type": "object", "anyOf": [with("x"), with("y"), part] }),
        json!({ "type": "object", "oneOf": [with("x"), with("y"), part] }),
    ]
}

#[test]
fn a_schema_that_reaches_a_field_twice_does_not_double_the_work_at_each_level() {
    for server in twice_recursive().iter().flat_map(given) {
        for (n, expected) in [
            (json!(1), "ran"),
            (json!("1"), "ran"),
            (json!(10), "c[0].n: must be at most 9"),
        ] {
            assert_linear(&server, 5, expected, |depth| nested(depth, json!({ "n": n })));
        }
    }
}

#[test]
fn a_fault_under_a_recursive_union_is_refused_without_listing_every_branch() {
    let branch = json!({ "properties": { "c": { "items": { "$ref": "#/$defs/either" } }, "n": false } });
    let schema = json!({
        "type": "object",
        "if": true,
        "then": { "$ref": "#/$defs/either" },
        "$defs": { "either": { "anyOf": [branch, branch] } },
    });
    let faulty = |depth| nested(depth, json!({ "n": 1 }));
    assert_linear(
        &taking::<Value>(tool().input_schema(schema.clone())),
        5,
        "does not fit the schema",
        faulty,
    );

    let echo = builder().tool(tool().output_schema(schema), |value: Value, _cx| async {
        Ok(Json(value))
    });
    assert_linear(&echo.build().unwrap(), 5, "internal error", faulty);
}

#[test]
fn unions_that_share_their_branches_are_worked_out_once() {
    let union = |level: usize| json!({ "anyOf": vec![json!({ "$ref": format!("#/$defs/d{}", level + 1) }); 30] });
    let mut definitions: Map<_, _> = (0..7).map(|level| (format!("d{level}"), union(level))).collect();
    definitions.insert("d7".into(), json!({ "type": "integer" }));
    let schema = json!({ "type": "object", "properties": { "v": { "$ref": "#/$defs/d0" } }, "$defs": definitions });
    assert_says(
        &taking::<Value>(tool().input_schema(schema)),
        &json!({ "v": "1" }),
        "ran",
    );
}

#[test]
fn a_set_of_large_numbers_is_checked_in_linear_time() {
    let server = taking::<Of<BTreeSet<Vec<u64>>>>(tool());
    let pairs = |count| {
        (0..count as u64)
            .map(|n| [(1 << 63) + n / 100, (1 << 63) + n % 100])
            .collect::<Vec<_>>()
    };
    assert_linear(&server, 1000, "ran", |count| json!({ "v": pairs(count) }));
}

#[test]
fn a_set_of_lists_that_differ_only_in_shape_is_checked_in_linear_time() {
    let [server, _] = given(&json!({ "type": "object", "properties": { "v": { "uniqueItems": true } } }));
    let shape = |n: usize| {
        (0..13)
            .map(|bit| if n >> bit & 1 == 1 { json!([0]) } else { json!(0) })
            .collect::<Value>()
    };
    assert_linear(
        &server,
        400,
        "ran",
        |count| json!({ "v": (0..count).map(shape).collect::<Value>() }),
    );
}

#[test]
fn items_of_a_long_set_are_equal_as_json_schema_defines_it() {
    let [server, _] = given(&json!({ "type": "object", "properties": { "v": { "uniqueItems": true } } }));
    let repeated = "v: the value has non-unique elements";
    for (first, second, expected) in [
        (json!(-3), json!(-3.0), repeated),
        (json!(0), json!(-0.0), repeated),
        (json!(1_u64 << 63), json!(2_f64.powi(63)), repeated),
        (
            json!({ "a": [0.5], "b": null }),
            json!({ "b": null, "a": [0.5] }),
            repeated,
        ),
        (nested(30, json!(1)), nested(30, json!(1.0)), repeated),
        (nested(30, json!(1)), nested(30, json!(2)), "ran"),
        (json!(u64::MAX), json!(u64::MAX - 1), "ran"),
        (json!("1"), json!(1), "ran"),
    ] {
        let items: Value = (100..120).map(Value::from).chain([first, second]).collect();
        assert_says(&server, &json!({ "v": items }), expected);
    }
}

#[test]
fn explaining_a_deep_fault_costs_what_a_shallow_one_does() {
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "only its schema matters")]
    struct Tree {
        c: Vec<Tree>,
    }

    let mut leaves = vec![json!({ "c": [] }); 5000];
    leaves.push(json!({ "c": true }));
    let flat = json!({ "c": leaves });
    let deep = nested(58, flat.clone());
    let path = "c[0].".repeat(58);
    let expected = format!("invalid arguments:\n{path}c[5000].c: expected array, got boolean");
    let mut servers = vec![taking::<Tree>(tool())];
    servers.extend(twice_recursive()[..3].iter().flat_map(given));
    for server in servers {
        assert_eq!(timed(&server, &deep, 1).0, expected);
        assert_costs_like(&server, &deep, &flat, 1);
    }
}

#[test]
fn json_can_be_inside_only_so_many_strings() {
    let [server, _] = given(&twice_recursive()[0]);
    let wrap = |inner: Value, _| {
        let text = inner.to_string().replace(r"\\", r"\u005c").replace(r#"\""#, r"\u0022");
        json!({ "c": [text] })
    };
    let leaf = json!({ "text": "x".repeat(100_000) });
    assert_says(&server, &(0..15).fold(leaf.clone(), wrap), "ran");
    assert_says(&server, &(0..30).fold(leaf, wrap), "more than 16 levels of strings");
}

#[test]
fn a_pattern_cannot_backtrack_without_end() {
    for pattern in ["^(a+)+$", r"^(a|aa)+\1$"] {
        let field = json!({ "type": "string", "pattern": pattern });
        let [server, _] = given(&json!({ "type": "object", "properties": { "v": field } }));
        assert_says(&server, &json!({ "v": "aaaa" }), "ran");
        assert_says(
            &server,
            &json!({ "v": "a".repeat(100) + "b" }),
            "invalid arguments:\nv: ",
        );
    }
}

/// Matches a run of `a`, but only after trying every way to split it.
const SLOW_PATTERN: &str = r"^(?:(a|aa)+\1c|a+$)";
const TOO_MANY_STEPS: &str = "takes too many steps";

fn with_field(field: Value) -> [Server; 2] {
    given(&json!({ "type": "object", "properties": { "v": field } }))
}

#[test]
fn backtracking_is_limited_for_the_whole_call() {
    let slow = "a".repeat(20);
    let list = |count: usize| json!({ "v": vec![&slow; count] });
    for server in with_field(json!({ "type": "array", "items": { "pattern": SLOW_PATTERN } })) {
        assert_says(&server, &list(3), "ran");
        let (few, _) = timed(&server, &list(300), 1);
        let (many, _) = timed(&server, &list(3_000), 1);
        // The refusal names the first string with that text.
        assert!(few.contains(&format!("v[0]: {TOO_MANY_STEPS}")), "{few}");
        assert_eq!(few, many);
    }
}

#[test]
fn backtracking_in_the_names_of_fields_is_limited_too() {
    let map = |count: usize| {
        let names = (0..count).map(|n| format!("{}{n}", "a".repeat(20)));
        json!({ "v": names.map(|name| (name, 1)).collect::<Value>() })
    };
    for field in [
        json!({ "patternProperties": { SLOW_PATTERN: { "type": "integer" } } }),
        json!({ "propertyNames": { "not": { "pattern": SLOW_PATTERN } } }),
    ] {
        let [server, _] = with_field(field);
        assert_says(&server, &map(3), "ran");
        assert_says(&server, &map(300), TOO_MANY_STEPS);
    }
}

#[test]
fn a_match_that_is_given_up_does_not_pass_for_a_mismatch() {
    let [server, _] = with_field(json!({ "not": { "pattern": SLOW_PATTERN } }));
    assert_says(&server, &json!({ "v": "b" }), "ran");
    assert_says(&server, &json!({ "v": "a".repeat(100) }), TOO_MANY_STEPS);
}

#[test]
fn ordinary_strings_pass_a_backtracking_pattern_in_any_number() {
    let pattern = r"^(?:(?!--)[a-z-])+(?<!-)$";
    let [server, _] = with_field(json!({ "type": "array", "items": { "pattern": pattern } }));
    let mut names = vec!["an-ordinary-name-of-some-length".to_owned(); 100_000];
    names.push("long".repeat(20_000));
    assert_says(&server, &json!({ "v": names }), "ran");
    let refusal = format!("v[1]: must match the pattern {pattern}");
    assert_says(&server, &json!({ "v": ["a-b", "a--b"] }), &refusal);
}

#[tokio::test]
async fn rewriting_does_not_double_a_schema_with_each_level() {
    let wrappers: [fn(Value) -> Value; 4] = [
        |inner| json!({ "type": ["object", "array", "string"], "properties": { "a": inner } }),
        |inner| json!({ "type": ["array", "number", "integer", "null"], "items": inner }),
        |inner| json!({ "type": "array", "prefixItems": [inner, { "type": "string" }], "maxItems": 2 }),
        |inner| json!({ "type": "array", "prefixItems": [inner], "items": { "type": "string" } }),
    ];
    for wrap in wrappers {
        let field = (0..25).fold(json!({ "type": "boolean" }), |inner, _| wrap(inner));
        let schema = json!({ "type": "object", "properties": { "v": field } });
        let server = taking::<Value>(tool().input_schema(schema).rewrite_given_schemas());
        let (_, list) = answer(&server, tests::legacy("tools/list", json!({})).to_string())
            .await
            .unwrap();
        assert!(list.len() < 50_000, "{} bytes for {}", list.len(), wrap(json!({})));
    }
}

#[test]
fn a_small_schema_that_spells_out_to_megabytes_is_a_mistake() {
    let uses: Map<_, _> = (0..1000)
        .map(|n| (n.to_string(), json!({ "$ref": "#/$defs/long" })))
        .collect();
    let long = json!({ "description": "x".repeat(30_000) });
    let inlined = json!({ "type": "object", "properties": uses, "$defs": { "long": long } });
    let forms: Vec<_> = (0..20).map(|n| json!({ "required": [n.to_string()] })).collect();
    let distributed = (0..10).fold(
        json!({}),
        |inner, _| json!({ "type": "object", "properties": { "a": inner }, "anyOf": forms }),
    );
    for schema in [inlined, distributed] {
        let tool = tool().input_schema(schema).rewrite_given_schemas();
        let error = builder().tool(tool, async |_: Value, _cx| Ok(())).build().unwrap_err();
        assert!(error.to_string().contains("has over 8388608 bytes"), "{error}");
    }
}

#[test]
fn a_deep_value_that_fits_no_branch_is_refused_without_trying_every_path() {
    let form = |own: &str| {
        let fields = json!({ "next": { "$ref": "#/$defs/chain" }, own: { "type": "integer" } });
        json!({ "type": "object", "properties": fields, "required": ["next", own] })
    };
    let chain = json!({ "anyOf": [form("a"), form("b"), { "type": "integer" }] });
    let schema =
        json!({ "type": "object", "properties": { "v": { "$ref": "#/$defs/chain" } }, "$defs": { "chain": chain } });
    let deep = (0..100).fold(json!("neither"), |next, _| json!({ "next": next, "z": 1 }));
    for server in given(&schema) {
        assert_says(&server, &json!({ "v": { "next": 1, "b": 1 } }), "ran");
        assert_says(&server, &json!({ "v": deep }), "invalid arguments:\nv.");
    }
}

#[test]
fn repairing_a_value_that_fits_several_branches_at_every_level_ends() {
    let form = |own: &str| {
        let fields = json!({ "next": { "$ref": "#/$defs/node" }, "n": { "type": "integer" }, own: {} });
        json!({ "type": "object", "properties": fields })
    };
    let node = json!({ "anyOf": [form("a"), form("b"), form("c")] });
    let schema =
        json!({ "type": "object", "properties": { "v": { "$ref": "#/$defs/node" } }, "$defs": { "node": node } });
    let deep = (0..100).fold(json!({}), |next, _| json!({ "next": next, "n": "1" }));
    for server in given(&schema) {
        assert_says(&server, &json!({ "v": deep }), "ran");
    }
}

#[tokio::test]
async fn many_values_are_read_on_another_thread_and_a_long_plain_string_is_not() {
    #[derive(Deserialize, JsonSchema)]
    struct Texts {
        #[serde(deserialize_with = "reading_thread")]
        #[schemars(with = "Vec<String>")]
        texts: std::thread::ThreadId,
    }

    fn reading_thread<'de, D: serde::Deserializer<'de>>(texts: D) -> Result<std::thread::ThreadId, D::Error> {
        Vec::<String>::deserialize(texts).map(|_| std::thread::current().id())
    }

    let here = std::thread::current().id();
    let is_read_here = async |tool: Tool, texts: Value| {
        let server = builder().tool(tool, async move |Texts { texts }, _| Ok(Json(texts == here)));
        let client = mcp_tower::testing::TestClient::new(&server.build().unwrap());
        client.call::<bool>("t", json!({ "texts": texts })).await.unwrap()
    };
    let prose = json!(["a line of prose, as people write it\n".repeat(8000)]);
    assert!(is_read_here(tool(), prose.clone()).await);
    assert!(!is_read_here(tool(), json!(vec![""; 100_000])).await);
    let regexes = json!({ "type": "object", "properties": { "texts": { "items": { "format": "regex" } } } });
    assert!(!is_read_here(tool().input_schema(regexes), prose).await);
}
