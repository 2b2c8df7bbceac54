//! What holds for any skill, and for any path into a folder.

use std::fs;
use std::sync::LazyLock;

use mcp_tower::testing::TestClient;
use mcp_tower::{Folder, ResourceTemplate, Server, Skills};
use serde_json::json;

use crate::block_on;

/// The input is a `SKILL.md`. It is left out by name, or served as a file that needs no more repair. A byte order mark
/// changes nothing.
pub fn skills(input: &[u8]) {
    let serve = |bytes: &[u8]| {
        let skills = Skills::from_files([("a/SKILL.md", bytes.to_vec())]);
        let server = Server::builder("fuzz", "1.0").skills(skills).build().unwrap();
        let client = TestClient::new(&server);
        let listed = block_on(client.request("resources/list", json!({}))).unwrap();
        let Some(uri) = listed["resources"][0]["uri"].as_str() else {
            assert!(server.warnings()[0].contains("\"a/SKILL.md\" is left out"));
            return None;
        };
        Some(block_on(client.read::<String>(uri)).unwrap())
    };
    let Some(text) = serve(input) else { return };
    assert_eq!(serve(text.as_bytes()).as_ref(), Some(&text));
    if !text.starts_with('\u{feff}') {
        let marked = ["\u{feff}".as_bytes(), input].concat();
        assert_eq!(serve(&marked), Some(format!("\u{feff}{text}")));
    }
}

/// This package's sources. Its manifest is just outside.
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let files = Folder::new(FOLDER).serve(ResourceTemplate::new("test:///{+path}", "files"));
    Server::builder("fuzz", "1.0").merge(files).build().unwrap()
});

/// The input is the path of a URI. It is not found, or it reads a file that is in the folder.
pub fn folder_paths(input: &[u8]) {
    let path = String::from_utf8_lossy(input);
    let client = TestClient::new(&SERVER);
    match block_on(client.read::<String>(&format!("test:///{path}"))) {
        Ok(text) => {
            let files = fs::read_dir(FOLDER).unwrap();
            let mut texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
            assert!(texts.any(|inside| inside == text));
        }
        Err(error) => assert_eq!(error.code(), Some(-32602), "{error:?}"),
    }
    let completion = json!({
        "ref": { "type": "ref/resource", "uri": "test:///{+path}" },
        "argument": { "name": "path", "value": path },
    });
    let suggested = block_on(client.request("completion/complete", completion)).unwrap();
    for name in suggested["completion"]["values"].as_array().unwrap() {
        assert!(!name.as_str().unwrap().contains('/'), "{name}");
    }
}
