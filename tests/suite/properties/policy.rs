//! Guards, interceptors and the handler see the same arguments, whatever the schema and however they are written.

use fastrand::Rng;
use fuzz::{Verbatim, Watched, block_on};
use mcp_tower::Tool;
use mcp_tower::testing::TestClient;
use serde_json::{Map, Value, json};

const NAMES: &[&str] = &["a", "b", "c", "d"];

/// As they are written in JSON. Some are the same key.
const KEYS: &[&str] = &["a", "b", "c", "k", "l", "m", "n", "é", r"\n", r"\u0061", "$ref", ""];
const PRIVATE_KEYS: &[&str] = &[
    "$serde_json::private::RawValue",
    r"\u0024serde_json::private::RawValu\u0065",
    "$serde_json::private::Number",
];
const STRINGS: &[&str] = &[
    r#""1""#,
    r#""[1]""#,
    r#""DROP""#,
    r#""\"\\""#,
    r#""\ud83d\ude00""#,
    r#""""#,
    r#""\":""#,
];
const NUMBERS: &[&str] = &[
    "-0",
    "0.5",
    "0.99999999",
    "1e-60",
    "16777217",
    "1e2",
    "1e999",
    "9007199254740993",
    "18446744073709551615",
    "18446744073709551616",
    "18446744073709551617",
    "100000000000000000000",
    "-9223372036854775809",
];

fn pick(rng: &mut Rng, choices: &[&str]) -> String {
    choices[rng.usize(..choices.len())].to_owned()
}

fn object_schema(rng: &mut Rng, depth: u8) -> Value {
    let count = rng.usize(1..=NAMES.len());
    let properties: Map<_, _> = NAMES[..count]
        .iter()
        .map(|name| (name.to_string(), schema(rng, depth)))
        .collect();
    json!({ "type": "object", "properties": properties, "required": NAMES[..rng.usize(..=1)] })
}

fn schema(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 10 }) {
        0 => json!({}),
        1..5 => json!({ "type": pick(rng, &["integer", "number", "string", "boolean"]) }),
        5 => json!({ "type": "array", "items": schema(rng, depth - 1) }),
        6 => json!({ "type": "object", "additionalProperties": schema(rng, depth - 1) }),
        7 => json!({ "anyOf": [object_schema(rng, depth - 1), { "type": "integer" }] }),
        8 => json!({ "allOf": [object_schema(rng, depth - 1)] }),
        _ => object_schema(rng, depth - 1),
    }
}

/// Writes text that mostly fits a schema, with near misses and with what readers of JSON disagree on.
struct Writer<'a> {
    rng: &'a mut Rng,
    root: &'a Value,
}

impl Writer<'_> {
    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn write(&mut self, schema: &Value, depth: u8) -> String {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.write(self.root.pointer(&reference[1..]).unwrap(), depth);
        }
        if let Some(branches) = schema["anyOf"].as_array().or(schema["allOf"].as_array()) {
            let branch = &branches[self.rng.usize(..branches.len())];
            return self.write(branch, depth);
        }
        if let Some(values) = schema["enum"].as_array() {
            return values[self.rng.usize(..values.len())].to_string();
        }
        let any = pick(self.rng, &["integer", "string", "array", "object"]);
        let text = match schema["type"].as_str().unwrap_or(&any) {
            "object" => self.object(schema, depth + 1),
            "array" => {
                let items: Vec<_> = (0..self.count(depth))
                    .map(|_| self.write(&schema["items"], depth + 1))
                    .collect();
                format!("[{}]", items.join(", "))
            }
            "string" => return pick(self.rng, STRINGS),
            "boolean" => self.rng.bool().to_string(),
            "number" if self.one_in(3) => pick(self.rng, NUMBERS),
            _ if self.one_in(8) => pick(self.rng, NUMBERS),
            _ => pick(self.rng, &["0", "7", "200", "3.0"]),
        };
        if self.one_in(8) {
            Value::String(text).to_string()
        } else {
            text
        }
    }

    fn count(&mut self, depth: u8) -> usize {
        if depth > 3 { 0 } else { self.rng.usize(..3) }
    }

    fn object(&mut self, schema: &Value, depth: u8) -> String {
        let mut members = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|names| names.contains(&json!(name)));
            if is_required || self.one_in(2) {
                let value = if !is_required && self.one_in(10) {
                    "null".into()
                } else {
                    self.write(field, depth)
                };
                members.push(format!(r#""{name}":{value}"#));
            }
        }
        if schema["properties"].is_null() || (schema["additionalProperties"] == true && self.one_in(3)) {
            for _ in 0..self.count(depth) {
                let keys = if self.one_in(12) { PRIVATE_KEYS } else { KEYS };
                let key = pick(self.rng, keys);
                members.push(format!(
                    r#""{key}" : {}"#,
                    self.write(&schema["additionalProperties"], depth)
                ));
            }
        }
        self.rng.shuffle(&mut members);
        format!("{{{}}}", members.join(","))
    }
}

#[derive(Debug, Default)]
struct Tally {
    sent: usize,
    reached: usize,
    repaired: usize,
}

impl Tally {
    fn try_inputs(&mut self, watched: &Watched, rng: &mut Rng, inputs: usize) {
        let tools = block_on(TestClient::new(watched.server()).request("tools/list", json!({}))).unwrap();
        let root = &tools["tools"][0]["inputSchema"];
        for _ in 0..inputs {
            let text = Writer { rng, root }.write(root, 0);
            self.sent += 1;
            if let Some(seen) = watched.call(&text) {
                self.reached += 1;
                self.repaired += usize::from(serde_json::from_str::<Value>(&text).ok() != Some(seen));
            }
        }
    }

    /// A property of the calls that run says nothing if hardly any do, or if none had to be refused.
    fn assert_is_telling(&self) {
        assert!(
            self.reached > self.sent / 2 && self.reached < self.sent * 49 / 50,
            "{self:?}"
        );
        assert!(
            self.repaired > self.sent / 10 && self.reached - self.repaired > self.sent / 20,
            "{self:?}"
        );
    }
}

#[test]
fn policy_sees_what_a_typed_handler_gets() {
    let mut tally = Tally::default();
    tally.try_inputs(&Watched::derived(), &mut Rng::with_seed(1), 1500);
    tally.assert_is_telling();
}

#[test]
fn policy_sees_what_a_handler_gets_through_aliases_flattened_maps_untagged_enums_and_f32() {
    for watched in Watched::loosely_read() {
        let mut tally = Tally::default();
        tally.try_inputs(&watched, &mut Rng::with_seed(1), 1500);
        tally.assert_is_telling();
    }
}

#[test]
fn policy_sees_what_a_handler_gets_under_any_explicit_or_imported_schema() {
    let mut rng = Rng::with_seed(1);
    let mut tally = Tally::default();
    for _ in 0..40 {
        let explicit = Tool::new("t", "A tool.").input_schema(object_schema(&mut rng, 2));
        for tool in [explicit.clone(), explicit.rewrite_given_schemas()] {
            tally.try_inputs(&Watched::new::<Value>(tool.clone()), &mut rng, 15);
            tally.try_inputs(&Watched::new::<Verbatim>(tool), &mut rng, 15);
        }
    }
    tally.assert_is_telling();
}
