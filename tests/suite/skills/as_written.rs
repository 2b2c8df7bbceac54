//! Skills that hosts load from disk, though they stray from the specification.

use std::os::unix::fs::symlink;

use mcp_tower::Skills;
use mcp_tower::testing::TestClient;
use serde_json::{Value, json};

use super::{manifest, verified};
use crate::fixtures::access::column;
use crate::fixtures::in_process::{builder, contents};
use crate::folder::Disk;

/// The entries and the warnings.
async fn served(skills: impl Into<Skills>) -> (Vec<Value>, String) {
    let server = builder().skills(skills).build().unwrap();
    (verified(&TestClient::new(&server)).await, server.warnings().join("\n"))
}

#[tokio::test]
async fn a_value_that_needs_quotes_gets_them_in_the_file_too() {
    for (written, repaired, field, value) in [
        (
            "x: Use when: it's late",
            "x: 'Use when: it''s late'",
            "/x",
            "Use when: it's late",
        ),
        (
            "argument-hint: [a] [b]",
            "argument-hint: '[a] [b]'",
            "/argument-hint",
            "[a] [b]",
        ),
        (
            "x: \"Tea\" or `chai`",
            "x: '\"Tea\" or `chai`'",
            "/x",
            "\"Tea\" or `chai`",
        ),
        ("x: *Always* warm it", "x: '*Always* warm it'", "/x", "*Always* warm it"),
        ("x: Use when:", "x: 'Use when:'", "/x", "Use when:"),
        (
            "x: Brew.\n  Steps: two\n",
            "x: 'Brew.\n  Steps: two'\n",
            "/x",
            "Brew. Steps: two",
        ),
        (
            "metadata:\n  a: 1\n  x: b: c",
            "metadata:\n  a: 1\n  x: 'b: c'",
            "/metadata/x",
            "b: c",
        ),
    ] {
        for ending in ["\n", "\r\n"] {
            let file = |lines| {
                format!("---\nname: tea\ndescription: |\n  a: b: c\n{lines}\ntags: [a, b]\n---\nx: y: z\n")
                    .replace('\n', ending)
            };
            let skills = Skills::from_files([("tea/SKILL.md", file(written))]);
            let server = builder().skills(skills).build().unwrap();
            assert_eq!(server.warnings(), [""; 0]);
            let client = TestClient::new(&server);
            let front_matter = verified(&client).await[0]["frontmatter"].take();
            assert_eq!(front_matter.pointer(field), Some(&json!(value)));
            assert_eq!(front_matter["description"], "a: b: c\n");
            assert_eq!(front_matter["tags"], json!(["a", "b"]));
            let read = contents(&client, "skill://tea/SKILL.md").await.unwrap();
            assert_eq!(read["text"], file(repaired));
        }
    }
}

#[tokio::test]
async fn no_break_spaces_and_old_line_endings_give_the_clean_file() {
    let clean = manifest("tea");
    let expected = served(Skills::from_files([("tea/SKILL.md", clean.clone())])).await;
    for text in [
        clean.replace(": ", ":\u{a0}"),
        clean.replacen(' ', "\u{a0}", 1),
        clean.replace('\n', "\r"),
    ] {
        assert_eq!(served(Skills::from_files([("tea/SKILL.md", text)])).await, expected);
    }
}

#[tokio::test]
async fn a_skills_path_ends_in_its_name_which_is_always_a_valid_one() {
    for (folder, line, path, is_warned_of) in [
        ("shop/react/", "name: acme-react", "shop/acme-react", false),
        ("", "name: tea", "tea", false),
        ("tea/", "", "tea", false),
        ("2048/", "name: 2048", "2048", false),
        ("green-tea/", "name: Brewing Green Tea", "green-tea", true),
        ("green_tea/", "name: green_tea", "green-tea", true),
        ("", "name: Green Tea", "green-tea", true),
    ] {
        let (skills, warnings) = served(Skills::from_files([
            (
                format!("{folder}SKILL.md"),
                format!("---\n{line}\ndescription: Brew.\n---\n"),
            ),
            (format!("{folder}forms/a.md"), String::new()),
        ]))
        .await;
        assert_eq!(skills[0]["frontmatter"]["name"], path.rsplit('/').next().unwrap());
        let files = ["SKILL.md", "forms/a.md"].map(|file| format!("skill://{path}/{file}"));
        assert_eq!(column(&skills[0]["resources"], "uri"), files);
        assert_eq!(warnings.contains("is not a valid name"), is_warned_of, "{warnings}");
    }
}

