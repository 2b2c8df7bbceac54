//! URLs, logins and TLS, and that a password is never shown.

use std::fs::{self, File};

use mcp_tower::{Allowance, Change, RateLimit, RateStore, Redis};
use tokio::process::Command;

use crate::instance::{MINUTE, limited, list, listen, next_method, notifying};
use crate::store::{Store, output};

async fn assert_works(redis: Redis) {
    redis.count(Allowance::new("key", 1, MINUTE)).await.unwrap();
    let (client, notifier) = notifying(redis).await;
    let mut stream = listen(&client).await.unwrap();
    notifier.announce(Change::Tools).await.unwrap();
    assert_eq!(next_method(&mut stream).await, "notifications/tools/list_changed");
}

#[test]
fn a_malformed_url_is_refused_and_not_repeated() {
    for url in [
        "",
        "localhost:6379",
        "http://:secret@localhost",
        "redis://:secret@",
        "redis://:secret@localhost:99999",
        "redis://:secret@localhost/first",
        "redis://user:123/secret@localhost",
        "redis://user:123?secret@localhost",
        "redis://user:123#secret@localhost",
        "redis://localhost?password=secret",
        "redis://localhost?protocol=secret",
        "rediss://:secret@localhost/#insecure",
        "unix:///run/redis.sock?pass=secret",
    ] {
        let error = format!("{:?}", Redis::new(url, "shop").expect_err(url));
        assert!(
            error.contains("must be redis://") && !error.contains("secret"),
            "{url}: {error}"
        );
    }
}

#[tokio::test]
async fn urls_work_as_people_write_them() {
    let mut store = Store::down();
    store.start(&["--requirepass", "p@ss/w#rd"]).await;
    for url in [
        "redis://:p%40ss%2Fw%23rd@127.0.0.1:PORT",
        "redis://default:p@ss%2Fw%23rd@localhost:PORT/",
        " REDIS://:p%40ss%2Fw%23rd@127.0.0.1:PORT/3\n",
        "valkey://:p%40ss%2Fw%23rd@127.0.0.1:PORT/0?protocol=resp2",
    ] {
        assert_works(Redis::new(&url.replace("PORT", &store.port()), "shop").unwrap()).await;
    }
}

#[tokio::test]
async fn the_manuals_least_privilege_is_enough() {
    let store = Store::up().await;
    let manual = include_str!("../../docs/many-instances.md");
    let rule = manual
        .lines()
        .find(|line| line.starts_with("ACL SETUSER orders"))
        .unwrap();
    assert_eq!(store.ask(rule).await, "OK");
    let redis = Redis::new(&(store.url().replace("//", "//orders:PASSWORD@") + "/1"), "orders").unwrap();
    assert_works(redis).await;
    assert!(!store.ask("ACL LOG").await.contains("ping"));
}

#[tokio::test]
async fn a_refused_login_is_explained_without_the_password() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    // Global, because a subscriber for one thread misses the events that another thread reaches first.
    subscriber.with_writer(File::create(&log).unwrap()).init();
    for (options, login, cause) in [
        (
            &["--requirepass", "other"][..],
            ":secret@",
            "the user or password is wrong",
        ),
        (&["--requirepass", "other"], "", "it needs a password"),
        // It then answers as a server that is too old does, by quoting the command.
        (&["--rename-command", "HELLO", ""], ":secret@", "it must speak RESP3"),
    ] {
        let mut store = Store::down();
        store.start(options).await;
        let redis = Redis::new(&store.url().replace("//", &format!("//{login}")), "shop").unwrap();
        let error = redis.notifier().await.announce(Change::Tools).await.unwrap_err();
        let reply = list(&limited(RateLimit::new(1, MINUTE).store(redis.clone())).await)
            .await
            .text()
            .await;
        let log = fs::read_to_string(&log).unwrap();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(
            log.lines().filter(|line| line.contains(cause)).count() >= 2,
            "from the notifier and the limit"
        );
        assert!(!reply.contains("Redis"), "{reply}");
        assert!(!format!("{redis:?} {error:?} {log}").contains("secret"));
    }
}

#[tokio::test]
async fn tls_checks_the_certificate_and_leaves_the_default_provider_alone() {
    let mut store = Store::down();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -days 1 \
                   -subj /CN=store -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
    output(
        Command::new("openssl")
            .args(request.split(' '))
            .current_dir(&store.folder),
    )
    .await;
    let (port, pem) = (store.port(), fs::read(store.folder.path().join("cert.pem")).unwrap());
    let options =
        format!("--port 0 --tls-port {port} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no");
    store.start(&options.split(' ').collect::<Vec<_>>()).await;
    let at = |start: &str| Redis::new(&format!("{start}:{port}"), "shop").unwrap();

    assert_works(at("rediss://localhost").root_certificates(&pem).unwrap()).await;
    for (redis, cause) in [
        (at("rediss://localhost"), "UnknownIssuer"),
        (
            at("rediss://127.0.0.1").root_certificates(&pem).unwrap(),
            "not valid for name",
        ),
        (at("redis://localhost"), "Redis at localhost"),
    ] {
        let error = redis.count(Allowance::new("key", 1, MINUTE)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(
        at("redis://localhost")
            .root_certificates(&pem)
            .unwrap_err()
            .to_string()
            .contains("rediss://")
    );
    assert!(
        at("rediss://localhost")
            .root_certificates("cert.pem")
            .unwrap_err()
            .to_string()
            .contains("in PEM")
    );
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
