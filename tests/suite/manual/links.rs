//! The manual's pages can all be reached, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The names of the pages in `docs`.
fn pages() -> Vec<String> {
    let entries = fs::read_dir(root().join("docs")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

fn relative_links(page: &Path) -> Vec<String> {
    let outside_code: String = prose(page).split('`').step_by(2).collect();
    let links = outside_code
        .split("](")
        .skip(1)
        .map(|rest| rest.split_once(')').unwrap().0);
    links.filter(|link| !link.contains("://")).map(str::to_owned).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };
    let is_named = |line: &str| line.starts_with('#') && anchor(line) == fragment;
    target.exists() && (fragment.is_empty() || prose(&target).lines().any(is_named))
}

#[test]
fn a_link_resolves_only_if_its_file_and_its_heading_exist() {
    let readme = root().join("README.md");
    assert!(resolves(&readme, "#licence"));
    assert!(resolves(&readme, "docs/tasks.md#how-a-task-ends"));
    assert!(!resolves(&readme, "docs/tasks.md#licence"));
    assert!(!resolves(&readme, "tasks.md"));
}

#[test]
fn every_relative_link_resolves() {
    let in_docs = pages().into_iter().map(|name| format!("docs/{name}"));
    let mut broken = Vec::new();
    for name in in_docs.chain(["README.md", "CHANGELOG.md", "bench/README.md", "tests/README.md"].map(String::from)) {
        let page = root().join(&name);
        let links = relative_links(&page).into_iter();
        broken.extend(
            links
                .filter(|link| !resolves(&page, link))
                .map(|link| format!("{name}: {link}")),
        );
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_in_the_readme_and_has_its_code_compiled() {
    let listed = relative_links(&root().join("README.md"));
    let doctests = include_str!("../../src/manual.rs");
    for name in pages() {
        let path = format!("docs/{name}");
        assert!(listed.contains(&path), "the README does not link to {path}");
        let has_code = fs::read_to_string(root().join(&path)).unwrap().contains("```rust");
        let is_compiled = doctests.contains(&path) || name == "tutorial.md";
        assert!(is_compiled || !has_code, "`src/manual.rs` does not have {path}");
    }
}