#[tokio::test]
async fn a_field_beyond_the_specification_is_served_whole_with_a_warning() {
    let long = "é".repeat(1068);
    let text = format!("---\nname: thé\ndescription: {long}\ncompatibility: [a]\nmetadata: text\n---\n");
    let (skills, warnings) = served(Skills::from_files([("tea/SKILL.md", text)])).await;
    let expected = json!({ "name": "thé", "description": long, "compatibility": ["a"], "metadata": "text" });
    assert_eq!(skills[0]["frontmatter"], expected);
    for cause in [
        "a `name` that is not ASCII",
        "a `description` of 1068 characters",
        "a `compatibility`",
        "`metadata`",
    ] {
        assert!(
            warnings.contains(&format!("\"tea/SKILL.md\" has {cause}")),
            "{warnings}"
        );
    }
}

#[tokio::test]
async fn a_skill_never_takes_the_place_of_another() {
    let (skills, warnings) = served(Skills::from_files([
        ("copy/SKILL.md", manifest("tea")),
        ("other/SKILL.md", manifest("shop")),
        ("shop/mugs/SKILL.md", manifest("mugs")),
        ("tea/SKILL.md", manifest("tea")),
        ("tea/example/SKILL.md", manifest("sample")),
        ("tea/template/SKILL.md", "{{ front_matter }}".into()),
    ]))
    .await;
    assert_eq!(
        column(&json!(skills), "uri"),
        ["skill://shop/mugs/SKILL.md", "skill://tea/SKILL.md"]
    );
    let files = ["SKILL.md", "example/SKILL.md", "template/SKILL.md"].map(|file| format!("skill://tea/{file}"));
    assert_eq!(column(&skills[1]["resources"], "uri"), files);
    for expected in [
        "\"copy/SKILL.md\" is left out: it has the name `tea`, which another",
        "\"other/SKILL.md\" is left out: it has the name `shop`, which another",
        "\"tea/example/SKILL.md\" is left out: it is inside another skill",
        "\"tea/template/SKILL.md\" is left out: it does not begin with front matter",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[tokio::test]
async fn a_link_is_followed_unless_it_leads_outside() {
    let disk = Disk::with(&["shared/style.md", "AGENTS.md"]);
    disk.write("tea/SKILL.md", manifest("tea"));
    for (name, target) in [
        ("CLAUDE.md", "AGENTS.md"),
        ("tea/shared", "../shared"),
        ("tea/key", "../../secret.txt"),
    ] {
        symlink(target, disk.path(name)).unwrap();
    }
    let (skills, warnings) = served(disk.folder()).await;
    assert_eq!(
        column(&skills[0]["resources"], "uri"),
        ["skill://tea/SKILL.md", "skill://tea/shared/style.md"]
    );
    let expected = "\"tea/key\" is left out of the skills: it is a symbolic link that leads outside";
    assert!(
        warnings.contains(expected) && warnings.lines().count() == 1,
        "{warnings}"
    );
}

#[tokio::test]
async fn source_code_is_text_whatever_its_extension_suggests() {
    let server = builder().skills(super::skills(&["tea/SKILL.md", "tea/a.ts", "tea/go.mod", "tea/a.java"]));
    let client = TestClient::new(&server.build().unwrap());
    for name in ["a.ts", "go.mod", "a.java"] {
        let read = contents(&client, &format!("skill://tea/{name}")).await.unwrap();
        assert_eq!(read["mimeType"], "text/plain", "{name}");
    }
}
