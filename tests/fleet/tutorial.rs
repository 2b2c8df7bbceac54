//! The tutorial's project, from the files that `build.rs` makes of its blocks. `run` gives it a database.

use http::Method;
use mcp_tower::Config;
use serde_json::{Value, json};
use tests::{Client, Reply, modern};

#[expect(unreachable_pub, reason = "the reader's is a crate of its own")]
mod todos {
    include!(concat!(env!("OUT_DIR"), "/lib.rs"));
}

/// A file of the project that uses its library.
macro_rules! target {
    ($name:ident) => {
        #[allow(dead_code, reason = "a program's `main` is only compiled")]
        mod $name {
            use super::todos;
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    };
}

target!(main);
target!(mcp);
// CI's `clippy` stage turns this on.
#[cfg(feature = "aws")]
target!(lambda);

const CALLBACK: &str = "https://app.test/callback";

/// The pair in RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

async fn instance() -> Client {
    let (url, pool) = (std::env::var("DATABASE_URL").unwrap(), todos::pool().unwrap());
    let config = Config::from_vars([
        ("MCP_BACKEND_URL", url),
        ("MCP_STATE_KEY", "0123456789abcdef".repeat(4)),
    ]);
    let mcp = config.unwrap().service(todos::server(&pool)).unwrap();
    Client::of(todos::app(&pool, mcp, "https://todos.test/mcp").unwrap()).await
}

async fn submit(client: &Client, path: &str, form: String) -> Reply {
    let client = client
        .at(path)
        .with("content-type", "application/x-www-form-urlencoded");
    client.send(Method::POST, form).await
}

fn between<'a>(text: &'a str, before: &str, after: char) -> &'a str {
    text.split_once(before).unwrap().1.split(after).next().unwrap()
}

fn cookie(reply: &Reply) -> String {
    between(reply.header("set-cookie"), "", ';').into()
}

/// A new client's access token for `ada`. No two steps in a row go to one instance.
async fn sign_in([first, second, third]: &[Client; 3]) -> String {
    let metadata = json!({ "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none" });
    let registered = first.at("/mcp/oauth/register").post(&metadata).await.json().await;
    let id = registered["client_id"].as_str().unwrap();
    let client = format!("client_id={id}&redirect_uri={CALLBACK}");
    let query = format!("{client}&response_type=code&code_challenge={CHALLENGE}&code_challenge_method=S256");
    let page = second.at(&format!("/mcp/oauth/authorize?{query}"));
    let to_login = page.send(Method::GET, "").await;
    let login = to_login.header("location");

    let (browser, right) = (
        third.with("sec-fetch-site", "same-origin"),
        "name=ada&password=change-me",
    );
    assert_eq!(
        submit(&browser, login, "name=ada&password=a-guess".into()).await.status,
        403
    );
    assert_eq!(
        submit(&browser, "/login?next=//app.test", right.into()).await.status,
        400
    );
    assert_eq!(submit(third, login, right.into()).await.status, 400);
    let logged_in = submit(&browser, login, right.into()).await;

    let page = first
        .at(logged_in.header("location"))
        .with("cookie", &cookie(&logged_in));
    let consent = page.send(Method::GET, "").await;
    let browser = second.with("cookie", &format!("{}; {}", cookie(&logged_in), cookie(&consent)));
    let html = consent.text().await;
    let form = format!(
        "decision=allow&request={}",
        between(&html, r#"name="request" value=""#, '"')
    );
    let allowed = submit(&browser, between(&html, r#"action=""#, '"'), form).await;

    let code = between(allowed.header("location"), "code=", '&');
    let form = format!("{client}&grant_type=authorization_code&code={code}&code_verifier={VERIFIER}");
    let tokens = submit(third, "/mcp/oauth/token", form).await.json().await;
    tokens["access_token"].as_str().unwrap().into()
}

#[tokio::test]
async fn three_instances_share_a_login_a_confirmation_a_task_and_an_event() {
    let instances = [instance().await, instance().await, instance().await];
    let stranger = instances[0].at("/mcp").post(&modern("tools/list", json!({}))).await;
    assert_eq!(stranger.status, 401);
    let bearer = format!("Bearer {}", sign_in(&instances).await);
    let ask = async |instance: usize, method, mut params: Value| {
        let extensions = json!({ "io.modelcontextprotocol/tasks": {} });
        let capabilities = json!({ "elicitation": { "form": {} }, "extensions": extensions });
        params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
        let client = instances[instance].at("/mcp").with("authorization", &bearer);
        client.post(&modern(method, params)).await.json().await["result"].take()
    };

    let start = ask(0, "events/poll", json!({ "name": "todo.added" })).await;
    ask(
        1,
        "tools/call",
        json!({ "name": "todo_add", "arguments": { "title": "Rent" } }),
    )
    .await;
    let news = ask(
        2,
        "events/poll",
        json!({ "name": "todo.added", "cursor": start["cursor"] }),
    )
    .await;
    let todo = &news["events"][0]["data"];
    assert_eq!(todo["title"], "Rent");

    let task = ask(0, "tools/call", json!({ "name": "todo_export" })).await;
    crate::eventually("the export ends", async || {
        let task = ask(1, "tasks/get", json!({ "taskId": task["taskId"] })).await;
        task["result"].to_string().contains("Rent.pdf")
    })
    .await;

    let mut delete = json!({ "name": "todo_delete", "arguments": { "id": todo["id"] } });
    delete["requestState"] = ask(2, "tools/call", delete.clone()).await["requestState"].take();
    delete["inputResponses"] = json!({ "mcp.confirm": { "action": "accept", "content": { "confirm": true } } });
    assert_eq!(ask(0, "tools/call", delete).await["content"][0]["text"], "Deleted.");
}
