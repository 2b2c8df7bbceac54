//! Postgres: its contract, its tables, and the ways to reach it.

use std::fs;
use std::time::Duration;

use mcp_tower::backend::Backend;
use mcp_tower::testing::{TestClient, check_backend};
use mcp_tower::{Allowance, Change, Error, McpService, NoArgs, Notifier, Postgres, RateStore, Server, Tasks, Tool};
use serde_json::json;
use tests::serve;
use tokio::task::JoinSet;

use crate::database::{Daemon, Database, wait_for};
use crate::eventually;
use crate::instance::{MINUTE, assert_ends, listen, next_method, server};
use crate::store::{output, reserve_port};

async fn failure(postgres: &Postgres) -> String {
    Error::from(postgres.head("queue", "id").await.unwrap_err()).to_string()
}

fn with_tasks(tasks: Tasks) -> Server {
    let server = Server::builder("shop", "1.0").state_keys([[7; 32]]).tasks(tasks);
    let server = server.tool(Tool::new("job", "Works.").task(), async |_: NoArgs, cx| {
        cx.step("only", async || Ok("done".to_owned())).await
    });
    server.build().unwrap()
}

#[tokio::test]
async fn it_keeps_the_contract_whatever_its_default_isolation() {
    let mut database = Database::down().await;
    for isolation in ["read committed", "repeatable read", "serializable"] {
        database
            .start(&[&format!("default_transaction_isolation={isolation}")])
            .await;
        check_backend(&database.client()).await.unwrap();
        database.kill();
    }
}

#[tokio::test]
async fn it_keeps_the_contract_behind_pgbouncer() {
    let (database, reservation) = (Database::up().await, reserve_port());
    let (upstream, port) = (database.port(), reservation.local_addr().unwrap().port());
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={upstream} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n\
         server_round_robin = 1\n"
    );
    fs::write(database.path().join("pgbouncer.ini"), settings).unwrap();
    let _bouncer = Daemon::start(database.command("pgbouncer").arg("pgbouncer.ini"), "KILL");
    let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
    wait_for(&url).await;
    let postgres = Postgres::new(&url).unwrap();
    check_backend(&postgres).await.unwrap();
    let client = McpService::new(with_tasks(Tasks::new(postgres))).test_client();
    assert_eq!(client.call::<String>("job", json!({})).await.unwrap(), "done");
}

