//! The shared rate limit, and what it leaves in Redis.

use std::time::Duration;

use mcp_tower::{Allowance, McpService, Notifier, RateLimit, RateStore, Redis};
use tests::serve;
use tokio::task::JoinSet;

use crate::eventually;
use crate::instance::{KEYS, MINUTE, limited, list, server};
use crate::store::Store;

#[tokio::test(flavor = "multi_thread")]
async fn racing_instances_admit_exactly_the_limit_for_each_caller() {
    let (store, mut requests) = (Store::up().await, JoinSet::new());
    let mut instances = Vec::new();
    for _ in 0..4 {
        instances.push(limited(RateLimit::new(60, MINUTE).store(store.client().timeout(MINUTE))).await);
    }
    for client in instances.clone().into_iter().cycle().take(300) {
        requests.spawn(async move { list(&client).await.status });
    }
    let statuses = requests.join_all().await;
    assert_eq!(
        [200, 429].map(|code| statuses.iter().filter(|status| **status == code).count()),
        [60, 240]
    );

    let wait: u64 = list(&instances[0]).await.header("retry-after").parse().unwrap();
    assert!((20..=60).contains(&wait), "{wait}");
    assert_eq!(
        list(&instances[0].with("authorization", &format!("Bearer {}", KEYS[1])))
            .await
            .status,
        200
    );
    assert_eq!(
        store.ask("CLIENT LIST").await.lines().count(),
        4 + 1,
        "one connection each, and the asker's"
    );
}

/// Instances of two versions share these during a deployment, so a change of format needs a new version in the name.
#[tokio::test]
async fn keys_are_prefixed_versioned_and_expiring_and_name_nobody() {
    let store = Store::up().await;
    let limit = || RateLimit::new(60, MINUTE).store(store.client());
    let client = limited(limit()).await;
    list(&client).await;
    list(&client).await;
    list(&serve(McpService::new(server(Notifier::new())).rate_limit(limit())).await).await;

    // The SHA-256 of `caller:ada`, and of `address:127.0.0.1`.
    for (digest, count) in [
        ("jUWrL__cRkaVY-qrycm1SsT072T9F1WEES5zWdmVGh4", "2"),
        ("XLAWUunUw6giYouMtcrVRevkON-8uFM5Qq6jB5VWu1M", "1"),
    ] {
        let key = format!("shop:mcp:v1:rate:60000:{digest}");
        assert_eq!(store.ask(&format!("GET {key}")).await, count);
        assert!((1..=60_000).contains(&store.ask(&format!("PTTL {key}")).await.parse::<i64>().unwrap()));
    }
    assert_eq!(store.ask("DBSIZE").await, "2");
}

#[tokio::test]
async fn refused_requests_do_not_keep_a_window_open() {
    let store = Store::up().await;
    let client = limited(RateLimit::new(1, Duration::from_secs(1)).store(store.client())).await;
    eventually("a refusal", async || list(&client).await.status == 429).await;
    eventually("a new window", async || list(&client).await.status == 200).await;
    eventually("no keys", async || store.ask("DBSIZE").await == "0").await;
}

#[tokio::test]
async fn a_counter_that_lost_its_expiry_gets_another() {
    let store = Store::up().await;
    store.client().count(Allowance::new("key", 1, MINUTE)).await.unwrap();
    let key = store.ask("KEYS *").await;
    assert_eq!(store.ask(&format!("PERSIST {key}")).await, "1");
    store.client().count(Allowance::new("key", 1, MINUTE)).await.unwrap();
    assert_ne!(store.ask(&format!("PTTL {key}")).await, "-1");
}

#[tokio::test]
async fn every_window_expires() {
    let store = Store::up().await;
    for window in [Duration::ZERO, Duration::from_nanos(1), Duration::MAX] {
        store.client().count(Allowance::new("key", 1, window)).await.unwrap();
    }
    eventually("one key, which expires", async || {
        store.ask("INFO keyspace").await.contains("keys=1,expires=1")
    })
    .await;
}

#[tokio::test]
async fn prefixes_databases_and_windows_count_apart() {
    let store = Store::up().await;
    for (database, prefix, window, status) in [
        ("", "shop", MINUTE, 200),
        ("/0", "shop", MINUTE, 429),
        ("/1", "shop", MINUTE, 200),
        ("", "bank", MINUTE, 200),
        ("", "shop", 2 * MINUTE, 200),
    ] {
        let redis = Redis::new(&(store.url() + database), prefix).unwrap();
        let client = limited(RateLimit::new(1, window).store(redis)).await;
        assert_eq!(list(&client).await.status, status, "{database} {prefix} {window:?}");
    }
}
