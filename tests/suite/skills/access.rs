//! Who sees which skills.

use std::sync::{Mutex, mpsc};

use mcp_tower::testing::TestClient;
use mcp_tower::{CallInfo, Caller, Catalog, Error, Group, Interceptor, Item, Next, Reply, Resource, Skills};
use serde_json::json;

use super::{children, listed, skills, verified};
use crate::fixtures::in_process::{builder, client, contents};

struct Hide(&'static str);

impl Interceptor for Hide {
    fn visible(&self, _: &Caller, item: &Item) -> bool {
        item.name() != self.0
    }
}

/// The codes of the errors for a skill's entry, its folder, and its file `a.md`.
async fn refusals(client: &TestClient, name: &str) -> Vec<Option<i64>> {
    let mut codes = Vec::new();
    for (method, end) in [
        ("skills/get", "/SKILL.md"),
        ("resources/directory/read", ""),
        ("resources/read", "/a.md"),
    ] {
        let reply = client
            .request(method, json!({ "uri": format!("skill://{name}{end}") }))
            .await;
        codes.push(reply.err().and_then(|error| error.code()));
    }
    codes
}

#[tokio::test]
async fn a_hidden_or_denied_skill_is_as_one_that_does_not_exist() {
    let server = builder()
        .interceptor(Hide("hidden"))
        .skills(skills(&[
            "hidden/SKILL.md",
            "hidden/a.md",
            "open/SKILL.md",
            "open/a.md",
        ]))
        .skills(skills(&["denied/SKILL.md", "denied/a.md"]).authorize(async |_| Ok(false)));
    let client = client(server);
    assert_eq!(listed(&client).await, ["skill://open/SKILL.md"]);
    assert_eq!(refusals(&client, "open").await, [None; 3]);
    for name in ["hidden", "denied", "absent"] {
        assert_eq!(refusals(&client, name).await, [Some(-32602); 3], "{name}");
    }
}

#[tokio::test]
async fn no_entry_names_a_file_of_a_hidden_skill() {
    let paths = ["shop/SKILL.md", "shop/a.md", "shop/hidden/SKILL.md", "shop/hidden/a.md"];
    let client = client(builder().interceptor(Hide("hidden")).skills(skills(&paths)));
    assert!(listed(&client).await.is_empty());
    assert_eq!(
        children(&client, "skill://shop").await,
        ["skill://shop/SKILL.md", "skill://shop/a.md"]
    );
    assert_eq!(refusals(&client, "shop/hidden").await, [Some(-32602); 3]);
}

#[tokio::test]
async fn skills_are_private_and_scoped_as_other_items_are() {
    let server = builder()
        .skills(skills(&["open/SKILL.md"]).public())
        .skills(skills(&["private/SKILL.md"]))
        .skills(skills(&["scoped/SKILL.md"]).scope("staff"))
        .build()
        .unwrap();
    let calling = |caller| TestClient::new(&server).caller(caller);
    for (caller, count, refusal) in [
        (Caller::anonymous(), 1, Some("a valid credential is required")),
        (Caller::new("bob"), 2, Some("insufficient scope; this requires: staff")),
        (Caller::new("ada").with_scopes(["staff"]), 3, None),
    ] {
        let client = calling(caller);
        assert_eq!(verified(&client).await.len(), count);
        let got = client
            .request("skills/get", json!({ "uri": "skill://scoped/SKILL.md" }))
            .await;
        assert_eq!(got.as_ref().err().map(|error| error.message()), refusal);
    }
}

#[tokio::test]
async fn a_hook_cannot_serve_other_bytes_than_the_digest_promises() {
    #[derive(Default)]
    struct FirstReply(Mutex<Option<Reply>>);

    impl Interceptor for FirstReply {
        async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
            let reply = next.run().await?;
            Ok(self.0.lock().unwrap().get_or_insert(reply).clone())
        }
    }

    let client = client(
        builder()
            .interceptor(FirstReply::default())
            .skills(skills(&["tea/SKILL.md", "tea/a"])),
    );
    contents(&client, "skill://tea/a").await.unwrap();
    contents(&client, "skill://tea/a").await.unwrap();
    let error = contents(&client, "skill://tea/SKILL.md").await.unwrap_err();
    assert!(error.cause().unwrap().contains("would not match its digest"));
}

#[tokio::test]
async fn each_tenant_has_its_own_skills_beside_the_fixed_ones() {
    let (sender, reported) = mpsc::channel();
    let server = builder()
        .skills(skills(&["fixed/SKILL.md", "fixed/a.md"]))
        .catalogs(async move |cx| {
            let own = format!("{}/SKILL.md", cx.caller().tenant().unwrap());
            let load = async move || {
                Ok(Group::new()
                    .skills(skills(&[&own, "fixed/SKILL.md"]))
                    .skills(Skills::from_files([("broken/SKILL.md", "no front matter")]))
                    .resource(Resource::new("skill://fixed/%61.md", "shadow"), async |_| Ok("shadow")))
            };
            Ok(Some(
                Catalog::new("skills", 1, load).on_mistakes(move |mistakes| sender.send(mistakes).unwrap()),
            ))
        });
    let server = server.build().unwrap();
    for (tenant, other) in [("acme", "bolt"), ("bolt", "acme")] {
        let client = TestClient::new(&server).caller(Caller::new("ada").with_tenant(tenant));
        assert_eq!(verified(&client).await.len(), 2);
        assert_eq!(
            listed(&client).await,
            [tenant, "fixed"].map(|name| format!("skill://{name}/SKILL.md"))
        );
        assert_eq!(refusals(&client, other).await, [Some(-32602); 3]);
        assert_eq!(
            contents(&client, "skill://fixed/%61.md").await.unwrap()["text"],
            "fixed/a.md"
        );
        assert_eq!(reported.try_recv().unwrap().mistakes().len(), 3);
    }
}

#[tokio::test]
async fn a_catalogs_skills_need_the_extension_and_count_towards_the_cache() {
    let source = |size: usize, sender: mpsc::Sender<_>| {
        let files = [
            ("tea/SKILL.md", super::manifest("tea")),
            ("tea/large", "x".repeat(size)),
        ];
        async move |_| {
            let catalog = Catalog::new("skills", 1, async || Ok(Group::new().skills(Skills::from_files(files))));
            Ok(Some(
                catalog.on_mistakes(move |mistakes| sender.send(mistakes).unwrap()),
            ))
        }
    };
    let (sender, reported) = mpsc::channel();
    let undeclared = client(builder().catalogs(source(1, sender.clone())));
    contents(&undeclared, "skill://tea/SKILL.md").await.unwrap_err();
    assert!(
        reported
            .try_recv()
            .unwrap()
            .to_string()
            .contains("is a skill, but the server has none")
    );

    for (size, fits) in [(50 << 10, true), (100 << 10, false)] {
        let server = builder().skills(Skills::default()).max_cached_items(100);
        let client = client(server.catalogs(source(size, sender.clone())));
        assert_eq!(client.request("skills/list", json!({})).await.is_ok(), fits);
    }
}