#[tokio::test]
async fn instances_that_start_together_make_the_tables_once_in_their_own_schema() {
    let database = Database::up().await;
    let instances = ["mcp", "Other_1"].repeat(8).into_iter().map(|schema| {
        let postgres = database.client().schema(schema).unwrap();
        async move {
            postgres
                .count(Allowance::new("key", 1, MINUTE))
                .await
                .unwrap()
                .requests()
        }
    });
    let mut counts = JoinSet::from_iter(instances).join_all().await;
    counts.sort_unstable();
    assert_eq!(counts, (1..=8).flat_map(|count| [count; 2]).collect::<Vec<_>>());
    let schemas = "select distinct schemaname from pg_tables where schemaname !~ '^(pg_|information)' order by 1";
    assert_eq!(database.ask(schemas).await, "Other_1\nmcp");
    assert!(database.client().schema("a\"; drop").is_err());

    let postgres = database.client();
    postgres.head("queue", "id").await.unwrap();
    database.ask("drop schema mcp cascade").await;
    eventually("the tables are back", async || {
        postgres.head("queue", "id").await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn tables_that_were_made_by_hand_need_no_right_to_create() {
    let database = Database::up().await;
    database.ask("create user app password 'secret'").await;
    let postgres = Postgres::new(&database.url().replace("//postgres@", "//app:secret@")).unwrap();
    let error = failure(&postgres).await;
    assert!(
        error.contains("Postgres::sql") && error.contains("permission denied"),
        "{error}"
    );
    assert!(!format!("{error} {postgres:?}").contains("secret"));
    for _ in 0..2 {
        database.ask(&postgres.sql()).await;
    }
    database.ask("grant usage on schema mcp to app").await;
    database
        .ask("grant select, insert, update, delete on all tables in schema mcp to app")
        .await;
    check_backend(&postgres).await.unwrap();
}

/// Never change the sample. It is a dump of version 1 of the tables, with a task that has a stored step.
#[tokio::test]
async fn tables_of_version_1_are_read_and_their_task_goes_on() {
    let database = Database::up().await;
    database.ask(include_str!("../samples/postgres-1.sql")).await;
    let id = database.ask("select id from mcp.jobs").await;
    let service = McpService::new(with_tasks(Tasks::new(database.client())));
    let get = async || {
        service
            .test_client()
            .request("tasks/get", json!({ "taskId": id }))
            .await
    };
    eventually("it ends", async || get().await.unwrap()["status"] != "working").await;
    assert_eq!(get().await.unwrap()["result"]["content"][0]["text"], "stored");
}

/// A connection keeps such a plan while the table grows, until that is next analyzed.
#[tokio::test]
async fn a_plan_made_for_an_empty_table_finds_a_job_by_its_key() {
    let database = Database::up().await;
    database.client().head("queue", "id").await.unwrap();
    let explain = "set plan_cache_mode = force_generic_plan;
        prepare find (text, text) as select head from mcp.jobs where queue = $1 and id = $2;
        explain execute find ('queue', 'id')";
    let plan = database.ask(explain).await;
    assert!(plan.contains("jobs_pkey"), "{plan}");
}

#[tokio::test]
async fn looking_for_due_jobs_reads_none_that_sleep() {
    let database = Database::up().await;
    database.client().head("queue", "id").await.unwrap();
    let sleepers = "insert into mcp.jobs select 'queue', n, '', '', 'tool', 'sleeping', md5(n::text), n, 9e15, n, 1, ''
        from generate_series(1, 20000) as n; analyze";
    database.ask(sleepers).await;
    for (now, lanes) in [(3, "3"), (100, "70")] {
        let due = format!("select count(*) from mcp.due_jobs('queue', '', 70, 16, {now})");
        assert_eq!(database.ask(&due).await, lanes);
    }
    // The first call of a session also reads the catalog.
    let due = "select from mcp.due_jobs('queue', '', 70, 16, 3)";
    let explain = format!("{due}; explain (analyze, buffers, format json) {due}");
    let plan: serde_json::Value = serde_json::from_str(&database.ask(&explain).await).unwrap();
    let blocks = plan[0]["Plan"]["Shared Hit Blocks"].as_u64().unwrap();
    assert!(blocks < 60, "{blocks}");
}

#[tokio::test]
async fn what_has_expired_is_deleted() {
    let database = Database::up().await;
    let postgres = database.client();
    let server = with_tasks(Tasks::new(postgres.clone()).lifetime(Duration::from_secs(3)));
    TestClient::new(&server).call::<String>("job", json!({})).await.unwrap();
    postgres
        .count(Allowance::new("key", 1, Duration::from_secs(3)))
        .await
        .unwrap();
    for message in ["old", "last"] {
        postgres.publish(message).await.unwrap();
    }
    database.ask("update mcp.signals set sent = 0").await;
    let tables = ["jobs", "parts", "accounts", "counts", "signals"];
    let rows = format!(
        "select {}",
        tables
            .map(|table| format!("(select count(*) from mcp.{table})"))
            .join(", ")
    );
    assert_eq!(database.ask(&rows).await, "1|1|3|1|2");
    let _workers = server.serve();
    eventually("only the last signal is left", async || {
        database.ask(&rows).await == "0|0|0|0|1"
    })
    .await;
}

#[tokio::test]
async fn changes_cross_instances_and_an_outage_ends_the_listeners() {
    let mut database = Database::up().await;
    let there = serve(McpService::new(server(Notifier::with_backend(database.client()).await))).await;
    let here = Notifier::with_backend(database.client()).await;
    for _ in 0..2 {
        eventually("a listener", async || listen(&there).await.is_ok()).await;
        let mut stream = listen(&there).await.unwrap();
        here.announce(Change::Tools).await.unwrap();
        assert_eq!(next_method(&mut stream).await, "notifications/tools/list_changed");
        database.kill();
        assert_ends(stream).await;
        assert_eq!(listen(&there).await.unwrap_err(), 503);
        database.start(&[]).await;
    }
}

#[tokio::test]
async fn tls_checks_the_certificate_and_is_not_dropped_in_silence() {
    let mut database = Database::up().await;
    let port = database.port();
    let at = |host: &str, query: &str| {
        Postgres::new(&format!("postgres://postgres@{host}:{port}/postgres?{query}")).unwrap()
    };
    // A name of another machine, with the address of this one.
    for postgres in [
        at("db.example", "hostaddr=127.0.0.1"),
        at("localhost", "sslmode=require"),
    ] {
        let error = failure(&postgres).await;
        assert!(error.contains("sslmode=disable"), "{error}");
    }

    database.kill();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout data/server.key -days 1 \
                   -out data/server.crt -subj /CN=db -addext subjectAltName=DNS:localhost \
                   -addext basicConstraints=critical,CA:FALSE";
    output(database.command("openssl").args(request.split(' '))).await;
    database.start(&["ssl=on"]).await;
    let certificate = database.path().join("data/server.crt");
    let trusting = format!("sslrootcert={}", certificate.display());
    let given = at("localhost", "").root_certificates(fs::read(&certificate).unwrap());
    for postgres in [at("localhost", &trusting), given.unwrap()] {
        postgres.head("queue", "id").await.unwrap();
        let encrypted =
            "select bool_and(ssl) from pg_stat_ssl natural join pg_stat_activity where application_name = 'mcp-tower'";
        assert_eq!(database.ask(encrypted).await, "t");
    }
    for (postgres, cause) in [
        (at("localhost", "sslmode=require"), "`sslrootcert`"),
        (at("127.0.0.1", &trusting), "not valid for name"),
    ] {
        let error = failure(&postgres).await;
        assert!(error.contains(cause), "{error}");
    }
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
