use std::time::Duration;

use mcp_lambda::testing::TestFunction;
use mcp_lambda::{FromFrontDoor, Identity, RequestInfo};
use mcp_tower::{Json, McpService, NoArgs, RateLimit, Tool};
use serde_json::{Value, json};
use tests::lambda::{Door, SOURCE, reply};
use tests::tool_call;

use super::{Counts, server};
use crate::exchange::logs::Log;

const ROLE: &str = "arn:aws:sts::111122223333:assumed-role/agent/one";

fn service() -> McpService {
    let server = server().tool(Tool::new("who", "Says who is calling."), async |_: NoArgs, cx| {
        let (info, identity) = (
            cx.extensions().get::<RequestInfo>().unwrap(),
            cx.caller().extra::<Identity>(),
        );
        Ok(Json(json!({
            "id": info.request_id(),
            "source": info.source_address(),
            "caller": [cx.caller().subject(), cx.caller().scopes(), identity.map(Identity::iam_arn)],
            "team": identity.map(|identity| identity.claims().get("team")),
        })))
    });
    McpService::new(server.build().unwrap())
}

fn who(door: Door) -> Value {
    door.post(&tool_call("who", json!({})))
}

async fn ask(service: McpService, event: &Value) -> Value {
    reply(&TestFunction::new(service).invoke(event).await.unwrap())["result"]["structuredContent"].take()
}

#[tokio::test]
async fn a_handler_reads_the_request_id_and_an_address_that_the_client_cannot_choose() {
    for door in Door::ALL {
        let mut event = who(door);
        event["headers"]["x-forwarded-for"] = format!("127.0.0.1, {SOURCE}").into();
        let seen = ask(service(), &event).await;
        assert_eq!(
            (&seen["id"], &seen["source"]),
            (&json!("test"), &json!(SOURCE)),
            "{door:?}"
        );
    }
}

#[tokio::test]
async fn only_the_hop_that_an_alb_appended_counts() {
    for (lines, source) in [
        (json!(["10.0.0.1", "10.0.0.2,192.0.2.9"]), json!("192.0.2.9")),
        (json!(["é, 192.0.2.9:4711"]), json!("192.0.2.9")),
        (json!(["2001:db8::1"]), json!("2001:db8::1")),
        (json!(["[2001:db8::1]:4711"]), json!("2001:db8::1")),
        (json!(["10.0.0.1, unknown"]), Value::Null),
        (json!([]), Value::Null),
    ] {
        let mut event = who(Door::Alb);
        let headers = event.as_object_mut().unwrap().remove("headers").unwrap();
        event["multiValueHeaders"] = headers
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, one)| (name, json!([one])))
            .collect();
        event["multiValueHeaders"]["x-forwarded-for"] = lines.clone();
        let seen = ask(service(), &event).await;
        assert_eq!((&seen["id"], &seen["source"]), (&json!("test"), &source), "{lines}");
    }
}

#[tokio::test]
async fn the_rate_limit_counts_by_source_address() {
    for door in Door::ALL {
        // As in an application that is also served from a socket, its own way to find the address finds none here.
        let service = service()
            .peer_address(|_| None)
            .rate_limit(RateLimit::new(1, Duration::from_secs(600)).store(Counts::default()));
        let (function, first) = (TestFunction::new(service), who(door));
        let second = serde_json::from_str(&first.to_string().replace(SOURCE, "192.0.2.9")).unwrap();
        for (event, status) in [(&first, 200), (&second, 200), (&first, 429)] {
            assert_eq!(function.invoke(event).await.unwrap()["statusCode"], status, "{door:?}");
        }
    }
}

#[tokio::test]
async fn the_front_doors_identity_becomes_the_caller() {
    let claims = json!({ "sub": "ada", "scope": "read write", "team": "blue" });
    let context = json!({ "principalId": "ada", "scope": "read write", "team": "blue" });
    let pooled = json!({ "userArn": ROLE, "cognitoIdentity": { "amr": [], "identityId": "eu-west-1:7" } });
    let (role, ada) = (json!([ROLE, [], ROLE]), json!(["ada", ["read", "write"], null]));
    for (door, field, value, caller) in [
        (
            Door::Url,
            "authorizer",
            json!({ "iam": { "userArn": ROLE, "cognitoIdentity": null } }),
            &role,
        ),
        (
            Door::Http,
            "authorizer",
            json!({ "iam": pooled }),
            &json!(["eu-west-1:7", [], ROLE]),
        ),
        (Door::Rest, "identity", json!({ "userArn": ROLE }), &role),
        (
            Door::Http,
            "authorizer",
            json!({ "jwt": { "claims": claims, "scopes": null } }),
            &ada,
        ),
        (
            Door::Http,
            "authorizer",
            json!({ "jwt": { "claims": claims, "scopes": ["a"] } }),
            &json!(["ada", ["a"], null]),
        ),
        (Door::Rest, "authorizer", json!({ "claims": claims }), &ada),
        (Door::Rest, "authorizer", context.clone(), &ada),
        (Door::Http, "authorizer", json!({ "lambda": context }), &ada),
    ] {
        let mut event = who(door);
        event["requestContext"][field] = value.clone();
        event["headers"]["authorization"] = json!("Checked by-the-front-door");
        let seen = ask(service().authenticator(FromFrontDoor::new()), &event).await;
        assert_eq!(&seen["caller"], caller, "{door:?}: {value}");
        assert_eq!(seen["team"] == "blue", caller[0] == "ada", "{door:?}: {value}");
    }
}

