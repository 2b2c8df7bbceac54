//! What can be read, and what cannot.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Folder, ResourceTemplate, Verdict};
use serde_json::json;

use super::{Disk, docs};
use crate::fixtures::access::column;
use crate::fixtures::in_process::{builder, client, contents, mistakes, uris};

pub(super) async fn text(client: &TestClient, path: &str) -> String {
    let read = contents(client, &format!("docs:///{path}")).await;
    read.unwrap()["text"].as_str().unwrap().to_owned()
}

pub(super) async fn assert_not_found(client: &TestClient, path: &str) {
    let read = contents(client, &format!("docs:///{path}")).await;
    assert_eq!(read.map_err(|error| error.code()), Err(Some(-32602)), "{path}");
}

pub(super) async fn listed(client: &TestClient) -> Vec<String> {
    uris(client, "resources/list", json!({}), "resources").await
}

#[tokio::test]
async fn any_name_is_listed_under_a_uri_that_reads_it() {
    let paths = [
        "How to #1 50%.md",
        "100%25.txt",
        "%2e%2e",
        "Köln/café?.md",
        "cafe\u{301}.md",
        "a+b&c=d;e,f.txt",
        "{braces} [and] \"quotes\"",
        "two\nlines",
        "back\\slash",
        "茶/🍵",
        "a..b",
    ];
    let disk = Disk::with(&paths);
    let client = client(disk.server());
    let list = client.request("resources/list", json!({})).await.unwrap();
    assert_eq!(list["resources"].as_array().unwrap().len(), paths.len());
    for resource in list["resources"].as_array().unwrap() {
        let read = contents(&client, resource["uri"].as_str().unwrap()).await.unwrap();
        assert_eq!(read["text"], resource["name"]);
        assert_eq!(resource["size"], resource["name"].as_str().unwrap().len());
    }
    for spelling in ["Köln/café%3F.md", "K%c3%b6ln%2Fcaf%c3%a9%3f.md"] {
        assert_eq!(text(&client, spelling).await, "Köln/café?.md");
    }
}

/// This bites where the temporary folder ignores case, as on macOS, or is on exFAT.
#[tokio::test]
async fn a_file_has_no_other_spelling() {
    let disk = Disk::with(&["Staff/Salaries 2027.md", "caf\u{e9}.md", "\u{f6}l.md"]);
    let client = client(disk.server());
    for path in [
        "staff/Salaries%202027.md",
        "Staff/SALARIES%202027.MD",
        "Staff./Salaries%202027.md",
        "Staff/Salaries%202027.md.",
        "Staff/Salaries%202027.md%20",
        "Staff/Salaries%202027.md::$DATA",
        "Staff/SALARI~1.MD",
        "cafe\u{301}.md",
        "\u{d6}l.md",
    ] {
        assert_not_found(&client, path).await;
    }
    assert_eq!(
        text(&client, "Staff/Salaries%202027.md").await,
        "Staff/Salaries 2027.md"
    );
}

/// `/proc` opens a thread's folder by a name that it does not list, as another file system opens an alias.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_opens_but_is_not_listed_is_not_found() {
    let own_thread = || fs::read_link("/proc/thread-self").unwrap();
    // A thread of the blocking pool outlives its job, and is never the main one.
    let thread = tokio::task::spawn_blocking(own_thread).await.unwrap();
    let alias = format!("{}/comm", thread.file_name().unwrap().display());
    let client = client(builder().merge(Folder::new("/proc").serve(docs())));
    assert_not_found(&client, &alias).await;
    let name = fs::read_to_string(format!("/proc/{alias}")).unwrap();
    assert_eq!(text(&client, &format!("{}/comm", thread.display())).await, name);
}

#[tokio::test]
async fn a_folder_that_is_replaced_is_served_as_it_now_is() {
    let disk = Disk::with(&["both", "old"]);
    let client = client(disk.server());
    assert_eq!(text(&client, "old").await, "old");
    fs::rename(disk.path(""), disk.path("../aside")).unwrap();
    disk.write("both", "new");
    assert_eq!(text(&client, "both").await, "new");
    assert_not_found(&client, "old").await;
    assert_eq!(listed(&client).await, ["docs:///both"]);
}

