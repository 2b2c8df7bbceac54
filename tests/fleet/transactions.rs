//! A transaction for each call, on Postgres.

use std::time::Duration;

use deadpool_postgres::tokio_postgres::NoTls;
use deadpool_postgres::{Manager, Pool};
use mcp_tower::events::{Audience, Event};
use mcp_tower::testing::TestClient;
use mcp_tower::{Builder, Context, Error, Json, NoArgs, Server, Tool, Transaction, Transactions};
use serde_json::{Value, json};

use crate::database::Database;
use crate::eventually;

fn pool(database: &Database) -> Pool {
    let manager = Manager::new(database.url().parse().unwrap(), NoTls);
    Pool::builder(manager).max_size(1).build().unwrap()
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Noted {
    note: String,
}

fn books(pool: Pool) -> Builder {
    Server::builder("books", "1.0")
        .interceptor(Transactions::new(pool))
        .event(Event::new("noted", "A note."), |_: &NoArgs, _: &Noted, _| true)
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
    cx.emit("noted", Audience::everyone(), json!({ "note": how })).await?;
    let db = Transaction::of(&cx).await?;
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
async fn a_call_with_its_calls_and_its_events_is_committed_only_if_its_reply_is_sent() {
    let database = Database::up().await;
    database.ask("create table rows (name text)").await;
    // With one connection, whatever a call left open would be committed by the next.
    let server = books(pool(&database))
        .max_result_size(2000)
        .tool(
            Tool::new("invoice", "Invoice.").timeout(Duration::from_secs(3)),
            invoice,
        )
        .tool(Tool::new("line", "Add a line."), async |_: NoArgs, cx| {
            Ok(Json(
                Transaction::of(&cx)
                    .await?
                    .execute("insert into rows values ('line')", &[])
                    .await?,
            ))
        });
    let client = TestClient::new(&server.build().unwrap());
    let mut subscription = client.subscribe("noted", json!({})).await.unwrap();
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
    assert_eq!(
        subscription.events::<Value>().await.unwrap(),
        vec![json!({ "note": "well" }); 6]
    );
    assert_eq!(database.ask("select count(*) from mcp_outbox").await.trim(), "0");
}

#[tokio::test]
async fn a_task_that_asks_for_no_transaction_emits_without_a_connection() {
    let database = Database::up().await;
    let pool = pool(&database);
    let _only_connection = pool.get().await.unwrap();
    let server = books(pool.clone()).tool(Tool::new("note", "Note.").task(), async |_: NoArgs, cx| {
        cx.emit("noted", Audience::everyone(), json!({ "note": "at once" }))
            .await
    });
    let client = TestClient::new(&server.build().unwrap());
    let mut subscription = client.subscribe("noted", json!({})).await.unwrap();
    client.call::<Value>("note", json!({})).await.unwrap();
    assert_eq!(subscription.events::<Noted>().await.unwrap()[0].note, "at once");
}

#[tokio::test]
async fn an_event_before_a_question_is_emitted_once_with_no_other_write() {
    let database = Database::up().await;
    let server = books(pool(&database)).tool(Tool::new("note", "Note."), async |_: NoArgs, cx| {
        cx.emit("noted", Audience::everyone(), json!({ "note": "once" }))
            .await?;
        cx.elicit::<Noted>("why", "Why?").await.map(drop)
    });
    let client = TestClient::new(&server.build().unwrap())
        .answer("why", json!({ "action": "accept", "content": { "note": "so" } }));
    let mut subscription = client.subscribe("noted", json!({})).await.unwrap();
    client.call::<Value>("note", json!({})).await.unwrap();
    assert_eq!(
        subscription.events::<Value>().await.unwrap(),
        [json!({ "note": "once" })]
    );
}

#[tokio::test]
async fn an_event_that_does_not_fit_its_type_rolls_its_cause_back() {
    let database = Database::up().await;
    database.ask("create table rows (name text)").await;
    let server = books(pool(&database)).tool(Tool::new("note", "Note."), async |_: NoArgs, cx| {
        Transaction::of(&cx)
            .await?
            .execute("insert into rows values ('x')", &[])
            .await?;
        cx.emit("noted", Audience::everyone(), json!({ "note": 7 })).await
    });
    let client = TestClient::new(&server.build().unwrap());
    assert!(client.call::<Value>("note", json!({})).await.is_err());
    assert_eq!(database.ask("select count(*) from rows").await.trim(), "0");
}

#[tokio::test]
async fn a_nested_call_on_another_pool_has_a_transaction_of_its_own() {
    let (here, there) = tokio::join!(Database::up(), Database::up());
    there.ask("create table rows (name text)").await;
    let far = Tool::new("far", "Write there.").interceptor(Transactions::new(pool(&there)));
    let server = books(pool(&here))
        .tool(far, async |_: NoArgs, cx| {
            Ok(Json(
                Transaction::of(&cx)
                    .await?
                    .execute("insert into rows values ('far')", &[])
                    .await?,
            ))
        })
        .tool(Tool::new("near", "Call far."), async |_: NoArgs, cx| {
            Transaction::of(&cx).await?;
            cx.call_tool("far", json!({})).await.map(drop)
        });
    let client = TestClient::new(&server.build().unwrap());
    client.call::<Value>("near", json!({})).await.unwrap();
    assert_eq!(there.ask("select name from rows").await.trim(), "far");
}

/// The sample is what a crash just after a commit leaves: a row of this server's, one of another's and one of a later version's.
#[tokio::test]
async fn events_of_format_1_that_a_crash_left_in_the_outbox_are_delivered() {
    let database = Database::up().await;
    let client = TestClient::new(&books(pool(&database)).build().unwrap());
    let subscription = tokio::sync::Mutex::new(client.subscribe("noted", json!({})).await.unwrap());
    database.ask(include_str!("../samples/outbox-1.sql")).await;
    eventually("the event arrives", async || {
        let events = subscription.lock().await.events::<Value>().await.unwrap();
        events == [json!({ "note": "left behind" })]
    })
    .await;
    eventually("only its row is deleted", async || {
        database.ask("select id from mcp_outbox order by 1").await.trim() == "1\n2"
    })
    .await;
}
