//! DynamoDB as a store, on the moto that `tests/aws/run` starts.

#[path = "../src/aws/http_client.rs"]
mod http_client;

use std::time::{Duration, SystemTime};

use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue::{self, B, N, S};
use futures_util::future::join_all;
use mcp_lambda::aws::{DynamoDb, Sqs};
use mcp_lambda::testing::TestFunction;
use mcp_tower::tasks::TaskStore;
use mcp_tower::testing::check_task_store;
use mcp_tower::{Allowance, McpService, RateLimit, RateStore, Server};
use serde_json::json;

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

/// Stores an item without going through the library.
async fn put(attributes: impl IntoIterator<Item = (&str, AttributeValue)>) {
    let config = aws_sdk_dynamodb::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(http_client::new().unwrap())
        .endpoint_url(moto())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("test", "test", None, None, "test"));
    let item = attributes.into_iter().map(|(name, value)| (name.to_owned(), value));
    let put = aws_sdk_dynamodb::Client::from_conf(config.build()).put_item();
    put.table_name(TABLE)
        .set_item(Some(item.collect()))
        .send()
        .await
        .unwrap();
}

/// An instance of a function with this limit.
fn instance(table: &DynamoDb, requests: u64, window: Duration) -> TestFunction {
    let limit = RateLimit::new(requests, window).store(table.clone());
    TestFunction::new(McpService::new(Server::builder("empty", "1.0").build().unwrap()).rate_limit(limit))
}

async fn ping(function: &TestFunction, address: &str) -> serde_json::Value {
    let event = json!({
        "rawPath": "/mcp",
        "requestContext": { "http": { "method": "POST", "sourceIp": address } },
        "headers": { "content-type": "application/json" },
        "body": r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#,
    });
    function.invoke(&event).await.unwrap()
}

#[tokio::test]
async fn the_table_keeps_the_contract_of_a_task_store() {
    check_task_store(&table(TABLE).await).await.unwrap();
}

#[tokio::test]
async fn a_task_item_of_format_1_is_read_and_a_later_format_is_refused() {
    for format in ["1", "2"] {
        put([
            ("pk", S(format!("task#sample-{format}"))),
            ("format", N(format.into())),
            ("version", N("7".into())),
            ("bytes", B(Blob::new([1, 0, 255]))),
            ("expires", N("4102444800".into())),
        ])
        .await;
    }
    let table = table(TABLE).await;
    let record = table.read("sample-1").await.unwrap().unwrap();
    assert_eq!(record.version(), 7);
    assert_eq!(record.bytes()[..], [1, 0, 255]);
    assert_eq!(
        record.expires_at(),
        SystemTime::UNIX_EPOCH + Duration::from_secs(4_102_444_800)
    );
    let error = table.read("sample-2").await.unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}

#[tokio::test]
async fn a_rate_item_of_format_1_is_counted_on() {
    put([
        (
            "pk",
            S("rate#3600000#DewUTrfjRyHYH1UA-RdWxBsEZLF_2zPa_lpS8NCcYsE".into()),
        ),
        ("format", N("1".into())),
        ("requests", N("2".into())),
        ("closes", N("4102444800000".into())),
        ("expires", N("4102444800".into())),
    ])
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
    let error = table.read("key").await.unwrap_err();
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
