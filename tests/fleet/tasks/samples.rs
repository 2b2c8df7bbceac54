//! Tasks as releases have left them in Redis. Never change the samples.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_tower::tasks::{Status, TaskFilter};
use mcp_tower::{NoArgs, Server, Tool};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::eventually;
use crate::store::Store;

#[path = "../../samples/records.rs"]
mod records;

/// A Redis that has been sent the sample's `commands`.
async fn restored(sample: &Value) -> Store {
    let store = Store::up().await;
    let mut socket = BufReader::new(TcpStream::connect(format!("127.0.0.1:{}", store.port())).await.unwrap());
    for command in sample["commands"].as_array().unwrap() {
        let words = command.as_array().unwrap();
        let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            let binary = word["base64"].as_str().map(|text| STANDARD.decode(text).unwrap());
            let word = binary.unwrap_or_else(|| word.as_str().unwrap().into());
            bytes.extend([format!("${}\r\n", word.len()).as_bytes(), &word, b"\r\n"].concat());
        }
        socket.write_all(&bytes).await.unwrap();
        let mut answer = String::new();
        socket.read_line(&mut answer).await.unwrap();
        assert!(!answer.starts_with('-'), "{answer}");
    }
    store
}

#[tokio::test]
async fn records_of_format_1_go_on_under_their_ids_with_their_steps() {
    let sample: Value = serde_json::from_str(include_str!("../../samples/redis-records-1.json")).unwrap();
    for is_polled in [true, false] {
        let store = restored(&sample).await;
        let server = records::server(store.client().tasks());
        let _workers = (!is_polled).then(|| server.serve());
        if !is_polled {
            let completed = async || {
                server
                    .list_tasks(TaskFilter::new().status(Status::Completed))
                    .await
                    .unwrap()
            };
            eventually("they run unasked", async || completed().await.tasks.len() == 3).await;
            assert_eq!(server.list_tasks(TaskFilter::new()).await.unwrap().tasks.len(), 8);
        }
        records::assert_all_go_on(&server, &sample["tasks"]).await;
    }
}

#[tokio::test]
async fn a_job_of_format_1_goes_on() {
    let store = restored(&serde_json::from_str(include_str!("../../samples/redis-jobs-1.json")).unwrap()).await;
    let server = Server::builder("shop", "1.0")
        .state_keys([[7; 32]])
        .backend(store.client());
    let server = server.tool(Tool::new("job", "Works.").task(), async |_: NoArgs, cx| {
        cx.step("only", async || Err::<String, _>("the step ran again".into()))
            .await
    });
    let server = server.build().unwrap();
    let _workers = server.serve();
    let completed = async || {
        server
            .list_tasks(TaskFilter::new().status(Status::Completed))
            .await
            .unwrap()
    };
    eventually("it completes", async || completed().await.tasks.len() == 1).await;
}
