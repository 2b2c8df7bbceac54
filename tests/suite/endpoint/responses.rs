//! What each kind of response becomes.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Frame;
use mcp_tower::McpService;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tests::{serve, tool_call};

use super::*;

const JSON: &str = "application/json";

fn answering(status: u16, content_type: &'static str, body: impl AsRef<[u8]>) -> Api {
    let body = Bytes::copy_from_slice(body.as_ref());
    Api::in_process(Router::new().fallback(async move || {
        let response = Response::builder().status(status).header("location", "/elsewhere");
        let response = if content_type.is_empty() {
            response
        } else {
            response.header("content-type", content_type)
        };
        response.body(Body::from(body)).unwrap()
    }))
}

async fn result(api: Api, endpoint: Endpoint) -> Value {
    let client = TestClient::new(&server(api.tool(it(), endpoint)));
    client.request("tools/call", json!({ "name": "it" })).await.unwrap()
}

async fn failure(api: Api, endpoint: Endpoint) -> TestError {
    call(&server(api.tool(it(), endpoint)), json!({})).await.unwrap_err()
}

/// A body that never ends: it repeats its bytes, or with none, stalls.
struct Endless(Option<&'static [u8]>);

impl http_body::Body for Endless {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0
            .map_or(Poll::Pending, |bytes| Poll::Ready(Some(Ok(Frame::data(bytes.into())))))
    }
}

fn endless(status: StatusCode, bytes: Option<&'static [u8]>) -> Api {
    Api::in_process(Router::new().fallback(async move || (status, Body::new(Endless(bytes)))))
}

#[tokio::test]
async fn json_is_the_structured_result() {
    for (status, content_type, body, structured) in [
        (200, JSON, "{\n\"id\": 7\n}", json!({ "id": 7 })),
        (201, "Application/JSON; charset=UTF-8", "[1]", json!({ "items": [1] })),
        (
            202,
            "application/vnd.api+json",
            "\u{feff}true",
            json!({ "result": true }),
        ),
    ] {
        let result = result(answering(status, content_type, body), Endpoint::get("/")).await;
        assert_eq!(result["structuredContent"], structured);
        assert_eq!(result["content"][0]["text"], structured.to_string());
    }
}

#[tokio::test]
async fn text_is_text_an_image_is_an_image_and_empty_is_ok() {
    let text = |text| json!({ "type": "text", "text": text });
    for (status, content_type, body, block) in [
        (200, "text/plain", "café".as_bytes(), text("café")),
        (200, "text/csv; charset=\"ISO-8859-1\"", b"caf\xe9", text("café")),
        (200, "text/plain", b"\xff\xfeh\0i\0", text("hi")),
        (200, "application/xml", b"<a/>", text("<a/>")),
        (200, "", b"[1]", text("[1]")),
        (
            200,
            "Image/PNG; x=1",
            b"\x89PNG",
            json!({ "type": "image", "data": "iVBORw==", "mimeType": "image/png" }),
        ),
        (
            200,
            "audio/wav",
            b"RIFF",
            json!({ "type": "audio", "data": "UklGRg==", "mimeType": "audio/wav" }),
        ),
        (204, "", b"", text("ok")),
        (200, JSON, b"", text("ok")),
    ] {
        let result = result(answering(status, content_type, body), Endpoint::get("/")).await;
        assert_eq!(result["content"], json!([block]), "{content_type}");
        assert_eq!((result.get("structuredContent"), result.get("isError")), (None, None));
    }
    assert_eq!(
        result(answering(200, JSON, "{}"), Endpoint::head("/")).await["content"],
        json!([text("ok")])
    );

    let error = failure(answering(200, "application/zip", b"PK\xff"), Endpoint::get("/")).await;
    assert_eq!(
        error.message(),
        "the request succeeded, but a tool cannot return its 3 bytes of application/zip"
    );
}

