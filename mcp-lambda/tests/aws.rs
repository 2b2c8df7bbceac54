//! DynamoDB as a backend, on the moto that `tests/aws/run` starts.

#[path = "../src/aws/http_client.rs"]
mod http_client;
#[path = "../../tests/samples/records.rs"]
mod records;

use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region, SharedCredentialsProvider};
use aws_sdk_dynamodb::types::AttributeValue::{self, B, N, S, Ss};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::join_all;
use mcp_lambda::aws::{DynamoDb, Sqs};
use mcp_lambda::testing::TestFunction;
use mcp_tower::backend::Backend;
use mcp_tower::tasks::{Status, TaskFilter};
use mcp_tower::testing::{TestClient, check_backend};
use mcp_tower::{Allowance, Caller, McpService, NoArgs, RateLimit, RateStore, Server, Tasks, Tool};
use serde_json::{Value, json};

const TABLE: &str = "tasks";
const HOUR: Duration = Duration::from_secs(3600);

/// Without this, the SDK would go to AWS with whatever credentials it finds.
fn moto() -> String {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(endpoint.starts_with("http://127.0.0.1:"), "use tests/aws/run");
    endpoint
}

async fn table(name: &str) -> DynamoDb {
    moto();
    DynamoDb::new(name).await.unwrap()
}

fn config() -> SdkConfig {
    let credentials = SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test"));
    let config = SdkConfig::builder()
        .endpoint_url(moto())
        .region(Region::new("us-east-1"));
    config.credentials_provider(credentials).build()
}

fn client() -> aws_sdk_dynamodb::Client {
    let config = config().into_builder().behavior_version(BehaviorVersion::latest());
    aws_sdk_dynamodb::Client::new(&config.http_client(http_client::new().unwrap()).build())
}

/// Stores an item without going through the library.
async fn put(table: &str, attributes: impl IntoIterator<Item = (&str, AttributeValue)>) {
    let item = attributes.into_iter().map(|(name, value)| (name.to_owned(), value));
    let put = client().put_item().table_name(table).set_item(Some(item.collect()));
    put.send().await.unwrap();
}

/// Stores the `items` of a sample, which are in DynamoDB's JSON. Never change the samples.
async fn restore(table: &str, sample: &str) -> Value {
    let sample: Value = serde_json::from_str(sample).unwrap();
    let value = |value: &Value| match value.as_object().unwrap().iter().next().unwrap() {
        (kind, Value::String(text)) if kind == "B" => B(STANDARD.decode(text).unwrap().into()),
        (kind, Value::String(text)) if kind == "N" => N(text.clone()),
        (_, Value::String(text)) => S(text.clone()),
        (_, set) => Ss(serde_json::from_value(set.clone()).unwrap()),
    };
    for item in sample["items"].as_array().unwrap() {
        put(
            table,
            item.as_object()
                .unwrap()
                .iter()
                .map(|(name, json)| (&**name, value(json))),
        )
        .await;
    }
    sample
}

/// Tasks that run only when the test says so.
fn woken(table: DynamoDb) -> Tasks {
    Tasks::new(table).wake_with(async |_| Ok(()))
}

/// An instance of a function with this limit.
fn instance(table: &DynamoDb, requests: u64, window: Duration) -> TestFunction {
    let limit = RateLimit::new(requests, window).store(table.clone());
    TestFunction::new(McpService::new(Server::builder("empty", "1.0").build().unwrap()).rate_limit(limit))
}

async fn ping(function: &TestFunction, address: &str) -> Value {
    let event = json!({
        "rawPath": "/mcp",
        "requestContext": { "http": { "method": "POST", "sourceIp": address } },
        "headers": { "content-type": "application/json" },
        "body": r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#,
    });
    function.invoke(&event).await.unwrap()
}

#[tokio::test]
async fn the_table_keeps_the_contract_of_a_backend() {
    check_backend(&DynamoDb::with_config(TABLE, &config()).unwrap())
        .await
        .unwrap();
}

#[tokio::test]
async fn records_of_format_1_go_on_even_in_a_table_with_no_index() {
    for name in ["upgraded", "unindexed"] {
        let sample = restore(name, include_str!("../../tests/samples/dynamodb-records-1.json")).await;
        let server = records::server(woken(table(name).await));
        if name == "upgraded" {
            server.sweep_tasks().await.unwrap();
            assert_eq!(server.list_tasks(TaskFilter::new()).await.unwrap().tasks.len(), 8);
        }
        records::assert_all_go_on(&server, &sample["tasks"]).await;
    }
}

#[tokio::test]
async fn a_job_of_format_1_goes_on_and_a_later_format_is_refused() {
    restore("sampled", include_str!("../../tests/samples/dynamodb-jobs-1.json")).await;
    let server = Server::builder("shop", "1.0")
        .state_keys([[7; 32]])
        .tasks(woken(table("sampled").await));
    let server = server.tool(Tool::new("job", "Works.").task(), async |_: NoArgs, cx| {
        cx.step("only", async || Err::<String, _>("the step ran again".into()))
            .await
    });
    let server = server.build().unwrap();
    let id = server.list_tasks(TaskFilter::new()).await.unwrap().tasks.remove(0).id;
    assert!(server.run_task(&id, Instant::now() + HOUR).await);
    assert_eq!(server.task(&id).await.unwrap().unwrap().status, Status::Completed);

    put(TABLE, [("pk", S("job#queue#id".into())), ("format", N("2".into()))]).await;
    let error = table(TABLE).await.head("queue", "id").await.unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}

