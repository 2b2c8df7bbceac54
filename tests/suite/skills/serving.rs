//! What a host gets.

use std::path::Path;

use include_dir::{Dir, DirEntry, include_dir};
use mcp_tower::testing::TestClient;
use mcp_tower::{Folder, Group, Json, Method, NoArgs, Skills, Verdict};
use serde_json::json;

use super::{children, listed, skills, verified};
use crate::fixtures::access::column;
use crate::fixtures::in_process::{REVISIONS, builder, client, contents, mistakes, uris};
use crate::folder::Disk;

#[tokio::test]
async fn a_skill_is_listed_with_its_front_matter_and_every_file() {
    let text = "---\nname: refunds\ndescription: >-\n  Refund\n  an order.\nlicense: MIT\nuser-invocable: false\n\
        metadata:\n  version: \"1.0\"\n  reviewed: no\n  since: 2026-01-01\n  build: 1_000\n---\nBody\n---\nMore";
    let files = [
        ("refunds/SKILL.md", text.as_bytes()),
        ("refunds/forms/How to #1 50%.md", b"Form"),
        ("./refunds/logo.png", b"\x89PNG"),
        ("refunds/.DS_Store", b"hidden"),
        ("README.md", b"in no skill"),
    ];
    let server = builder().skills(Skills::from_files(files)).build().unwrap();
    for revision in REVISIONS {
        let client = TestClient::new(&server).revision(revision);
        let [skill] = &verified(&client).await[..] else {
            panic!()
        };
        let front_matter = json!({
            "name": "refunds", "description": "Refund an order.", "license": "MIT", "user-invocable": false,
            "metadata": { "version": "1.0", "reviewed": "no", "since": "2026-01-01", "build": "1_000" },
        });
        assert_eq!(skill["frontmatter"], front_matter);
        let files = ["SKILL.md", "forms/How%20to%20%231%2050%25.md", "logo.png"];
        assert_eq!(
            column(&skill["resources"], "uri"),
            files.map(|file| format!("skill://refunds/{file}"))
        );

        let resource = json!({
            "uri": "skill://refunds/SKILL.md", "name": "refunds", "description": "Refund an order.",
            "mimeType": "text/markdown", "size": text.len(),
        });
        assert_eq!(
            client.request("resources/list", json!({})).await.unwrap()["resources"],
            json!([resource])
        );
        let logo = contents(&client, "skill://refunds/%6cogo.png").await.unwrap();
        assert_eq!(logo["mimeType"], "image/png");
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_is_served_as_it_is() {
    let plain = "---\nname: tea\ndescription: |\n  Brew thé.\n  Pour it.\n---\nBody\n";
    let with_crlf = plain.replace('\n', "\r\n");
    for text in [format!("\u{feff}{plain}"), format!("\u{feff}{with_crlf}"), with_crlf] {
        let client = client(builder().skills(Skills::from_files([("tea/SKILL.md", text.clone())])));
        let front_matter = json!({ "name": "tea", "description": "Brew thé.\nPour it.\n" });
        assert_eq!(verified(&client).await[0]["frontmatter"], front_matter);
        assert_eq!(contents(&client, "skill://tea/SKILL.md").await.unwrap()["text"], text);
    }
}

#[tokio::test]
async fn embedded_skills_are_those_on_disk() {
    static EMBEDDED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/skills");
    let files = EMBEDDED.find("**/*").unwrap().filter_map(DirEntry::as_file);
    let embedded = Skills::from_files(files.map(|file| (file.path(), file.contents())));
    let on_disk = Folder::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("skills"));
    let embedded = verified(&client(builder().skills(embedded))).await;
    assert_eq!(embedded[0]["resources"].as_array().unwrap().len(), 2);
    assert_eq!(embedded, verified(&client(builder().skills(on_disk))).await);
}

#[tokio::test]
async fn digests_stay_true_when_the_disk_changes_or_a_guard_redacts() {
    let disk = Disk::with(&["tea/secret.txt"]);
    disk.write("tea/SKILL.md", "---\nname: tea\ndescription: A secret.\n---\n");
    // This would change the text again on each pass.
    let redact = |text: &str| Verdict::Redact(text.replace("secret", "[secret]"));
    let client = client(builder().output_guard(redact).skills(disk.folder()));
    disk.write("tea/secret.txt", "changed");
    assert_eq!(verified(&client).await[0]["frontmatter"]["description"], "A [secret].");
    assert_eq!(
        contents(&client, "skill://tea/secret.txt").await.unwrap()["text"],
        "tea/[secret].txt"
    );
}

#[tokio::test]
async fn a_nested_skill_is_listed_by_itself_and_among_its_parents_files() {
    let paths = [
        "acme/shop/SKILL.md",
        "acme/shop/refunds/SKILL.md",
        "acme/shop/refunds/a.md",
        "acme/shop-2/SKILL.md",
    ];
    let group = Group::new().prefix("ignored_").skills(skills(&paths));
    let client = client(builder().page_size(1).merge(group));
    let entries = verified(&client).await;
    let counts = entries.iter().map(|skill| {
        (
            &skill["frontmatter"]["name"],
            skill["resources"].as_array().unwrap().len(),
        )
    });
    assert_eq!(
        json!(counts.collect::<Vec<_>>()),
        json!([["shop-2", 1], ["shop", 3], ["refunds", 2]])
    );
}

#[tokio::test]
async fn a_directory_gives_its_direct_children() {
    let paths = [
        "tea/SKILL.md",
        "tea/a b/deep/1.md",
        "tea/a b/2.md",
        "tea/a b.md",
        "team/SKILL.md",
    ];
    let client = client(builder().page_size(1).skills(skills(&paths)));
    let expected = ["skill://tea/SKILL.md", "skill://tea/a%20b", "skill://tea/a%20b.md"];
    assert_eq!(children(&client, "skill://tea").await, expected);
    assert_eq!(children(&client, "skill://tea/").await, expected);
    let read = client
        .request("resources/directory/read", json!({ "uri": "skill://tea/a b/deep" }))
        .await;
    let file = json!({ "uri": "skill://tea/a%20b/deep/1.md", "name": "1.md", "mimeType": "text/markdown", "size": 17 });
    assert_eq!(read.unwrap()["resources"], json!([file]));

    let whole = crate::fixtures::in_process::client(builder().skills(skills(&paths)));
    let read = whole
        .request("resources/directory/read", json!({ "uri": "skill://tea" }))
        .await;
    let folder = json!({ "uri": "skill://tea/a%20b", "name": "a b", "mimeType": "inode/directory" });
    assert_eq!(read.unwrap()["resources"][1], folder);
}

#[tokio::test]
async fn a_wrong_uri_or_cursor_is_invalid_params() {
    let client = client(builder().skills(skills(&["tea/SKILL.md", "tea/a.md"])));
    for (method, params, message) in [
        ("skills/get", json!({ "uri": "skill://tee/SKILL.md" }), "unknown skill"),
        ("skills/get", json!({ "uri": "skill://tea/a.md" }), "unknown skill"),
        ("skills/get", json!({ "uri": "skill://tea" }), "unknown skill"),
        ("skills/get", json!({}), "the string `uri`"),
        ("skills/list", json!({ "cursor": "dG9vbHMgYQ" }), "the cursor"),
        (
            "resources/directory/read",
            json!({ "uri": "skill://tea/a.md" }),
            "unknown directory",
        ),
        (
            "resources/directory/read",
            json!({ "uri": "skill://te" }),
            "unknown directory",
        ),
        ("resources/directory/read", json!({ "uri": "%ff" }), "unknown directory"),
        (
            "resources/read",
            json!({ "uri": "skill://tea/../tea/a.md" }),
            "not found",
        ),
    ] {
        let error = client.request(method, params).await.unwrap_err();
        assert!(
            error.code() == Some(-32602) && error.message().contains(message),
            "{method}: {error}"
        );
    }
}

#[tokio::test]
async fn the_names_are_reserved_and_the_extension_is_served_only_with_skills() {
    let own = builder().method(Method::new("skills/list"), async |_: NoArgs, _| Ok(Json(vec!["own"])));
    assert!(mistakes(own).contains("reserved"));
    let without = client(builder());
    assert_eq!(
        without.request("skills/get", json!({})).await.unwrap_err().code(),
        Some(-32601)
    );

    let empty = client(builder().skills(Skills::default()));
    let expected =
        json!({ "resources": {}, "extensions": { "io.modelcontextprotocol/skills": { "directoryRead": true } } });
    assert_eq!(
        empty.request("server/discover", json!({})).await.unwrap()["capabilities"],
        expected
    );
    assert!(listed(&empty).await.is_empty());
    assert!(uris(&empty, "resources/list", json!({}), "resources").await.is_empty());
}
