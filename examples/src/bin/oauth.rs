//! A server that accepts the access tokens of an OAuth 2.1 authorization server.
//!
//! `OAUTH_ISSUER` names that server. `OAUTH_RESOURCE` is the URL that clients use, if it is not the address that this
//! listens on, and `OAUTH_CA_FILE` holds the issuer's root certificate, if it is a private one. With
//! `OAUTH_CLIENT_ID` and `OAUTH_CLIENT_SECRET`, this asks the issuer about opaque tokens.

use std::env;
use std::sync::Mutex;
use std::time::Duration;

use mcp_tower::auth::{Claims, OAuth};
use mcp_tower::{BoxError, Json, McpService, NoArgs, Server, Tool};

/// How long a revoked opaque token still works.
const REVOCATION_DELAY: Duration = Duration::from_secs(2);

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Identity {
    subject: Option<String>,
    /// The application that the token was issued to.
    client: Option<String>,
    scopes: Vec<String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct SetTopic {
    /// The new topic.
    #[schemars(length(max = 200))]
    topic: String,
}

fn server() -> Result<Server, BoxError> {
    let about = Tool::new("about", "Say what this server is.").read_only().public();
    let whoami = Tool::new("whoami", "Say who is signed in.").read_only();
    // A client that lacks one of these scopes is told to ask the issuer for it.
    let get_topic = Tool::new("get_topic", "Return the topic.")
        .read_only()
        .scope("topic:read");
    let set_topic = Tool::new("set_topic", "Set the topic, and return the last one.").scope("topic:write");
    let builder = Server::builder("oauth", "1.0")
        .state(Mutex::new(String::from("none yet")))
        .tool(about, |_: NoArgs, _cx| async { Ok("It keeps one topic.") })
        .tool(whoami, |_: NoArgs, cx| async move {
            let caller = cx.caller();
            let client = caller
                .extra::<Claims>()
                .and_then(|claims| claims.get("client_id")?.as_str());
            Ok(Json(Identity {
                subject: caller.subject().map(String::from),
                client: client.map(String::from),
                scopes: caller.scopes().to_vec(),
            }))
        })
        .tool(get_topic, |_: NoArgs, cx| async move {
            Ok(cx.state().lock().or(Err("the topic's lock is poisoned"))?.clone())
        })
        .tool(set_topic, |SetTopic { topic }, cx| async move {
            let mut current = cx.state().lock().or(Err("the topic's lock is poisoned"))?;
            Ok(std::mem::replace(&mut *current, topic))
        });
    Ok(builder.build()?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .init();
    let listener = tokio::net::TcpListener::bind(env::args().nth(1).unwrap_or("127.0.0.1:8080".into())).await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);

    let issuer = env::var("OAUTH_ISSUER").or(Err("set OAUTH_ISSUER to the authorization server's URL"))?;
    let resource = env::var("OAUTH_RESOURCE").unwrap_or(url.clone());
    let mut oauth = OAuth::new(&issuer, &resource)?.initial_scopes(["topic:read"]);
    if let Ok(path) = env::var("OAUTH_CA_FILE") {
        oauth = oauth.root_certificates(std::fs::read(&path).map_err(|error| format!("{path}: {error}"))?)?;
    }
    if let Ok(id) = env::var("OAUTH_CLIENT_ID") {
        let secret = env::var("OAUTH_CLIENT_SECRET").or(Err("set OAUTH_CLIENT_SECRET as well as OAUTH_CLIENT_ID"))?;
        oauth = oauth.introspect(id, secret).introspection_cache_for(REVOCATION_DELAY);
    }

    let service = McpService::new(server()?).authenticator(oauth);
    let app = axum::Router::new()
        .nest_service("/mcp", service.clone())
        .route_service("/.well-known/{*name}", service);
    println!("listening on {url}");
    Ok(axum::serve(listener, app).await?)
}