#[tokio::test]
async fn the_name_gives_the_media_type_and_the_bytes_decide_between_text_and_blob() {
    let disk = Disk::with(&[]);
    let client = client(disk.server());
    for (name, bytes, mime_type, field, body) in [
        ("a.md", &b"# A\r\n"[..], "text/markdown", "text", "# A\r\n"),
        ("a.JSON", b"{}", "application/json", "text", "{}"),
        ("a.png", b"\x89PNG", "image/png", "blob", "iVBORw=="),
        ("README", b"a", "text/plain", "text", "a"),
        ("core", b"a\0", "application/octet-stream", "blob", "YQA="),
        ("empty.txt", b"", "text/plain", "text", ""),
        ("marked.txt", b"\xef\xbb\xbfa", "text/plain", "text", "a"),
        ("utf-16.txt", b"\xff\xfe\xe9\0", "text/plain", "text", "é"),
        ("latin-1.txt", b"\xe9", "text/plain", "blob", "6Q=="),
    ] {
        disk.write(name, bytes);
        let uri = format!("docs:///{name}");
        let expected = json!({ "uri": uri, "mimeType": mime_type, field: body });
        assert_eq!(contents(&client, &uri).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn no_path_leads_outside() {
    let disk = Disk::with(&["a.txt", "sub/b.txt"]);
    let client = client(builder().merge(disk.folder().include_dot_files().serve(docs())));
    let absolute = fs::canonicalize(disk.path("../secret.txt")).unwrap();
    let absolute = absolute.to_str().unwrap();
    for path in [
        "../secret.txt",
        "sub/../../secret.txt",
        "%2e%2e/secret.txt",
        "%2E%2E%2Fsecret.txt",
        "%252e%252e%252fsecret.txt",
        "..%5Csecret.txt",
        "%c0%ae%c0%ae/secret.txt",
        "．．/secret.txt",
        "a.txt%00",
        "a.txt/",
        "a.txt/b",
        "sub//b.txt",
        "./a.txt",
        "sub",
        "",
        absolute,
        &absolute.replace('/', "%2F"),
        &"n".repeat(300),
    ] {
        assert_not_found(&client, path).await;
    }
    assert_eq!(text(&client, "sub/b.txt").await, "sub/b.txt");
}

#[tokio::test]
async fn source_code_is_listed_and_read_as_text_whatever_its_extension_suggests() {
    let disk = Disk::with(&["a.java", "a.svg", "go.mod"]);
    // The listing reads a part of this that ends within a character.
    disk.write("a.ts", "茶".repeat(1000));
    disk.write("video.ts", b"\x47\x40\0\x10");
    let client = client(disk.server());
    let list = client.request("resources/list", json!({})).await.unwrap();
    let types = [
        "text/plain",
        "image/svg+xml",
        "text/plain",
        "text/plain",
        "video/vnd.dlna.mpeg-tts",
    ];
    assert_eq!(column(&list["resources"], "mimeType"), types);
    for resource in list["resources"].as_array().unwrap() {
        let read = contents(&client, resource["uri"].as_str().unwrap()).await.unwrap();
        assert_eq!(read["mimeType"], resource["mimeType"]);
        assert_eq!(read["text"].is_string(), resource["name"] != "video.ts");
    }
}

#[tokio::test]
async fn a_link_that_is_swapped_in_during_a_read_is_not_followed() {
    let disk = Arc::new(Disk::with(&["file", "sub/secret.txt"]));
    symlink("../secret.txt", disk.path("file.link")).unwrap();
    symlink("..", disk.path("sub.link")).unwrap();
    let client = client(disk.server());
    let is_done = Arc::new(AtomicBool::new(false));
    let swapper = std::thread::spawn({
        let (disk, is_done) = (disk.clone(), is_done.clone());
        move || {
            while !is_done.load(Ordering::Relaxed) {
                for name in ["file", "sub"] {
                    let [real, link, aside] = ["", ".link", ".aside"].map(|end| disk.path(format!("{name}{end}")));
                    for (from, to) in [(&real, &aside), (&link, &real), (&aside, &link)] {
                        fs::rename(from, to).unwrap();
                    }
                }
            }
        }
    });

    let (mut served, mut refused, started) = (0, 0, Instant::now());
    while (served < 300 || refused < 300) && started.elapsed() < Duration::from_secs(20) {
        for path in ["file", "sub/secret.txt"] {
            match contents(&client, &format!("docs:///{path}")).await {
                Ok(read) if read["text"] == path => served += 1,
                Ok(read) => panic!("{read}"),
                Err(_) => refused += 1,
            }
        }
    }
    is_done.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert!(served > 0 && refused > 0, "{served} served, {refused} refused");
}

#[tokio::test]
async fn dot_files_are_hidden_unless_asked_for() {
    let paths = [".env", ".git/config", "sub/.key"];
    let disk = Disk::with(&paths);
    let hiding = client(disk.server());
    let showing = client(builder().merge(disk.folder().include_dot_files().serve(docs())));
    for path in paths {
        assert_not_found(&hiding, path).await;
        assert_not_found(&hiding, &path.replace('.', "%2E")).await;
        assert_eq!(text(&showing, path).await, path);
    }
    assert_eq!((listed(&hiding).await.len(), listed(&showing).await.len()), (0, 3));
}

#[tokio::test]
async fn a_file_over_the_limit_is_refused_without_being_read() {
    let disk = Disk::with(&["four", "fiver"]);
    let small = client(builder().merge(disk.folder().max_file_size(4).serve(docs())));
    assert_eq!(text(&small, "four").await, "four");
    let refusal = contents(&small, "docs:///fiver").await.unwrap_err();
    assert_eq!(refusal.message(), "the file is too large; the limit is 4 bytes");

    // Reading up to this limit would take more memory than a machine has.
    File::create(disk.path("sparse"))
        .unwrap()
        .set_len((1 << 40) + 1)
        .unwrap();
    let large = client(builder().merge(disk.folder().max_file_size(1 << 40).serve(docs())));
    assert!(
        contents(&large, "docs:///sparse")
            .await
            .unwrap_err()
            .message()
            .contains("too large")
    );
}

#[tokio::test]
async fn a_pipe_or_a_socket_is_never_opened() {
    let disk = Disk::with(&[]);
    let pipe = disk.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let _socket = UnixListener::bind(disk.path("socket")).unwrap();
    // Opening a pipe for writing returns as soon as anyone opens it for reading.
    let writer = std::thread::spawn({
        let pipe = pipe.clone();
        move || File::options().write(true).open(pipe).unwrap()
    });
    let client = client(disk.server());
    for _ in 0..10 {
        for path in ["pipe", "pipe/file", "socket"] {
            assert_not_found(&client, path).await;
        }
        assert!(listed(&client).await.is_empty());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(!writer.is_finished());
    let _reader = File::open(pipe).unwrap();
    writer.join().unwrap();
}

#[tokio::test]
async fn the_templates_scope_and_the_servers_guards_apply() {
    let disk = Disk::with(&["plain", "card"]);
    let redact = |text: &str| match text {
        "card" => Verdict::Redact("****".into()),
        _ => Verdict::Allow,
    };
    let server = builder()
        .output_guard(redact)
        .merge(disk.folder().serve(docs().scope("docs")));
    let server = server.build().unwrap();
    let stranger = TestClient::new(&server).caller(Caller::new("bob"));
    assert!(
        contents(&stranger, "docs:///plain")
            .await
            .unwrap_err()
            .message()
            .contains("requires: docs")
    );
    assert!(listed(&stranger).await.is_empty());
    let reader = TestClient::new(&server).caller(Caller::new("ada").with_scopes(["docs"]));
    assert_eq!(
        [text(&reader, "plain").await, text(&reader, "card").await],
        ["plain", "****"]
    );
}

#[test]
fn a_missing_folder_or_a_wrong_template_stops_the_build() {
    let disk = Disk::with(&["file"]);
    for path in ["absent", "file"] {
        let found = mistakes(builder().merge(Folder::new(disk.path(path)).serve(docs())));
        assert!(
            found.starts_with(file!()) && found.contains(&format!("{path}\" cannot be opened")),
            "{found}"
        );
    }
    for text in ["docs:///{path}", "docs://{tenant}/{+path}", "docs:///{+path}.md"] {
        let found = mistakes(builder().merge(disk.folder().serve(ResourceTemplate::new(text, "docs"))));
        assert!(found.contains("end it with `{+path}`"), "{found}");
    }
}
