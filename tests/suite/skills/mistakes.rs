//! What stops the build, and what only leaves a skill out.

use mcp_tower::testing::TestClient;
use mcp_tower::{Builder, Folder, Resource, Skills, Verdict};

use super::{listed, manifest, skills};
use crate::fixtures::in_process::{builder, mistakes};
use crate::folder::Disk;

/// Nothing of `bad` is served, and a good skill beside it is.
#[track_caller]
fn assert_left_out(server: Builder, bad: impl Into<Skills>, expected: &str) {
    let server = server.skills(bad).skills(skills(&["good/SKILL.md"])).build().unwrap();
    let warnings = server.warnings();
    assert!(
        matches!(warnings, [warning] if warning.starts_with("tests/suite/skills/") && warning.contains(expected)),
        "{expected}: {warnings:?}"
    );
    assert_eq!(
        fuzz::block_on(listed(&TestClient::new(&server))),
        ["skill://good/SKILL.md"]
    );
}

fn assert_mistake(skills: impl Into<Skills>, expected: &str) {
    let found = mistakes(builder().skills(skills));
    assert!(
        found.contains(expected) && found.lines().count() == 1,
        "{expected}: {found}"
    );
}

#[test]
fn a_skill_with_unreadable_front_matter_is_left_out_with_the_cause() {
    let with = |fields: &str| format!("---\n{fields}\n---\nBody\n");
    let good = |more: &str| with(&format!("name: tea\ndescription: Brew.\n{more}"));
    let doubling: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let repeated = format!("a: &a {}\nb: [{}]", "x".repeat(30_000), "*a, ".repeat(90));
    for (text, expected) in [
        (String::new(), "does not begin with front matter"),
        (
            "# Tea\n---\nname: tea\n---\n".to_owned(),
            "does not begin with front matter",
        ),
        ("---\nname: tea\n".to_owned(), "has front matter that does not end"),
        ("---\n---\n".to_owned(), "has front matter without fields"),
        (with("- tea"), "has front matter without fields"),
        (with("name: tea"), "has no `description`"),
        (with("name: tea\ndescription: ' '"), "has no `description`"),
        (
            with("name: tea\ndescription: [TODO]"),
            "has a `description` that YAML does not read as text",
        ),
        (with("{name: Tea, description: Brew.}"), "needs a `name` of up to 64"),
        (good("name: tea"), "has front matter that cannot be read as YAML"),
        (
            good(&format!("a0: &a0 x\n{doubling}")),
            "has front matter that cannot be read as YAML",
        ),
        (good(&repeated), "has front matter that cannot be read as YAML"),
        (
            good(&format!("a:\n {}", "[".repeat(20_000))),
            "has front matter that cannot be read as YAML",
        ),
        (good(&"#".repeat(70_000)), "has over 64 KiB of front matter"),
    ] {
        assert_left_out(
            builder(),
            Skills::from_files([("shop/tea/SKILL.md", text)]),
            &format!("\"shop/tea/SKILL.md\" is left out: it {expected}"),
        );
    }
    let utf_16 = Skills::from_files([("tea/SKILL.md", &b"\xff\xfe-\0"[..])]);
    assert_left_out(builder(), utf_16, "it is not UTF-8");
    let stray_line = Skills::from_files([("tea/SKILL.md", with("name: tea\ndescription: a: b\n]"))]);
    assert_left_out(builder(), stray_line, "line 4");
    assert_left_out(builder(), skills(&["tea/skill.md"]), "rename it to `SKILL.md`");
}

#[test]
fn a_file_in_the_wrong_place_is_a_mistake() {
    for (paths, expected) in [
        (&["tea/SKILL.md", "tea/SKILL.md"][..], "is given twice"),
        (&["/tea/SKILL.md"], "give a relative one"),
        (&["tea/SKILL.md", "tea/../a"], "give a relative one"),
    ] {
        assert_mistake(skills(paths), expected);
    }
    let taken = builder().resource(Resource::new("skill://tea/a", "a"), async |_| Ok("a"));
    assert!(mistakes(taken.skills(skills(&["tea/SKILL.md", "tea/a"]))).contains("has the same URI"));
}

#[test]
fn a_skill_has_at_most_512_files_and_16_mib() {
    let with_files = |count: usize, size: usize| {
        let others = (1..count).map(|number| (format!("tea/{number}"), "x".repeat(size)));
        Skills::from_files(others.chain([("tea/SKILL.md".to_owned(), manifest("tea"))]))
    };
    assert_eq!(
        builder().skills(with_files(512, 1)).build().unwrap().warnings(),
        [""; 0]
    );
    assert_left_out(builder(), with_files(513, 1), "it has 513 files, and may have 512");
    assert_left_out(builder(), with_files(5, 4 << 20), "it has over 16 MiB");
}

#[test]
fn a_skill_with_a_file_that_a_guard_blocks_is_left_out() {
    let block = |text: &str| match text {
        "tea/bad" => Verdict::Block("it is bad".into()),
        _ => Verdict::Allow,
    };
    assert_left_out(
        builder().output_guard(block),
        skills(&["tea/SKILL.md", "tea/bad"]),
        "a guard refuses its file \"tea/bad\". Blocked: it is bad",
    );
    let redact = |text: &str| Verdict::Redact(text.replace("tea", "xxx"));
    assert_left_out(
        builder().output_guard(redact),
        skills(&["tea/SKILL.md"]),
        "a guard has redacted its name",
    );
}

#[test]
fn a_wrong_folder_is_a_mistake_and_a_file_too_large_leaves_its_skill_out() {
    let disk = Disk::with(&["tea/notes.md"]);
    assert_mistake(Folder::new(disk.path("absent")), "cannot be opened");
    assert_mistake(disk.folder(), "has no `SKILL.md`");
    assert!(mistakes(builder().skills(disk.folder())).starts_with(file!()));
    disk.write("tea/SKILL.md", manifest("tea"));
    assert_left_out(
        builder(),
        disk.folder().max_file_size(20),
        "\"tea/SKILL.md\", which has over 20 bytes",
    );
}

#[test]
fn a_guard_sees_a_file_that_is_not_quite_text() {
    let block = |text: &str| match text.contains("bad") {
        true => Verdict::Block("it is bad".into()),
        false => Verdict::Allow,
    };
    let manifest = manifest("tea");
    for (path, bytes) in [("tea/a.txt", &b"caf\xe9 bad"[..]), ("tea/a.json", b"\0bad")] {
        let files = [("tea/SKILL.md", manifest.as_bytes()), (path, bytes)].map(|(path, bytes)| (path, bytes.to_vec()));
        assert_left_out(
            builder().output_guard(block),
            Skills::from_files(files),
            "Blocked: it is bad",
        );
    }
}
