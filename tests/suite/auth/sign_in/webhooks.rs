//! A webhook ends with the connection that subscribed to it.

use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use mcp_tower::backend::Memory;
use mcp_tower::events::{Audience, Event, Events};
use mcp_tower::{Caller, McpService, NoArgs};
use serde_json::{Value, json};
use tests::{Client, modern};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::fixture::{App, login, sharing};

#[tokio::test]
async fn a_user_who_ends_a_connection_ends_its_webhooks() {
    let (sender, mut bodies) = mpsc::unbounded_channel();
    let take = async move |body: Json<Value>| {
        sender.send(body.0.clone()).unwrap();
        body
    };
    let origin = format!(
        "http://{}",
        Client::of(Router::new().fallback(post(take))).await.address()
    );
    let (events, sign_in) = (Events::new(), login());
    let server = sharing(&Memory::new()).events(events.clone());
    let server = server.event(Event::new("ping", "A ping."), |_: &NoArgs, _: &Value, _| true);
    let service = McpService::new(server.build().unwrap())
        .authenticator(sign_in.clone())
        .allow_outbound([&origin]);
    // This hook keeps none of its caller's extras.
    let service = service.resolve_caller(async |caller| Ok(Caller::new(caller.subject().unwrap())));
    let app = App::of(tests::serve(service).await);
    let client = app.bearing(&app.connect("ada", &[]).await);
    let delivery = json!({ "url": origin, "secret": format!("whsec_{}", "A".repeat(32)) });
    client
        .post(&modern(
            "events/subscribe",
            json!({ "name": "ping", "delivery": delivery }),
        ))
        .await;
    assert_eq!(bodies.try_recv().unwrap()["type"], "verification");

    let mut next = async || {
        events.emit("ping", Audience::everyone(), json!({})).await.unwrap();
        timeout(Duration::from_secs(30), bodies.recv()).await.unwrap().unwrap()
    };
    assert_eq!(next().await["name"], "ping");
    sign_in.end_connections(&Caller::new("ada")).await.unwrap();
    assert_eq!(next().await["error"]["code"], -32024);
}
