//! The skills extension.

mod access;
mod as_written;
mod mistakes;
mod serving;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_tower::Skills;
use mcp_tower::testing::TestClient;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fixtures::in_process::{contents, pages, uris};

fn manifest(name: &str) -> String {
    format!("---\nname: {name}\ndescription: How to do {name}.\n---\nDo it well.\n")
}

/// Each `SKILL.md` is a good one, and each other file holds its own path.
fn skills(paths: &[&str]) -> Skills {
    Skills::from_files(paths.iter().map(|path| match path.strip_suffix("/SKILL.md") {
        Some(folder) => (path, manifest(folder.rsplit('/').next().unwrap())),
        None => (path, path.to_string()),
    }))
}

async fn listed(client: &TestClient) -> Vec<String> {
    uris(client, "skills/list", json!({}), "skills").await
}

async fn children(client: &TestClient, uri: &str) -> Vec<String> {
    uris(client, "resources/directory/read", json!({ "uri": uri }), "resources").await
}

/// Every skill's entry, after checking each of its files as a host would.
async fn verified(client: &TestClient) -> Vec<Value> {
    let skills = pages(client, "skills/list", json!({}), "skills").await.concat();
    for skill in &skills {
        let got = client
            .request("skills/get", json!({ "uri": skill["uri"] }))
            .await
            .unwrap();
        assert_eq!(got["skill"], *skill);
        for file in skill["resources"].as_array().unwrap() {
            let read = contents(client, file["uri"].as_str().unwrap()).await.unwrap();
            let bytes = match read["text"].as_str() {
                Some(text) => text.as_bytes().to_vec(),
                None => STANDARD.decode(read["blob"].as_str().unwrap()).unwrap(),
            };
            let hex: String = Sha256::digest(&bytes)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            assert_eq!(
                (&file["digest"], &file["size"]),
                (&json!(format!("sha256:{hex}")), &json!(bytes.len()))
            );
        }
    }
    skills
}
