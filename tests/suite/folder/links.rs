//! Which symbolic links are followed.

use std::fs;
use std::os::unix::fs::symlink;

use super::reading::{assert_not_found, listed, text};
use super::{Disk, docs};
use crate::exchange::logs::Log;
use crate::fixtures::in_process::{builder, client};

#[tokio::test]
async fn a_kubernetes_volume_is_served_through_its_updates() {
    let disk = Disk::with(&["..2026_1/a.md", "..2026_1/sub/b.md", "..2026_1/.env"]);
    symlink("..2026_1", disk.path("..data")).unwrap();
    for name in ["a.md", "sub", ".env"] {
        symlink(format!("..data/{name}"), disk.path(name)).unwrap();
    }
    let client = client(disk.server());
    assert_eq!(listed(&client).await, ["docs:///a.md", "docs:///sub/b.md"]);
    assert_eq!(text(&client, "sub/b.md").await, "..2026_1/sub/b.md");
    for path in [".env", "..data/a.md", "..2026_1/a.md"] {
        assert_not_found(&client, path).await;
    }

    disk.write("..2026_2/a.md", "new");
    disk.write("..2026_2/sub/c.md", "added");
    symlink("..2026_2", disk.path("..data_tmp")).unwrap();
    fs::rename(disk.path("..data_tmp"), disk.path("..data")).unwrap();
    fs::remove_dir_all(disk.path("..2026_1")).unwrap();
    assert_eq!(listed(&client).await, ["docs:///a.md", "docs:///sub/c.md"]);
    assert_eq!(text(&client, "a.md").await, "new");
}

#[tokio::test]
async fn a_link_that_stays_inside_is_followed() {
    let disk = Disk::with(&["v2/a.txt"]);
    for (name, target) in [
        ("absolute", disk.path("v2/a.txt")),
        ("chain", "absolute".into()),
        ("current", "v2".into()),
        ("v2/round", "../../served/v2/a.txt".into()),
    ] {
        symlink(target, disk.path(name)).unwrap();
    }
    let client = client(disk.server());
    let paths = [
        "absolute",
        "chain",
        "current/a.txt",
        "current/round",
        "v2/a.txt",
        "v2/round",
    ];
    assert_eq!(listed(&client).await, paths.map(|path| format!("docs:///{path}")));
    for path in paths {
        assert_eq!(text(&client, path).await, "v2/a.txt");
    }
}

#[tokio::test]
async fn no_link_leads_outside_or_to_a_dot_file_and_the_log_says_so() {
    let disk = Disk::with(&["sub/a.txt", ".env", ".git/config", "..data/.key", "..secret"]);
    let links = [
        ("out", "../secret.txt".into(), "", "leads outside"),
        ("absolute", disk.path("../secret.txt"), "", "leads outside"),
        ("up", "..".into(), "/served/sub/a.txt", "leads outside"),
        ("env", ".env".into(), "", "begins with a dot"),
        ("config", ".git/config".into(), "", "begins with a dot"),
        ("git", ".git".into(), "/config", "begins with a dot"),
        ("key", "..data/.key".into(), "", "begins with a dot"),
        ("dots", "..secret".into(), "", "begins with a dot"),
        ("top", ".".into(), "/sub/a.txt", "a folder that holds it"),
        ("sub/here", ".".into(), "/a.txt", "a folder that holds it"),
        ("broken", "absent".into(), "", "leads nowhere"),
        ("itself", "itself".into(), "", "leads nowhere"),
    ];
    for (name, target, ..) in &links {
        symlink(target, disk.path(name)).unwrap();
    }
    let (log, _guard) = Log::start();
    let hiding = client(disk.server());
    assert_eq!(listed(&hiding).await, ["docs:///sub/a.txt"]);
    let logged = log.take("left out").await;
    for (name, _, rest, cause) in links {
        assert_not_found(&hiding, &format!("{name}{rest}")).await;
        let is_told = |line: &str| line.contains(&format!("{name:?}")) && line.contains(cause);
        assert!(logged.lines().any(is_told), "{name}: {logged}");
    }
    let showing = client(builder().merge(disk.folder().include_dot_files().serve(docs())));
    assert_eq!(text(&showing, "env").await, ".env");
    assert_not_found(&showing, "out").await;
}

#[tokio::test]
async fn folders_that_link_to_each_other_make_a_short_list() {
    let disk = Disk::with(&["a/file", "b/.keep"]);
    symlink("../b", disk.path("a/b")).unwrap();
    symlink("../a", disk.path("b/a")).unwrap();
    let client = client(disk.server());
    assert_eq!(
        listed(&client).await,
        ["docs:///a/b/a/file", "docs:///a/file", "docs:///b/a/file"]
    );
    assert_not_found(&client, "b/a/b/a/file").await;
}
