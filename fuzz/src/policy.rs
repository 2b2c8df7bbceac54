//! Servers that note what each part of a call saw, and the check that all saw the same.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use mcp_tower::transport::Request;
use mcp_tower::{Arguments, CallInfo, Error, Interceptor, Outcome, Server, Tool, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::block_on;

/// What was seen of the call that this thread is making.
#[derive(Debug, Default)]
struct Seen {
    guard: Vec<String>,
    before: Option<Value>,
    after: Option<Value>,
    /// The handler's own argument, written as JSON.
    handler: Option<String>,
}

thread_local! {
    static SEEN: RefCell<Seen> = RefCell::default();
}

struct Hooks;

impl Interceptor for Hooks {
    async fn before(&self, call: &CallInfo) -> Result<(), Error> {
        SEEN.with_borrow_mut(|seen| seen.before = Some(call.arguments().clone()));
        Ok(())
    }

    fn after(&self, call: &CallInfo, _: &Outcome) {
        SEEN.with_borrow_mut(|seen| seen.after = Some(call.arguments().clone()));
    }
}

/// Arguments that are kept as the text that the handler was given.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Verbatim(#[schemars(with = "Value")] Box<RawValue>);

/// Writes back exactly what it read.
#[derive(Deserialize, Serialize, JsonSchema)]
struct Transfer {
    amount: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    wide: Option<i128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ratio: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    texts: Option<BTreeMap<String, Verbatim>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<Vec<Transfer>>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind")]
enum Route {
    Direct,
    Via { hops: u8, note: Value },
}

/// What serde reads in its own way: aliases, flattened maps, untagged enums and `f32`. It writes back what it holds.
#[derive(Deserialize, Serialize, JsonSchema)]
struct Payment {
    #[serde(alias = "k", skip_serializing_if = "Option::is_none")]
    amount: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<Single>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<Vec<Payment>>,
    #[serde(flatten)]
    fee: Fee,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Fee {
    #[serde(alias = "l", skip_serializing_if = "Option::is_none")]
    fee: Option<f64>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Approval {
    Approved {
        #[serde(alias = "m")]
        amount: u64,
        approver: String,
    },
    Instant {
        #[schemars(range(max = 100))]
        amount: u64,
    },
    Count(u8),
    Share(Single),
}

/// Is written with all its digits if it is whole, and else with the fewest that name it.
#[derive(Deserialize, JsonSchema)]
struct Single(f32);

impl Serialize for Single {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_f64(self.0.into())
        } else {
            serializer.serialize_f32(self.0)
        }
    }
}

/// A server with one tool, a guard and an interceptor.
#[derive(Debug)]
pub struct Watched(Server);

impl Watched {
    /// The tool must be called `t`, and `A` must write back what it read.
    pub fn new<A: Arguments + Serialize>(tool: Tool) -> Self {
        let guard = |text: &str| {
            SEEN.with_borrow_mut(|seen| seen.guard.push(text.to_owned()));
            Verdict::Allow
        };
        let server = Server::builder("watched", "1.0").interceptor(Hooks).guard(guard);
        let server = server.tool(tool, |arguments: A, _cx| async move {
            let text = serde_json::to_string(&arguments)?;
            SEEN.with_borrow_mut(|seen| seen.handler = Some(text));
            Ok(())
        });
        Self(server.build().unwrap())
    }

    /// A tool whose schema is derived from a type with most kinds of field.
    pub fn derived() -> Self {
        Self::new::<Transfer>(Tool::new("t", "A tool."))
    }

    /// Tools of a type that serde does not read as its schema says, without and with unknown fields.
    pub fn loosely_read() -> [Self; 2] {
        let tool = Tool::new("t", "A tool.");
        [tool.clone(), tool.allow_unknown_fields()].map(Self::new::<Payment>)
    }

    /// The server itself.
    pub fn server(&self) -> &Server {
        &self.0
    }

    /// Calls the tool. If the handler runs, returns what the guard, both hooks and the handler must all have seen.
    pub fn call(&self, arguments: &str) -> Option<Value> {
        let params = format!(r#"{{"name":"t","arguments":{arguments}}}"#);
        let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let reply = block_on(async {
            let mut call = self.0.call(Request::parse(request));
            let reply = call.next().await;
            assert!(call.next().await.is_none());
            reply
        });
        let mut seen = SEEN.take();
        let reply = reply.map(|reply| String::from_utf8_lossy(&reply.into_bytes()).into_owned());
        assert!(
            !reply.is_some_and(|reply| reply.contains("internal error (reference")),
            "{arguments}"
        );
        let handler = seen.handler?;
        let before = seen.before.expect("the hook runs before the handler");
        assert_eq!(seen.after.as_ref(), Some(&before), "{arguments}");
        assert!(
            is_same(&handler, &before),
            "{arguments}: the handler got {handler}, and the hook {before}"
        );

        let mut strings = Vec::new();
        collect_strings(&before, &mut strings);
        strings.sort();
        seen.guard.sort();
        assert_eq!(seen.guard, strings, "{arguments}");
        Some(before)
    }
}

/// Compares text with a tree, without making a tree of the text, which could hide a difference.
fn is_same(text: &str, tree: &Value) -> bool {
    match tree {
        Value::Object(fields) => serde_json::from_str::<Members<'_>>(text).is_ok_and(|Members(members)| {
            members.len() == fields.len()
                && members
                    .iter()
                    .all(|(name, raw)| fields.get(name).is_some_and(|field| is_same(raw.get(), field)))
        }),
        Value::Array(items) => serde_json::from_str::<Vec<&RawValue>>(text).is_ok_and(|raws| {
            raws.len() == items.len() && raws.iter().zip(items).all(|(raw, item)| is_same(raw.get(), item))
        }),
        Value::String(string) => serde_json::from_str::<String>(text).is_ok_and(|read| read == *string),
        Value::Number(number) if text.contains(['.', 'e', 'E']) => text.parse::<f64>().is_ok_and(|float| {
            Some(float) == number.as_f64() && number.as_i128().is_none_or(|integer| integer == float as i128)
        }),
        // A tree holds `-0` as a float, and an integer field reads it as zero.
        Value::Number(number) if text == "0" => number.as_f64() == Some(0.0),
        Value::Number(number) if number.is_f64() => number
            .as_f64()
            .is_some_and(|float| float.to_string() == text || format!("{float:.0}") == text),
        other => serde_json::to_string(other).is_ok_and(|written| written == text),
    }
}

/// An object's members, repeated ones included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> serde::de::Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn collect_strings(value: &Value, strings: &mut Vec<String>) {
    match value {
        Value::String(text) => strings.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, strings)),
        Value::Object(fields) => {
            strings.extend(fields.keys().cloned());
            fields.values().for_each(|field| collect_strings(field, strings));
        }
        _ => {}
    }
}

static SERVERS: LazyLock<[Watched; 5]> = LazyLock::new(|| {
    let schema = json!({
        "type": "object",
        "properties": {
            "amount": { "type": "integer" },
            "values": { "type": "array", "uniqueItems": true },
            "parts": { "type": "array", "items": { "$ref": "#" } },
        },
    });
    let explicit = Tool::new("t", "A tool.").input_schema(schema);
    let [loose, lenient] = Watched::loosely_read();
    [
        Watched::derived(),
        loose,
        lenient,
        Watched::new::<Value>(explicit.clone()),
        Watched::new::<Verbatim>(explicit),
    ]
});

/// The input is a call's arguments. If a handler runs, its guards and interceptors saw what it got.
pub fn policy(input: &[u8]) {
    let arguments = String::from_utf8_lossy(input);
    for server in &*SERVERS {
        server.call(&arguments);
    }
}
