//! Which form of a body is sent, and how a form's fields are written.

use crate::endpoint::*;

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

fn taking(content: Value) -> Group {
    import(document("patch", "/", json!({ "requestBody": { "content": content } })))
}

#[tokio::test]
async fn an_object_is_never_sent_as_json_patch_where_there_is_a_choice() {
    let object = json!({ "schema": { "type": "object" } });
    let list = json!({ "schema": { "type": "array", "items": { "type": "object" } } });
    for (json_patch, body, content_type) in [
        (&object, json!({ "a": 1 }), "application/merge-patch+json"),
        (&list, json!([{ "op": "remove" }]), "application/json-patch+json"),
    ] {
        let content = json!({
            "application/apply-patch+yaml": object,
            "application/json-patch+json": json_patch,
            "application/merge-patch+json": object,
            "application/strategic-merge-patch+json": object,
        });
        let sent = call(&server(taking(content)), json!({ "body": body })).await.unwrap();
        assert_eq!(sent["headers"]["content-type"], content_type);
    }
}

#[tokio::test]
async fn a_field_of_a_form_is_written_as_its_encoding_says() {
    let object = json!({ "k": 1, "l": "x" });
    let json = json!({ "contentType": "application/json" });
    for (encoding, value, written) in [
        (json!(null), &object, r#"a={"k":1,"l":"x"}"#),
        (json!(null), &json!([{ "k": 1 }, 2]), r#"a={"k":1}&a=2"#),
        (json.clone(), &object, r#"a={"k":1,"l":"x"}"#),
        (json, &json!(["x"]), r#"a=["x"]"#),
        (
            json!({ "style": "deepObject", "explode": true }),
            &object,
            "a[k]=1&a[l]=x",
        ),
        (json!({ "style": "form" }), &object, "k=1&l=x"),
        (
            json!({ "explode": true, "contentType": "application/json" }),
            &object,
            "k=1&l=x",
        ),
        (json!({ "explode": false }), &object, "a=k,1,l,x"),
        (json!({ "style": "spaceDelimited" }), &object, "a=k 1 l x"),
    ] {
        let schema = json!({ "allOf": [{ "properties": { "a": {} } }] });
        let server = server(taking(
            json!({ FORM: { "schema": schema, "encoding": { "a": encoding } } }),
        ));
        let sent = call(&server, json!({ "body": { "a": value } })).await.unwrap();
        let sent = percent_encoding::percent_decode_str(sent["body"].as_str().unwrap()).decode_utf8_lossy();
        assert_eq!(sent, written, "{encoding}");
    }
}

#[tokio::test]
async fn an_exploded_field_cannot_pass_for_its_sibling() {
    let schema = json!({ "properties": { "tags": { "type": "object" }, "amount": { "maximum": 5 } } });
    let server = server(taking(
        json!({ FORM: { "schema": schema, "encoding": { "tags": { "explode": true } } } }),
    ));
    assert_refused(
        &server,
        json!({ "body": { "tags": { "amount": 9 } } }),
        "another parameter",
    )
    .await;
}

fn upload(required: &[&str]) -> Group {
    let schema = json!({ "required": required, "properties": {
        "offer": { "type": "string" },
        "settings": { "type": "object" },
        "photos": { "type": "array", "items": { "type": "string", "format": "binary" } },
    } });
    taking(json!({ MULTIPART: { "schema": schema, "encoding": { "offer": { "contentType": "application/sdp" } } } }))
}

#[tokio::test]
async fn a_multipart_form_is_sent_if_it_needs_no_file() {
    let server = server(upload(&["offer"]));
    assert_warning(&server, "is served without its field `photos`");
    assert_refused(&server, json!({ "body": { "offer": "", "photos": [] } }), "photos").await;

    let body = json!({ "offer": "v=0\r\n--é", "settings": { "a": 1 } });
    let sent = call(&server, json!({ "body": body })).await.unwrap();
    let content_type = sent["headers"]["content-type"].as_str().unwrap();
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=").unwrap();
    let expected = "--B\r\nContent-Disposition: form-data; name=\"offer\"\r\nContent-Type: application/sdp\r\n\r\n\
                    v=0\r\n--é\r\n\
                    --B\r\nContent-Disposition: form-data; name=\"settings\"\r\nContent-Type: application/json\r\n\r\n\
                    {\"a\":1}\r\n--B--\r\n";
    assert_eq!(sent["body"].as_str().unwrap().replace(boundary, "B"), expected);

    assert_mistake(upload(&["photos"]), "takes a body of multipart/form-data");
}

#[tokio::test]
async fn a_part_whose_content_encoding_is_binary_is_a_file() {
    let fields = json!({
        "note": { "type": "string" },
        "scan": { "type": "string", "contentEncoding": "binary" },
    });
    let upload =
        |required| taking(json!({ MULTIPART: { "schema": { "properties": fields, "required": [required] } } }));
    assert_mistake(upload("scan"), "takes a body of multipart/form-data");
    let server = server(upload("note"));
    assert_warning(&server, "is served without its field `scan`, which is a file");
    assert_refused(&server, json!({ "body": { "note": "", "scan": "a" } }), "scan").await;
}

#[tokio::test]
async fn the_model_is_told_how_a_string_is_encoded() {
    for (mut string, told) in [
        (json!({ "contentEncoding": "base64" }), "base64"),
        (json!({ "format": "byte" }), "base64"),
        (
            json!({ "contentEncoding": "base64url", "contentMediaType": "image/png" }),
            "image/png, encoded in base64url",
        ),
        (json!({ "contentMediaType": "text/html" }), "text/html"),
    ] {
        string["type"] = "string".into();
        let body = json!({ "properties": { "logo": { "description": "A logo.", "allOf": [to("Bytes")] } } });
        let server = server(import(posting("3.1.0", body, json!({ "Bytes": string }))));
        let logo = &published_body(&server).await["properties"]["logo"];
        assert_eq!(logo["description"], format!("A logo.\nFormat: {told}"));
    }
}

#[tokio::test]
async fn the_name_of_a_part_stays_inside_its_quotes() {
    let schema = json!({ "properties": { "a": { "type": "string" } }, "additionalProperties": true });
    let server = server(taking(json!({ MULTIPART: { "schema": schema } })));
    let sent = call(&server, json!({ "body": { "b\"; filename=\"x\r\n": "1" } }))
        .await
        .unwrap();
    assert!(
        sent["body"]
            .as_str()
            .unwrap()
            .contains("name=\"b%22; filename=%22x%0D%0A\"\r\n\r\n1\r\n"),
        "{sent}"
    );
}