#[tokio::test]
async fn a_task_may_be_larger_than_an_item_and_frees_its_parts_when_it_ends() {
    let server = Server::builder("large", "1.0")
        .state_keys([[7; 32]])
        .tasks(woken(table(TABLE).await));
    let server = server.tool(Tool::new("job", "Works.").task(), async |_: NoArgs, cx| {
        for step in ["a", "b", "c"] {
            cx.step(step, async || Ok("x".repeat(300_000))).await?;
        }
        Ok("done")
    });
    let server = server.tool(Tool::new("wide", "Works.").task(), async |_: NoArgs, cx| {
        cx.step("wide", async || Ok("x".repeat(500_000))).await.map(drop)
    });
    let ada = TestClient::new(&server.build().unwrap()).caller(Caller::new("ada"));
    assert_eq!(ada.call::<String>("job", json!({})).await.unwrap(), "done");
    let error = ada.call::<()>("wide", json!({})).await.unwrap_err();
    assert!(error.message().contains("the limit is 350000"), "{error}");

    let items = client().scan().table_name(TABLE).into_paginator().items().send();
    let items = items.try_collect().await.unwrap().into_iter();
    let parts = items.filter(|item| item["pk"].as_s().unwrap().starts_with("part#tasks.large"));
    let stored: usize = parts
        .filter_map(|item| Some(item.get("bytes")?.as_b().ok()?.as_ref().len()))
        .sum();
    assert!((1..10_000).contains(&stored), "{stored}");
}

#[tokio::test]
async fn a_rate_item_of_format_1_is_counted_on() {
    put(
        TABLE,
        [
            (
                "pk",
                S("rate#3600000#DewUTrfjRyHYH1UA-RdWxBsEZLF_2zPa_lpS8NCcYsE".into()),
            ),
            ("format", N("1".into())),
            ("requests", N("2".into())),
            ("closes", N("4102444800000".into())),
            ("expires", N("4102444800".into())),
        ],
    )
    .await;
    let function = instance(&table(TABLE).await, 3, HOUR);
    assert_eq!(ping(&function, "203.0.113.9").await["statusCode"], 200);
    assert_eq!(ping(&function, "203.0.113.9").await["statusCode"], 429);
}

#[tokio::test]
async fn instances_that_race_admit_one_allowance_between_them() {
    let table = table(TABLE).await;
    let instances: Vec<_> = (0..12).map(|_| instance(&table, 5, HOUR)).collect();
    let answers = join_all(instances.iter().map(|function| ping(function, "203.0.113.1"))).await;
    let with_status = |status: u16| answers.iter().filter(move |answer| answer["statusCode"] == status);
    assert_eq!(with_status(200).count(), 5);
    assert_eq!(with_status(429).count(), 7);
    for refused in with_status(429) {
        let wait: u64 = refused["headers"]["retry-after"].as_str().unwrap().parse().unwrap();
        assert!((3500..=3601).contains(&wait), "{wait}");
    }
    assert_eq!(ping(&instances[0], "203.0.113.2").await["statusCode"], 200);
}

#[tokio::test]
async fn a_window_that_has_closed_opens_again_though_its_item_is_still_there() {
    let window = Duration::from_secs(4);
    let function = instance(&table(TABLE).await, 1, window);
    for _ in 0..2 {
        assert_eq!(ping(&function, "203.0.113.3").await["statusCode"], 200);
        assert_eq!(ping(&function, "203.0.113.3").await["statusCode"], 429);
        tokio::time::sleep(window).await;
    }
}

#[tokio::test]
async fn a_caller_may_have_a_longer_name_than_a_key_and_a_window_any_length() {
    let name = "é".repeat(4096);
    let table = table(TABLE).await;
    for requests in 1..=2 {
        let usage = table.count(Allowance::new(&name, 1, Duration::MAX)).await.unwrap();
        assert!(
            format!("{usage:?}").contains(&format!("requests: {requests},")),
            "{usage:?}"
        );
    }
}

#[tokio::test]
async fn a_missing_table_is_a_failure_and_not_an_empty_store() {
    let table = table("missing").await;
    let error = table.head("queue", "id").await.unwrap_err();
    assert!(format!("{error:?}").contains("ResourceNotFound"), "{error:?}");
    assert_eq!(ping(&instance(&table, 1, HOUR), "203.0.113.4").await["statusCode"], 503);
}

#[tokio::test]
async fn mistakes_in_setting_up_are_named() {
    let moto = moto();
    for (url, mistake) in [
        (String::new(), "not the URL"),
        ("tasks".into(), "not the URL"),
        ("arn:aws:sqs:us-east-1:123456789012:tasks".into(), "not the URL"),
        (format!("{moto}/123456789012/tasks.fifo"), "FIFO"),
    ] {
        let error = Sqs::new(url).await.unwrap_err();
        assert!(error.to_string().contains(mistake), "{error}");
    }
    assert!(DynamoDb::new("").await.unwrap_err().to_string().contains("empty"));

    let queue = Sqs::new(format!("{moto}/123456789012/tasks")).await.unwrap();
    let service = McpService::new(Server::builder("empty", "1.0").build().unwrap());
    let error = queue.run_streaming(service.clone(), service).await.unwrap_err();
    assert!(error.to_string().contains("has no tasks"), "{error}");
}
