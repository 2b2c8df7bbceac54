//! Change notifications between instances, and what they put on the channel.

use std::process::Stdio;

use mcp_tower::auth::ApiKeys;
use mcp_tower::{Caller, Change, McpService, Redis};
use tests::serve;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::eventually;
use crate::instance::{assert_ends, listen, next_method, note_changed, notifying, server};
use crate::store::Store;

const CHANNEL: &str = "shop:mcp:v1:changes:0";
const UPDATED: &str = "notifications/resources/updated";
const TOOLS: &str = "notifications/tools/list_changed";
const PROMPTS: &str = "notifications/prompts/list_changed";

const FOR_TENANT: &str = r#"{"kind":"addressed","to":{"tenant":"acme"},"change":{"kind":"tools"}}"#;
const FOR_CALLER: &str =
    r#"{"kind":"addressed","to":{"caller":{"tenant":"acme","subject":"ada"}},"change":{"kind":"prompts"}}"#;

/// The channel, as `redis-cli` sees it.
struct Published {
    _cli: Child,
    printed: Lines<BufReader<ChildStdout>>,
}

impl Published {
    async fn follow(store: &Store) -> Self {
        let mut cli = store
            .cli(&["SUBSCRIBE", CHANNEL])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let printed = BufReader::new(cli.stdout.take().unwrap()).lines();
        let mut published = Self { _cli: cli, printed };
        assert_eq!(published.next().await, "1", "the subscription's confirmation");
        published
    }

    async fn next(&mut self) -> String {
        self.printed.next_line().await.unwrap();
        assert_eq!(self.printed.next_line().await.unwrap().unwrap(), CHANNEL);
        self.printed.next_line().await.unwrap().unwrap()
    }
}

/// Instances of two versions share these during a deployment, so a change of format needs a new version in the name.
#[tokio::test]
async fn each_change_reaches_every_instance_once_in_its_fixed_format() {
    let store = Store::up().await;
    let ((here, notifier), (there, _)) = (notifying(store.client()).await, notifying(store.client()).await);
    let mut streams = [listen(&here).await.unwrap(), listen(&there).await.unwrap()];
    let mut published = Published::follow(&store).await;

    for (change, payload, method) in [
        (note_changed(), r#"{"kind":"resource","uri":"note://1"}"#, UPDATED),
        (Change::Tools, r#"{"kind":"tools"}"#, "notifications/tools/list_changed"),
        (
            Change::Prompts,
            r#"{"kind":"prompts"}"#,
            "notifications/prompts/list_changed",
        ),
        (
            Change::Resources,
            r#"{"kind":"resources"}"#,
            "notifications/resources/list_changed",
        ),
    ] {
        notifier.announce(change).await.unwrap();
        for stream in &mut streams {
            assert_eq!(next_method(stream).await, method);
        }
        assert_eq!(published.next().await, payload);
    }
    assert_eq!(store.ask("DBSIZE").await, "0");
}

#[tokio::test]
async fn an_addressed_change_reaches_only_its_audience_on_another_instance_in_its_fixed_format() {
    let ada = Caller::new("ada").with_tenant("acme");
    let audiences = [
        (ada.clone(), &[TOOLS, PROMPTS][..]),
        (Caller::new("bob").with_tenant("acme"), &[TOOLS]),
        (Caller::new("ada").with_tenant("zenith"), &[]),
        (Caller::new("ada"), &[]),
    ];
    let store = Store::up().await;
    let key = |number: usize| format!("key-{number}-0123456789abcdef0123456789");
    let mut keys = ApiKeys::new();
    for (number, (caller, _)) in audiences.iter().enumerate() {
        keys = keys.key(key(number), caller.clone());
    }
    let there = serve(McpService::new(server(store.client().notifier().await)).authenticator(keys)).await;
    let mut streams = Vec::new();
    for number in 0..audiences.len() {
        streams.push(listen(&there.with("x-api-key", &key(number))).await.unwrap());
    }

    let mut published = Published::follow(&store).await;
    let here = store.client().notifier().await;
    here.announce(Change::Tools.for_tenant("acme")).await.unwrap();
    assert_eq!(published.next().await, FOR_TENANT);
    here.announce(Change::Prompts.for_caller(&ada)).await.unwrap();
    assert_eq!(published.next().await, FOR_CALLER);
    // Everyone hears this one, so what a listener has not heard before it was not sent to it.
    here.announce(note_changed()).await.unwrap();

    for (mut stream, (caller, methods)) in streams.into_iter().zip(audiences) {
        for method in methods {
            assert_eq!(next_method(&mut stream).await, *method, "{caller:?}");
        }
        assert_eq!(next_method(&mut stream).await, UPDATED, "{caller:?}");
    }
}

#[tokio::test]
async fn other_applications_and_unknown_messages_are_not_heard() {
    let store = Store::up().await;
    let (client, notifier) = notifying(store.client()).await;
    let mut stream = listen(&client).await.unwrap();
    for (database, prefix) in [("/0", "bank"), ("/1", "shop")] {
        let stranger = Redis::new(&(store.url() + database), prefix).unwrap().notifier().await;
        stranger.announce(Change::Tools).await.unwrap();
    }
    for payload in [
        "garbage",
        r#"{"kind":"tasks"}"#,
        r#"{"kind":"resource"}"#,
        r#"{"kind":"lost","ms_ago":9000000}"#,
    ] {
        assert_eq!(store.ask(&format!("PUBLISH {CHANNEL} {payload}")).await, "1");
    }
    notifier.announce(note_changed()).await.unwrap();
    assert_eq!(next_method(&mut stream).await, UPDATED);
}

#[tokio::test]
async fn a_loss_since_the_subscription_began_ends_its_listeners() {
    let store = Store::up().await;
    let (client, _) = notifying(store.client()).await;
    let stream = listen(&client).await.unwrap();
    store
        .ask(&format!(r#"PUBLISH {CHANNEL} {{"kind":"lost","ms_ago":0}}"#))
        .await;
    assert_ends(stream).await;
    eventually("a new listener", async || listen(&client).await.is_ok()).await;
}

#[tokio::test]
async fn a_change_that_one_instance_could_not_publish_ends_the_listeners_of_another() {
    let store = Store::up().await;
    let (there, _) = notifying(store.client()).await;
    let stream = listen(&there).await.unwrap();
    store.ask("ACL SETUSER cut off >word +@all &*").await;
    let notifier = Redis::new(&store.url().replace("//", "//cut:word@"), "shop")
        .unwrap()
        .notifier()
        .await;
    assert!(notifier.announce(note_changed()).await.is_err());
    store.ask("ACL SETUSER cut on").await;
    assert_ends(stream).await;
}

#[tokio::test]
async fn an_announcement_outlives_the_call_that_began_it() {
    let store = Store::up().await;
    let (client, notifier) = notifying(store.client()).await;
    let mut stream = listen(&client).await.unwrap();
    tokio::select! {
        biased;
        _ = notifier.announce(note_changed()) => panic!("it had yet to connect"),
        () = async {} => {}
    }
    assert_eq!(next_method(&mut stream).await, UPDATED);
}

#[tokio::test]
async fn dropping_the_notifier_closes_its_connections() {
    let store = Store::up().await;
    let notifier = store.client().notifier().await;
    notifier.announce(Change::Tools).await.unwrap();
    let others = async || store.ask("CLIENT LIST").await.lines().count() - 1;
    assert_eq!(others().await, 2);
    drop(notifier);
    eventually("no connections", async || others().await == 0).await;
}
