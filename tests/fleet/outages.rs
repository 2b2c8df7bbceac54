//! What happens while Redis is out of reach, and afterwards.

use std::time::{Duration, Instant};

use mcp_tower::{Allowance, Change, RateLimit, RateStore};
use tokio::task::JoinSet;

use crate::eventually;
use crate::instance::{MINUTE, assert_ends, limited, list, listen, next_method, notifying};
use crate::store::Store;

/// The default timeout, and room for a busy machine.
const SOON: Duration = Duration::from_secs(2 + 4);

#[derive(Clone, Copy)]
enum Outage {
    Killed,
    /// It accepts connections and never answers.
    Stopped,
}

impl Outage {
    async fn begin(self, store: &mut Store) {
        match self {
            Self::Killed => store.kill().await,
            Self::Stopped => store.signal("STOP").await,
        }
    }

    async fn end(self, store: &mut Store) {
        match self {
            Self::Killed => store.start(&[]).await,
            Self::Stopped => store.signal("CONT").await,
        }
    }

    async fn is_survived(self, from_the_start: bool) {
        let mut store = Store::up().await;
        if from_the_start {
            self.begin(&mut store).await;
        }
        let strict = limited(RateLimit::new(10_000, MINUTE).store(store.client())).await;
        let lenient = limited(
            RateLimit::new(1, MINUTE / 2)
                .store(store.client())
                .allow_when_store_fails(),
        )
        .await;
        let (client, notifier) = soon(notifying(store.client())).await;
        if !from_the_start {
            assert_eq!(list(&strict).await.status, 200);
            assert_eq!(list(&lenient).await.status, 200);
            let stream = listen(&client).await.unwrap();
            self.begin(&mut store).await;
            soon(assert_ends(stream)).await;
        }

        let (refused, allowed, announced, listened) = soon(async {
            tokio::join!(
                list(&strict),
                list(&lenient),
                notifier.announce(Change::Tools),
                listen(&client)
            )
        })
        .await;
        assert_eq!((refused.status.as_u16(), refused.header("retry-after")), (503, "1"));
        assert_eq!(allowed.status, 200);
        assert!(
            announced
                .unwrap_err()
                .to_string()
                .starts_with(&format!("Redis at 127.0.0.1:{}", store.port()))
        );
        assert_eq!(listened.unwrap_err(), 503);

        self.end(&mut store).await;
        eventually("admission", async || list(&strict).await.status == 200).await;
        eventually("counting", async || list(&lenient).await.status == 429).await;
        eventually("a change that is heard", async || {
            let Ok(mut stream) = listen(&client).await else {
                return false;
            };
            notifier.announce(Change::Tools).await.is_ok()
                && next_method(&mut stream).await == "notifications/tools/list_changed"
        })
        .await;
    }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(SOON, work).await.expect("it hung")
}

#[tokio::test]
async fn redis_is_killed() {
    Outage::Killed.is_survived(false).await;
}

#[tokio::test]
async fn redis_is_down_at_the_start() {
    Outage::Killed.is_survived(true).await;
}

#[tokio::test]
async fn redis_stops_answering() {
    Outage::Stopped.is_survived(false).await;
}

#[tokio::test]
async fn redis_is_not_answering_at_the_start() {
    Outage::Stopped.is_survived(true).await;
}

#[tokio::test]
async fn during_an_outage_one_caller_waits_and_the_rest_fail_at_once() {
    let store = Store::up().await;
    let redis = store.client();
    redis.count(Allowance::new("key", 1, MINUTE)).await.unwrap();
    store.signal("STOP").await;
    let waiting_of = async |callers| {
        let timed = (0..callers).map(|_| redis.clone()).map(|redis| async move {
            let started = Instant::now();
            redis.count(Allowance::new("key", 1, MINUTE)).await.unwrap_err();
            started.elapsed() > Duration::from_millis(1500)
        });
        soon(JoinSet::from_iter(timed).join_all())
            .await
            .into_iter()
            .filter(|waited| *waited)
            .count()
    };
    assert!(waiting_of(2000).await > 1);
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(waiting_of(200).await, 1);
}

#[tokio::test]
async fn the_timeout_can_be_set() {
    let store = Store::up().await;
    store.signal("STOP").await;
    let error = soon(
        store
            .client()
            .timeout(Duration::from_millis(50))
            .count(Allowance::new("key", 1, MINUTE)),
    )
    .await
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("Redis at 127.0.0.1:{} did not answer within 50ms", store.port())
    );
}

#[tokio::test]
async fn a_restart_between_two_requests_fails_neither() {
    let mut store = Store::up().await;
    let redis = store.client();
    for _ in 0..3 {
        redis.count(Allowance::new("key", 1, MINUTE)).await.unwrap();
        store.kill().await;
        store.start(&[]).await;
    }
}

#[tokio::test]
async fn a_connection_is_not_trusted_after_a_quiet_minute() {
    let store = Store::up().await;
    let redis = store.client();
    let connection_after = async |quiet| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(quiet)).await;
        tokio::time::resume();
        redis.count(Allowance::new("key", 1, MINUTE)).await.unwrap();
        let clients = store.ask("CLIENT LIST").await;
        clients
            .lines()
            .rfind(|client| client.contains("cmd=eval"))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .to_owned()
    };
    let first = connection_after(0).await;
    assert_eq!([connection_after(40).await, connection_after(40).await], [&*first; 2]);
    assert_ne!(connection_after(61).await, first);
}

#[tokio::test]
async fn a_server_that_refuses_writes_is_an_outage() {
    let store = Store::up().await;
    let client = limited(RateLimit::new(10_000, MINUTE).store(store.client())).await;
    store.ask("CONFIG SET min-replicas-to-write 1").await;
    assert_eq!(list(&client).await.status, 503);
    store.ask("CONFIG SET min-replicas-to-write 0").await;
    eventually("admission", async || list(&client).await.status == 200).await;
}
