//! Items that are defined from data, which may be wrong or hostile.

use mcp_tower::{Caller, Catalog, Group, Interceptor, Item, Json, Prompt, Resource, ResourceTemplate, Verdict};
use serde_json::{Value, json};

use super::{client, saying, serving, tool, tools};
use crate::fixtures::access::Trail;
use crate::fixtures::handlers::builder;

fn text_at(uri: &str, text: &'static str) -> Group {
    Group::new().resource(Resource::new(uri, "text"), async move |_| Ok(text))
}

fn placeholders_of(template: &str) -> Group {
    Group::new().resource_template(ResourceTemplate::new(template, "echo"), async |values: Value, _| {
        Ok(Json(values))
    })
}

#[tokio::test]
async fn a_prompt_and_a_template_take_their_arguments_from_data() {
    let items = || {
        let prompt = Prompt::new("reply", "Draft a reply.")
            .argument("ticket", "Its number.")
            .optional_argument("mood", "How to sound.")
            .complete("mood", async |_, _| Ok(vec!["calm".to_owned()]));
        placeholders_of("note://{team}/{id}").prompt(prompt, async |arguments: Value, _| Ok(arguments.to_string()))
    };
    let client = client(&serving(builder(), items).build().unwrap(), "acme");
    assert_eq!(
        client.request("prompts/list", json!({})).await.unwrap()["prompts"][0]["arguments"],
        json!([
            { "name": "ticket", "description": "Its number.", "required": true },
            { "name": "mood", "description": "How to sound.", "required": false },
        ])
    );
    assert_eq!(
        client.prompt("reply", json!({ "ticket": "7" })).await.unwrap()[0].1,
        r#"{"ticket":"7"}"#
    );
    let missing = client.prompt("reply", json!({ "mood": "calm" })).await.unwrap_err();
    assert!(missing.message().contains("ticket"), "{missing}");
    let typed =
        json!({ "ref": { "type": "ref/prompt", "name": "reply" }, "argument": { "name": "mood", "value": "" } });
    let completed = client.request("completion/complete", typed).await.unwrap();
    assert_eq!(completed["completion"]["values"], json!(["calm"]));
    assert_eq!(
        client.read::<Value>("note://ops/7").await.unwrap(),
        json!({ "team": "ops", "id": "7" })
    );
}

#[tokio::test]
async fn a_bad_definition_is_reported_and_left_out_and_none_shadows_a_fixed_item() {
    let items = || {
        let twice = Prompt::new("twice", "Repeat.").argument("a", "").argument("a", "");
        [
            saying(tool("good"), "first"),
            saying(tool("good"), "second"),
            saying(tool("fixed"), "tenant's"),
            saying(tool("bad name"), ""),
            saying(
                tool("broken").input_schema(json!({ "type": "object", "$ref": "#/none" })),
                "",
            ),
            saying(tool("huge").title("x".repeat(300_000)), ""),
            text_at("doc://terms", "tenant's"),
            text_at("doc://%74erms", "tenant's"),
            text_at("order://7", "tenant's"),
            placeholders_of("order://{number}"),
            Group::new().prompt(twice, async |_: Value, _| Ok("")),
            // These two are served, except where a fixed item is.
            placeholders_of("order://7{rest}"),
            placeholders_of("doc://{name}"),
        ]
        .into_iter()
        .fold(Group::new(), Group::merge)
    };
    let reported = Trail::default();
    let server = builder()
        .state(reported.clone())
        .merge(saying(tool("fixed"), "fixed"))
        .merge(text_at("doc://terms", "fixed"))
        .merge(placeholders_of("order://{id}"))
        .catalogs(async move |cx| {
            let catalog = Catalog::new("all", 0, async move || Ok(items()));
            let report = catalog.on_mistakes(move |error| error.mistakes().iter().for_each(|one| cx.state().add(one)));
            Ok(Some(report))
        });
    let client = client(&server.build().unwrap(), "acme");
    assert_eq!(tools(&client).await, ["fixed", "good"]);
    assert_eq!(client.call::<String>("fixed", json!({})).await.unwrap(), "fixed");
    assert_eq!(client.call::<String>("good", json!({})).await.unwrap(), "first");
    assert_eq!(client.read::<String>("doc://terms").await.unwrap(), "fixed");
    assert!(client.read::<Value>("doc://%74erms").await.is_err());
    assert_eq!(
        client.read::<Value>("doc://faq").await.unwrap(),
        json!({ "name": "faq" })
    );
    assert_eq!(client.read::<Value>("order://77").await.unwrap(), json!({ "id": "77" }));

    let reported = reported.take();
    let causes = [
        "`good` has the same name",
        "`fixed` has the same name",
        "`bad name` has a bad name",
        "`broken` has an input schema",
        "`huge` has 300",
        "has the same URI as",
        "a fixed resource or template serves",
        "a fixed resource or template serves",
        "has the same URI pattern",
        "two arguments of the same name",
    ];
    assert_eq!(reported.len(), causes.len(), "{reported:#?}");
    for (mistake, cause) in reported.iter().zip(causes) {
        assert!(mistake.contains(cause), "{mistake}");
    }
}

struct Hide;

impl Interceptor for Hide {
    fn visible(&self, _: &Caller, item: &Item) -> bool {
        item.name() != "hidden"
    }
}

#[tokio::test]
async fn the_servers_policy_holds_for_a_catalog() {
    let items = || {
        let groups = ["hidden", "denied", "leaky"].map(|name| saying(tool(name), "a secret"));
        groups.into_iter().fold(Group::new(), Group::merge)
    };
    let server = serving(builder(), items)
        .interceptor(Hide)
        .deny_tools(["denied"])
        .output_guard(|_: &str| Verdict::Block("no secrets".into()));
    let server = server.build().unwrap();
    assert!(server.warnings()[0].contains("`denied`, which is not a fixed tool"));
    let client = client(&server, "acme");
    assert_eq!(tools(&client).await, ["leaky"]);
    for name in ["hidden", "denied", "leaky"] {
        let error = client.call::<String>(name, json!({})).await.unwrap_err();
        assert_eq!(error.code(), (name != "leaky").then_some(-32602), "{error}");
    }
}