#[tokio::test]
async fn a_typed_response_is_shaped_and_validated() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Order {
        #[schemars(range(max = 100))]
        id: u32,
    }
    let orders = || Endpoint::get("/").returns::<Vec<Order>>();
    let api = answering(200, JSON, r#"[{"id": 7, "card": "4242"}]"#);
    let schema = &listed(&server(api.tool(it(), orders()))).await[0]["outputSchema"];
    assert_eq!(schema["properties"]["items"]["items"]["required"], json!(["id"]));
    assert_eq!(
        result(api, orders()).await["structuredContent"],
        json!({ "items": [{ "id": 7 }] })
    );

    for (body, cause) in [
        ("[{}]", "missing field `id`"),
        (r#"[{"id": "4242"}]"#, "a wrong value at line 1"),
        (r#"[{"id": 4242}]"#, "does not fit its schema"),
        ("<html>", "not the JSON expected"),
        ("", "not the JSON expected"),
    ] {
        let error = failure(answering(200, JSON, body), orders()).await;
        assert!(error.message().starts_with("internal error"), "{error}");
        assert!(
            error
                .cause()
                .is_some_and(|logged| logged.contains(cause) && !logged.contains("4242")),
            "{error}"
        );
    }
    let absent = result(answering(204, "", ""), Endpoint::get("/").returns::<Option<Order>>()).await;
    assert_eq!(absent["structuredContent"], json!({ "result": null }));
}

#[tokio::test]
async fn each_status_has_its_error() {
    for (status, shown, logged) in [
        (403, "not permitted", Some("the endpoint answered 403 Forbidden")),
        (400, "400 Bad Request: details", None),
        (404, "404 Not Found: details", None),
        (429, "429 Too Many Requests: details", None),
        (499, "499: details", None),
        (302, "internal error", Some("the endpoint answered 302 Found")),
        (
            500,
            "internal error",
            Some("the endpoint answered 500 Internal Server Error"),
        ),
    ] {
        let error = failure(
            answering(status, "text/plain", "details"),
            Endpoint::get("/").returns::<u8>(),
        )
        .await;
        assert!(error.message().starts_with(shown), "{error}");
        assert_eq!(error.message().contains("details"), logged.is_none());
        assert_eq!((error.code(), error.cause()), (None, logged));
    }
    assert_eq!(
        failure(answering(409, "", ""), Endpoint::get("/")).await.message(),
        "409 Conflict"
    );
}

#[tokio::test]
async fn a_missing_credential_is_told_from_a_missing_permission() {
    for (status, shown) in [
        (
            401,
            "401 Unauthorized: the API needs a valid credential, which no argument can give",
        ),
        (403, "not permitted"),
    ] {
        let error = failure(answering(status, "text/plain", "details"), Endpoint::post("/")).await;
        assert_eq!(error.message(), shown);
    }
}

#[tokio::test]
async fn the_wait_that_a_response_asks_for_is_given() {
    let waiting = |status, wait: &'static str| {
        let response = (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after", wait)],
            "details",
        );
        Api::in_process(Router::new().fallback(async move || response))
    };
    for (status, wait, shown) in [
        (429, "30", "429 Too Many Requests. Retry after 30 seconds: details"),
        (
            429,
            "Thu, 31 Jan 2030 09:30:00 GMT",
            "429 Too Many Requests. Retry after Thu, 31 Jan 2030 09:30:00 GMT: details",
        ),
        (429, "soon", "429 Too Many Requests: details"),
        (403, "60", "403 Forbidden. Retry after 60 seconds"),
        (503, "1.5", "503 Service Unavailable. Retry after 1.5 seconds"),
    ] {
        assert_eq!(
            failure(waiting(status, wait), Endpoint::get("/")).await.message(),
            shown
        );
    }
    let write = failure(waiting(503, "5"), Endpoint::post("/")).await;
    assert!(
        write.message().contains("5 seconds. The request may have taken effect"),
        "{write}"
    );
}

#[tokio::test]
async fn an_image_that_no_model_reads_is_no_image_block() {
    for (content_type, body, text) in [
        ("image/svg+xml; charset=latin1", &b"<svg>\xe9</svg>"[..], "<svg>é</svg>"),
        ("image/tiff", b"II*\0", "[image/tiff image, which is left out"),
    ] {
        let result = result(answering(200, content_type, body), Endpoint::get("/")).await;
        assert!(text_of(&result).starts_with(text), "{result}");
    }
}

#[tokio::test]
async fn an_error_body_is_cut_at_4000_bytes_on_a_character_boundary() {
    for (body, shown) in [
        ("x".repeat(4000), "x".repeat(4000)),
        ("x".repeat(4001), "x".repeat(4000)),
        ("€".repeat(100_000), "€".repeat(1333)),
    ] {
        let error = failure(answering(400, JSON, body), Endpoint::get("/")).await;
        assert_eq!(error.message(), format!("400 Bad Request: {shown}"));
    }
    let error = failure(endless(StatusCode::BAD_REQUEST, Some(b"x")), Endpoint::get("/")).await;
    assert_eq!(error.message(), format!("400 Bad Request: {}", "x".repeat(4000)));
}

#[tokio::test]
async fn a_body_is_read_under_a_limit() {
    let api = answering(200, "text/plain", "12345");
    assert_eq!(
        result(api.clone().max_response_size(5), Endpoint::get("/")).await["content"][0]["text"],
        "12345"
    );
    for (api, limit) in [
        (api.max_response_size(4), 4),
        (endless(StatusCode::OK, Some(&[b'x'; 999])), 4 << 20),
    ] {
        let error = failure(api, Endpoint::get("/")).await;
        assert!(
            error
                .message()
                .contains(&format!("too large (the limit is {limit} bytes)")),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_compressed_body_is_not_taken_for_text() {
    let api = Api::in_process(Router::new().fallback(async || ([("content-encoding", "br")], "abc")));
    assert!(
        failure(api, Endpoint::get("/"))
            .await
            .cause()
            .unwrap()
            .contains("decompression layer")
    );
}

#[tokio::test]
async fn a_body_is_read_under_the_calls_deadline() {
    let tool = || it().timeout(Duration::from_millis(50));
    let never = Api::in_process(Router::new().fallback(std::future::pending::<()>));
    for (api, tool) in [
        (never, tool()),
        (endless(StatusCode::OK, None), tool()),
        (endless(StatusCode::OK, Some(b"")), tool()),
        (endless(StatusCode::OK, None), tool().run_to_completion()),
    ] {
        let service = McpService::new(server(api.tool(tool, Endpoint::get("/"))));
        let reply = serve(service.clone())
            .await
            .post(&tool_call("it", json!({})))
            .await
            .json()
            .await;
        assert!(
            reply["result"]["content"][0]["text"]
                .as_str()
                .unwrap()
                .starts_with("timed out"),
            "{reply}"
        );
        tokio::time::timeout(Duration::from_secs(60), service.shutdown())
            .await
            .expect("the read went on");
    }
}

#[tokio::test]
async fn a_second_content_encoding_is_not_overlooked() {
    let codings = axum::response::AppendHeaders([("content-encoding", "identity"), ("content-encoding", "br")]);
    let api = Api::in_process(Router::new().fallback(async move || (codings, "abc")));
    let error = failure(api, Endpoint::get("/")).await;
    assert!(error.cause().unwrap().contains("decompression layer"));
}

#[tokio::test]
async fn a_key_that_serde_json_reserves_cannot_reshape_a_response() {
    for body in [
        r#"{"$serde_json::private::RawValue":"{\"admin\":true}"}"#,
        r#"{"tags":{"a":"b","$serde_json::private::RawValue" : "1"}}"#,
        r#"["\\",{"\u0024serde_json::private::Raw\u0056alue":"1"}]"#,
    ] {
        for endpoint in [Endpoint::get("/"), Endpoint::get("/").returns::<Value>()] {
            let error = failure(answering(200, JSON, body), endpoint).await;
            let message = error.message();
            assert!(
                message.starts_with("the request succeeded") && message.contains("reserved"),
                "{body}"
            );
        }
    }
    let harmless = json!({
        "$ref": "$serde_json::private::RawValue",
        "quoted": r#"{"$serde_json::private::RawValue":"1"}"#,
    });
    let returned = result(answering(200, JSON, harmless.to_string()), Endpoint::get("/")).await;
    assert_eq!(returned["structuredContent"], harmless);
}

#[tokio::test]
async fn an_integer_beyond_64_bits_keeps_its_digits_as_a_string() {
    let body = r#"{"wide": [18446744073709551617, -9223372036854775809], "fits": 18446744073709551615,
        "float": 100000000000000000000, "text": "\" 18446744073709551617"}"#;
    let result = result(answering(200, JSON, body), Endpoint::get("/")).await;
    let data = &result["structuredContent"];
    assert_eq!(data["wide"], json!(["18446744073709551617", "-9223372036854775809"]));
    assert_eq!(data["fits"], u64::MAX);
    assert_eq!(data["float"].as_f64(), Some(1e20));
    assert_eq!(data["text"], "\" 18446744073709551617");
}

#[tokio::test]
async fn a_declared_type_keeps_a_wide_integers_digits_in_a_value_and_its_number_in_a_float() {
    #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
    struct Holder<T> {
        id: T,
    }

    let api = || answering(200, JSON, r#"{"id": 18446744073709551617}"#);
    let untyped = result(api(), Endpoint::get("/").returns::<Holder<Value>>()).await;
    assert_eq!(untyped["structuredContent"]["id"], "18446744073709551617");
    let float = result(api(), Endpoint::get("/").returns::<Holder<f64>>()).await;
    assert_eq!(float["structuredContent"]["id"].as_f64(), Some(2_f64.powi(64)));
}
