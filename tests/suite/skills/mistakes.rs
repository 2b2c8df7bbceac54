//! What stops the build.

use std::os::unix::fs::symlink;

use mcp_tower::{Folder, Resource, Skills, Verdict};

use super::{manifest, skills};
use crate::fixtures::in_process::{builder, mistakes};
use crate::folder::Disk;

fn assert_mistake(skills: impl Into<Skills>, expected: &str) {
    let found = mistakes(builder().skills(skills));
    assert!(
        found.contains(expected) && found.lines().count() == 1,
        "{expected}: {found}"
    );
}

#[test]
fn a_mistake_in_the_front_matter_names_its_file() {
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
        (with("description: Brew."), "has no `name`; add `name: tea`"),
        (with("name: Tea\ndescription: Brew."), "has a bad `name`"),
        (with("name: te--a\ndescription: Brew."), "has a bad `name`"),
        (with("name: -tea\ndescription: Brew."), "has a bad `name`"),
        (
            with("name: coffee\ndescription: Brew."),
            "has the name `coffee`, which is not its folder's",
        ),
        (with("name: tea"), "needs a `description`"),
        (with("name: tea\ndescription: ' '"), "needs a `description`"),
        (
            with(&format!("name: tea\ndescription: {}", "é".repeat(1025))),
            "needs a `description`",
        ),
        (
            with("name: tea\ndescription: Use when: thirsty"),
            "has front matter that is not YAML",
        ),
        (good("name: tea"), "has front matter that is not YAML"),
        (good("compatibility: [a]"), "has a `compatibility`"),
        (good("metadata: text"), "has `metadata`"),
        (
            good(&format!("a0: &a0 x\n{doubling}")),
            "has front matter that is not YAML",
        ),
        (good(&repeated), "has front matter that is not YAML"),
        (
            good(&format!("a: {}", "[".repeat(20_000))),
            "has front matter that is not YAML",
        ),
        (good(&"#".repeat(70_000)), "has over 64 KiB of front matter"),
    ] {
        assert_mistake(
            Skills::from_files([("shop/tea/SKILL.md", text)]),
            &format!("\"shop/tea/SKILL.md\" {expected}"),
        );
    }
    assert_mistake(
        Skills::from_files([("tea/SKILL.md", &b"\xff\xfe-\0"[..])]),
        "\"tea/SKILL.md\" is not UTF-8",
    );
    assert_mistake(
        Skills::from_files([("tea/SKILL.md", with("name: tea\ndescription: a: b"))]),
        "line 3",
    );
}

#[test]
fn a_file_in_the_wrong_place_is_a_mistake() {
    for (paths, expected) in [
        (&["SKILL.md"][..], "`SKILL.md` is in no folder"),
        (&["tea/skill.md"], "rename it to `tea/SKILL.md`"),
        (&["tea/SKILL.md", "tea/SKILL.md"], "is given twice"),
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
    builder().skills(with_files(512, 1)).build().unwrap();
    assert_mistake(with_files(513, 1), "skill \"tea\" has 513 files, and may have 512");
    assert_mistake(with_files(5, 4 << 20), "skill \"tea\" has over 16 MiB");
}

#[test]
fn a_file_that_a_guard_blocks_is_a_mistake() {
    let block = |text: &str| match text {
        "tea/bad" => Verdict::Block("it is bad".into()),
        _ => Verdict::Allow,
    };
    let found = mistakes(
        builder()
            .output_guard(block)
            .skills(skills(&["tea/SKILL.md", "tea/bad"])),
    );
    assert!(
        found.contains("\"tea/bad\", which a guard refuses. Blocked: it is bad"),
        "{found}"
    );
}

#[test]
fn a_folder_that_cannot_be_read_whole_is_a_mistake() {
    let disk = Disk::with(&["tea/notes.md"]);
    assert_mistake(Folder::new(disk.path("absent")), "cannot be opened");
    assert_mistake(disk.folder(), "has no `SKILL.md`");
    disk.write("tea/SKILL.md", manifest("tea"));
    assert_mistake(
        disk.folder().max_file_size(20),
        "\"tea/SKILL.md\", which has over 20 bytes",
    );
    symlink("../../secret.txt", disk.path("tea/link")).unwrap();
    assert_mistake(disk.folder(), "holds \"tea/link\", which is a symbolic link");
    assert!(mistakes(builder().skills(disk.folder())).starts_with(file!()));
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
        let found = mistakes(builder().output_guard(block).skills(Skills::from_files(files)));
        assert!(found.contains("Blocked: it is bad"), "{path}: {found}");
    }
}
