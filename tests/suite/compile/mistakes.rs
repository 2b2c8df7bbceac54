//! What `build()` refuses, and what it warns of.

use mcp_tower::{Builder, Json, Method, NoArgs, Prompt, Resource, ResourceTemplate, Tool};
use serde_json::{Value, json};

use crate::fixtures::in_process::{builder, echo};
use crate::schema::shapes::{External, Of, Tree};

#[derive(serde::Serialize, schemars::JsonSchema)]
struct WithMeta {
    _meta: u8,
}

fn tool(server: Builder, tool: Tool) -> Builder {
    server.tool(tool, |_: NoArgs, _cx| async { Ok(()) })
}

fn raw(property: Value) -> Builder {
    let schema = json!({ "type": "object", "properties": { "a": property } });
    tool(builder(), Tool::new("t", "A tool.").input_schema(schema))
}

fn resource(server: Builder, uri: &str) -> Builder {
    server.resource(Resource::new(uri, "r"), |_cx| async { Ok("") })
}

fn template(server: Builder, uri: &str) -> Builder {
    server.resource_template(ResourceTemplate::new(uri, "t"), |_: Of<u8>, _cx| async { Ok("") })
}

#[test]
fn each_mistake_is_named_with_its_place_and_its_fix() {
    let named = |name: &str| Tool::new(name, "A tool.");
    let prompt = builder().prompt(Prompt::new("p", "A prompt."), |_: Of<Vec<u8>>, _cx| async { Ok("") });
    let list = builder().resource_template(ResourceTemplate::new("a://{v}", "t"), |_: Of<Vec<u8>>, _cx| async {
        Ok("")
    });
    let method = builder().method(Method::new("a/b"), |_: NoArgs, _cx| async {
        Ok(Json(WithMeta { _meta: 1 }))
    });
    for (server, problem) in [
        (method, "has a result with the field `_meta`"),
        (tool(builder(), Tool::new("t", " ")), "has no description"),
        (tool(builder(), named("two words")), "has a bad name"),
        (tool(builder(), named("")), "has a bad name"),
        (tool(builder(), named(&"a".repeat(129))), "has a bad name"),
        (
            tool(tool(builder(), named("t")), named("t")),
            "has the same name as the one at tests/",
        ),
        (
            tool(builder(), named("t").read_only().destructive(true)),
            "both read-only and destructive",
        ),
        (
            tool(builder(), named("t").input_schema(json!({ "type": "string" }))),
            "is not an object",
        ),
        (echo::<String>(), "is not an object"),
        (echo::<Vec<u8>>(), "is not an object"),
        (echo::<External>(), "is not an object"),
        (raw(json!({ "type": "text" })), "does not compile"),
        (raw(json!({ "minLength": -1 })), "does not compile"),
        (raw(json!({ "pattern": "(" })), "does not compile"),
        (raw(json!({ "$ref": "#/$defs/missing" })), "does not compile"),
        (
            raw(json!({ "$ref": "https://example.invalid/a.json" })),
            "has a remote `$ref`",
        ),
        (raw(json!({ "$ref": "file:///a.json" })), "has a remote `$ref`"),
        (resource(builder(), "no scheme"), "has the bad URI"),
        (resource(builder(), "a://{v}"), "register it with `resource_template`"),
        (resource(resource(builder(), "a://b"), "a://b"), "has the same URI"),
        (template(builder(), "a://{v"), "is not closed"),
        (template(builder(), "a://b{#v}"), "is not supported"),
        (template(builder(), "a://b{?v}/c"), "put it last"),
        (template(builder(), "a://b?c=1{?v}"), "name all the parameters there"),
        (template(builder(), "a://{v}/{w}"), "has the placeholder `{w}`"),
        (
            template(template(builder(), "a://{v}"), "a://{v}"),
            "has the same URI pattern",
        ),
        (list, "binds `{v}` to a list"),
        (prompt, "has the argument `v`, which is not a string"),
    ] {
        let error = server.build().expect_err(problem);
        let [mistake] = error.mistakes() else { panic!("{error}") };
        assert!(
            mistake.starts_with("tests/suite/") && mistake.contains(problem),
            "{mistake}"
        );
        assert!(mistake.contains("; "), "no fix in {mistake}");
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    let (line, bad) = (line!(), Tool::new("bad name", ""));
    let error = template(tool(builder(), bad), "a://{w}").build().unwrap_err();
    assert_eq!(error.mistakes().len(), 4, "{error}");
    assert!(
        error
            .to_string()
            .starts_with(&format!("the server has 4 mistakes:\n  {}:{line}:", file!())),
        "{error}"
    );
}

#[test]
fn a_name_that_leaves_room_for_a_hosts_prefix_is_no_warning() {
    let name = "a".repeat(64 - "mcp__api__".len());
    let server = tool(builder(), Tool::new(name, "A tool.")).build().unwrap();
    assert_eq!(server.warnings(), [""; 0]);
}

#[test]
fn an_empty_enum_is_a_warning() {
    let schema = || serde_json::json!({ "type": "object", "properties": { "a": { "type": "string", "enum": [] } } });
    let given = || Tool::new("a", "A tool.");
    for (given, side) in [
        (given().input_schema(schema()), "input"),
        (given().input_schema(schema()).rewrite_given_schemas(), "input"),
        (given().output_schema(schema()), "output"),
    ] {
        let server = tool(builder(), given).build().unwrap();
        let expected = format!("has an empty `enum` in its {side}");
        let warnings = server.warnings();
        assert!(matches!(warnings, [only] if only.contains(&expected)), "{warnings:?}");
    }
}

#[test]
fn what_only_some_clients_refuse_is_a_warning() {
    for (server, warning) in [
        (tool(builder(), Tool::new("a.b", "A tool.")), "has a dot"),
        (
            tool(builder(), Tool::new("a".repeat(55), "A tool.")),
            "over 54 characters",
        ),
        (echo::<Tree>(), "recursive input"),
        (echo::<Of<Value>>(), "input with no type"),
        (echo::<Value>(), "input with no type"),
    ] {
        let server = server.build().unwrap();
        assert!(
            matches!(server.warnings(), [only] if only.contains(warning)),
            "{:?}",
            server.warnings()
        );
    }
    assert_eq!(echo::<Of<u8>>().build().unwrap().warnings(), [""; 0]);
}