#[tokio::test]
async fn without_an_identity_nobody_is_admitted() {
    let function = TestFunction::new(service().authenticator(FromFrontDoor::new()));
    let nameless = [
        json!({ "iam": { "userArn": "" } }),
        json!({ "jwt": { "claims": { "scope": "all" } } }),
    ];
    let nameless = nameless.map(|authorizer| {
        let mut event = who(Door::Http);
        event["requestContext"]["authorizer"] = authorizer;
        event
    });
    for event in Door::ALL.map(who).into_iter().chain(nameless) {
        assert_eq!(function.invoke(&event).await.unwrap()["statusCode"], 401, "{event}");
    }
}

fn authorized(door: Door, authorizer: &Value) -> Value {
    let mut event = who(door);
    event["requestContext"]["authorizer"] = authorizer.clone();
    event
}

#[tokio::test]
async fn a_list_of_scopes_is_read_in_each_form_that_a_front_door_gives_it() {
    for (door, authorizer) in [
        (
            Door::Http,
            json!({ "jwt": { "claims": { "sub": "ada", "scp": "[a b]" } } }),
        ),
        (
            Door::Http,
            json!({ "jwt": { "claims": { "sub": "ada", "scope": "[a b]" }, "scopes": [] } }),
        ),
        (
            Door::Http,
            json!({ "lambda": { "principalId": "ada", "scope": ["a", "b"] } }),
        ),
        (
            Door::HttpV1,
            json!({ "claims": { "sub": "ada", "scp": "[a b]" }, "scopes": null }),
        ),
        (
            Door::HttpV1,
            json!({ "claims": { "sub": "ada" }, "scopes": ["a", "b"] }),
        ),
        (Door::Rest, json!({ "principalId": "ada", "scope": r#"["a", "b"]"# })),
    ] {
        let seen = ask(
            service().authenticator(FromFrontDoor::new()),
            &authorized(door, &authorizer),
        )
        .await;
        assert_eq!(seen["caller"], json!(["ada", ["a", "b"], null]), "{authorizer}");
    }
}

#[tokio::test]
async fn the_subject_may_be_under_another_key_and_the_log_says_when_it_is_missing() {
    let named = || service().authenticator(FromFrontDoor::new().subject_key("userId"));
    for (authorizer, subject) in [
        (json!({ "lambda": { "userId": "ada" } }), json!("ada")),
        (json!({ "lambda": { "userId": 7, "principalId": "all" } }), json!("7")),
        (
            json!({ "jwt": { "claims": { "userId": "ada", "sub": "x" } } }),
            json!("ada"),
        ),
        (json!({ "lambda": { "principalId": "all" } }), Value::Null),
    ] {
        let seen = ask(named(), &authorized(Door::Http, &authorizer)).await;
        assert_eq!(seen["caller"][0], subject, "{authorizer}");
    }

    let (log, _guard) = Log::start();
    let function = TestFunction::new(service().authenticator(FromFrontDoor::new()));
    let event = authorized(Door::Http, &json!({ "lambda": { "userId": "canary" } }));
    let answer = function.invoke(&event).await.unwrap();
    assert_eq!(answer["statusCode"], 401);
    assert_eq!(answer["headers"]["www-authenticate"], r#"Bearer realm="mcp""#);
    let logged = log.take("`FromFrontDoor::subject_key`").await;
    assert!(logged.contains(r#"key="principalId" keys=["userId"]"#), "{logged}");

    function.invoke(&who(Door::Rest)).await.unwrap();
    assert!(!log.take("unauthenticated").await.contains("subject_key"));
}

#[tokio::test]
async fn the_applications_hook_has_the_front_doors_caller() {
    let service = service()
        .authenticator(FromFrontDoor::new())
        .resolve_caller(async |caller| {
            let team = caller.extra::<Identity>().ok_or("no identity")?.claims()["team"].as_str();
            Ok(caller.clone().with_scopes(team))
        });
    let event = authorized(Door::Rest, &json!({ "principalId": "ada", "team": "blue" }));
    assert_eq!(ask(service, &event).await["caller"], json!(["ada", ["blue"], null]));
}
