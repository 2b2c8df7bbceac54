use std::net::{Ipv6Addr, SocketAddr};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mcp_tower::auth::ApiKeys;
use mcp_tower::backend::Memory;
use mcp_tower::{Allowance, BoxError, Caller, McpService, RateLimit, RateStore, Usage};
use serde_json::json;
use tests::{serve, tool_call};
use tokio::time::advance;
use tower::ServiceExt;

use crate::fixtures::access::{Trail, answer, bearing, keys, request_from, respond, server};

const HOUR: Duration = Duration::from_secs(3600);

fn limited(limit: RateLimit) -> McpService {
    McpService::new(server()).authenticator(keys()).rate_limit(limit)
}

#[tokio::test]
async fn each_caller_has_an_allowance_of_its_own() {
    let client = serve(limited(RateLimit::new(2, HOUR))).await;
    for (client, name) in [
        (bearing(&client, "ada-key"), "ada"),
        (client.clone(), "anonymous"),
        (bearing(&client, "bob-key"), "bob"),
    ] {
        for expected in [name, name, "429", "429"] {
            assert_eq!(answer(&client, "public").await, expected);
        }
    }
    let refused = client.post(&tool_call("public", json!({}))).await;
    assert!((3000..=3600).contains(&refused.header("retry-after").parse().unwrap()));
    assert_eq!(refused.json().await["id"], 1);
}

#[tokio::test]
async fn failed_logins_are_always_challenged_and_lock_nobody_out() {
    let client = serve(limited(RateLimit::new(2, HOUR))).await;
    for guess in ["one", "two", "three"] {
        assert_eq!(answer(&bearing(&client, guess), "public").await, "401");
    }
    assert_eq!(answer(&client, "public").await, "anonymous");
    assert_eq!(answer(&bearing(&client, "ada-key"), "public").await, "ada");
}

