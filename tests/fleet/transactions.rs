//! The manual's transaction for each call, on Postgres.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::tokio_postgres::NoTls;
use deadpool_postgres::{Manager, Object, Pool};
use mcp_tower::testing::TestClient;
use mcp_tower::{CallInfo, Context, Error, Interceptor, Json, Next, NoArgs, Reply, Server, Tool};
use scopeguard::ScopeGuard;
use serde_json::{Value, json};

use crate::database::Database;

type Db = ScopeGuard<Object, fn(Object)>;

struct Transactions(Pool);

impl Interceptor for Transactions {
    async fn around(&self, call: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        if call.has_value::<Db>() {
            return next.run().await; // A nested call shares its caller's.
        }
        // If the call is dropped halfway, its connection is closed, which rolls it back.
        let db: Arc<Db> = Arc::new(scopeguard::guard(self.0.get().await?, |db| drop(Object::take(db))));
        db.batch_execute("BEGIN").await?;
        let reply = next.run_with_value(&db).await;
        // `SELECT` fails if the handler ignored an error, where `COMMIT` would roll back in silence.
        db.batch_execute(if reply.is_ok() { "SELECT; COMMIT" } else { "ROLLBACK" })
            .await?;
        Arc::into_inner(db).map(ScopeGuard::into_inner);
        reply
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Ending {
    how: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Invoice {
    #[schemars(range(max = 9))]
    id: u32,
    note: String,
}

async fn invoice(Ending { how }: Ending, cx: Context) -> Result<Json<Invoice>, Error> {
    let db = cx.value::<Db>()?;
    db.execute("insert into rows values ($1)", &[&how]).await?;
    cx.call_tool("line", json!({})).await?;
    let mut invoice = Invoice {
        id: 1,
        note: String::new(),
    };
    match &*how {
        "error" => return Err(Error::tool("no such customer")),
        "panic" => panic!("on purpose"),
        "timeout" => std::future::pending().await,
        "ignored" => _ = db.execute("select 1 / 0", &[]).await,
        "schema" => invoice.id = 10,
        "size" => invoice.note = "x".repeat(2000),
        _ => {}
    }
    Ok(Json(invoice))
}

#[tokio::test]
async fn a_call_and_the_calls_that_it_makes_are_committed_only_if_its_reply_is_sent() {
    let database = Database::up().await;
    database.ask("create table rows (name text)").await;
    // With one connection, whatever a call left open would be committed by the next.
    let pool = Pool::builder(Manager::new(database.url().parse().unwrap(), NoTls)).max_size(1);
    let server = Server::builder("books", "1.0")
        .interceptor(Transactions(pool.build().unwrap()))
        .max_result_size(2000)
        .tool(
            Tool::new("invoice", "Invoice.").timeout(Duration::from_secs(3)),
            invoice,
        )
        .tool(Tool::new("line", "Add a line."), async |_: NoArgs, cx| {
            Ok(Json(
                cx.value::<Db>()?
                    .execute("insert into rows values ('line')", &[])
                    .await?,
            ))
        });
    let client = TestClient::new(&server.build().unwrap());
    for how in ["error", "panic", "timeout", "ignored", "schema", "size"] {
        for how in [how, "well"] {
            let result = client.call::<Value>("invoice", json!({ "how": how })).await;
            assert_eq!(result.is_ok(), how == "well", "{how}: {result:?}");
        }
    }
    let rows = database
        .ask("select name, count(*) from rows group by 1 order by 1")
        .await;
    assert_eq!(rows.trim(), "line|6\nwell|6");
}

#[test]
fn the_manual_shows_this_interceptor() {
    let interceptor = |text: &str| {
        let start = text.find("impl Interceptor for Transactions").unwrap();
        let end = start + text[start..].find("\n}\n").unwrap();
        text[start..end].split_whitespace().collect::<String>()
    };
    let manual = interceptor(include_str!("../../docs/around-calls.md"));
    assert_eq!(manual, interceptor(include_str!("transactions.rs")));
}