#[tokio::test]
async fn unknown_addresses_count_as_a_hundred_where_callers_can_be_told_apart() {
    let limit = || RateLimit::new(2, HOUR);
    for (service, allowed) in [
        (limited(limit()), 200),
        (McpService::new(server()).rate_limit(limit()), 2),
    ] {
        for _ in 0..allowed {
            assert_eq!(respond(&service, request_from(None)).await, "anonymous");
        }
        assert_eq!(respond(&service, request_from(None)).await, "429");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_says_when_the_window_closes_and_refusals_do_not_extend_it() {
    let service = limited(RateLimit::new(1, Duration::from_secs(60)));
    for (wait_ms, retry_after) in [
        (0, None),
        (0, Some(60)),
        (20_500, Some(40)),
        (39_499, Some(1)),
        (1, None),
        (0, Some(60)),
    ] {
        advance(Duration::from_millis(wait_ms)).await;
        let response = service.clone().oneshot(request_from(Some("192.0.2.1"))).await.unwrap();
        assert_eq!(
            response.headers().get("retry-after"),
            retry_after.map(Into::into).as_ref(),
            "after {wait_ms} ms"
        );
        assert_eq!(response.status(), if retry_after.is_some() { 429 } else { 200 });
    }
}

#[tokio::test]
async fn addresses_of_one_subscriber_share_an_allowance() {
    for (first, second, are_one) in [
        (Some("192.0.2.1"), Some("192.0.2.1"), true),
        (Some("192.0.2.1"), Some("192.0.2.2"), false),
        (Some("192.0.2.1"), Some("::ffff:192.0.2.1"), true),
        (Some("::ffff:192.0.2.1"), Some("::ffff:192.0.2.2"), false),
        (Some("2001:db8:0:1::1"), Some("2001:db8:0:1:ffff::2"), true),
        (Some("2001:db8:0:1::1"), Some("2001:db8:0:2::1"), false),
        (None, None, false),
        (None, Some("192.0.2.1"), false),
    ] {
        let service = limited(RateLimit::new(1, HOUR));
        assert_eq!(respond(&service, request_from(first)).await, "anonymous");
        assert_eq!(
            respond(&service, request_from(second)).await == "429",
            are_one,
            "{first:?} and {second:?}"
        );
    }
}

#[tokio::test]
async fn a_flood_of_addresses_is_forgotten_while_an_active_one_is_not() {
    let service = McpService::new(server()).rate_limit(RateLimit::new(1, HOUR));
    let is_limited = async |network: u128| {
        let peer = SocketAddr::from((Ipv6Addr::from_bits(0x2001_0db8 << 96 | network << 64), 50_000));
        let request = http::Request::post("/")
            .header("content-type", "application/json")
            .extension(peer);
        service
            .clone()
            .oneshot(request.body(String::new()).unwrap())
            .await
            .unwrap()
            .status()
            == 429
    };
    let (idle, active) = (0, 1);
    assert!(!is_limited(idle).await && !is_limited(active).await);
    for stranger in 2..=100_002 {
        assert!(!is_limited(stranger).await);
        assert!(stranger % 10_000 != 0 || is_limited(active).await);
    }
    assert!(!is_limited(idle).await);
}

enum Store {
    Full(Trail),
    Down,
    Hung,
}

impl RateStore for Store {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        let (key, requests, window) = (allowance.key(), allowance.requests(), allowance.window());
        match self {
            Self::Full(asked) => asked.add(format!("{key} {requests}/{window:?}")),
            Self::Down => return Err("the store is down".into()),
            Self::Hung => std::future::pending().await,
        }
        Ok(Usage::new(6, Duration::from_secs(17)))
    }
}

#[tokio::test]
async fn a_store_is_asked_by_subject_or_address_and_never_sees_a_key() {
    let asked = Trail::default();
    let client = serve(limited(RateLimit::new(5, HOUR).store(Store::Full(asked.clone())))).await;
    for client in [bearing(&client, "ada-key"), client] {
        let reply = client.post(&tool_call("public", json!({}))).await;
        assert_eq!((reply.status.as_u16(), reply.header("retry-after")), (429, "17"));
    }
    assert_eq!(asked.take(), ["caller:ada 5/3600s", "address:127.0.0.1 5/3600s"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_refuses_unless_told_otherwise() {
    for store in [Store::Down, Store::Hung] {
        let limit = RateLimit::new(5, HOUR).store(store);
        assert_eq!(respond(&limited(limit.clone()), request_from(None)).await, "503");
        let lenient = limited(limit.allow_when_store_fails());
        assert_eq!(respond(&lenient, request_from(None)).await, "anonymous");
        let mut guess = request_from(None);
        guess.headers_mut().insert("x-api-key", "wrong".parse().unwrap());
        assert_eq!(respond(&lenient, guess).await, "401");
    }
}

#[tokio::test]
async fn a_plan_sets_the_allowance_and_an_upgrade_applies_at_once() {
    let upgraded = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(1));
    let plan = upgraded.clone();
    let of_plan = move |caller: &Caller| match caller.subject() {
        Some("ada") => plan.load(SeqCst),
        _ => 0,
    };
    let client = serve(limited(RateLimit::by_caller(of_plan, HOUR).store(Memory::new()))).await;
    assert_eq!(answer(&bearing(&client, "bob-key"), "public").await, "429");
    for (allowance, expected) in [(1, "ada"), (1, "429"), (1, "429"), (9, "ada")] {
        upgraded.store(allowance, SeqCst);
        assert_eq!(answer(&bearing(&client, "ada-key"), "public").await, expected);
    }
}

#[tokio::test]
async fn a_tenants_callers_count_together_and_a_refused_caller_costs_the_others_nothing() {
    let keys = [("ada", "acme"), ("bob", "acme"), ("cy", "bolt")]
        .into_iter()
        .fold(ApiKeys::new(), |keys, (name, tenant)| {
            keys.key(name, Caller::new(name).with_tenant(tenant))
        });
    let service = McpService::new(server())
        .authenticator(keys)
        .rate_limit(RateLimit::new(3, HOUR).per_tenant())
        .rate_limit(RateLimit::new(2, HOUR));
    let (client, mut answers) = (serve(service).await, Vec::new());
    for name in ["ada", "ada", "ada", "ada", "bob", "bob", "cy"] {
        answers.push(answer(&bearing(&client, name), "public").await);
    }
    assert_eq!(answers, ["ada", "ada", "429", "429", "bob", "429", "cy"]);
}
