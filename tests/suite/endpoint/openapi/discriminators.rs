//! A type with a discriminator takes the fields of the subtype that its tag names.

use crate::endpoint::*;

fn extending(parent: &str, field: &str) -> Value {
    json!({ "allOf": [to(parent), { "properties": { field: { "type": "integer" } } }] })
}

fn pets() -> Value {
    json!({
        "Pet": {
            "properties": { "kind": { "type": "string" }, "name": { "type": "string" } },
            "discriminator": { "propertyName": "kind", "mapping": { "cat": "#/components/schemas/Cat", "dog": "Dog" } },
        },
        "Cat": extending("Pet", "lives"),
        "Dog": extending("Pet", "tricks"),
        "Kitten": extending("Cat", "weeks"),
    })
}

fn taking(body: Value, schemas: Value) -> Server {
    server(import(posting("3.0.3", body, schemas)))
}

#[tokio::test]
async fn the_fields_of_each_subtype_are_published_and_sent() {
    let server = taking(to("Pet"), pets());
    assert_eq!(server.warnings(), [""; 0]);
    let body = published_body(&server).await;
    let branches = body["anyOf"].as_array().unwrap();
    let cat = branches
        .iter()
        .find(|branch| branch["properties"]["kind"]["enum"] == json!(["cat"]))
        .unwrap();
    assert_eq!(cat["properties"]["lives"], json!({ "type": "integer" }));
    assert!(
        branches.iter().all(|branch| branch["required"] == json!(["kind"])),
        "{body}"
    );

    for body in [
        json!({ "kind": "cat", "lives": 9, "name": "Tom" }),
        json!({ "kind": "dog", "tricks": 2 }),
        json!({ "kind": "Kitten", "lives": 9, "weeks": 3 }),
        json!({ "kind": "Pet" }),
    ] {
        assert_sent(&server, body).await;
    }
    for (body, error) in [
        (json!({ "lives": 9 }), "kind"),
        (json!({ "kind": "Cat" }), "kind"),
        (json!({ "kind": "dog", "lives": 9 }), "body.lives: unknown field"),
        (
            json!({ "kind": "cat", "lives": "many" }),
            "body.lives: expected integer",
        ),
    ] {
        assert_refused(&server, json!({ "body": body }), error).await;
    }
}

#[tokio::test]
async fn in_swagger_a_tag_is_the_name_of_a_definition_or_what_an_extension_gives() {
    let pet = json!({ "$ref": "#/definitions/Pet" });
    let body = json!({ "in": "body", "name": "pet", "required": true, "schema": pet });
    let server = server(import(json!({
        "swagger": "2.0",
        "paths": { "/": { "post": { "operationId": "it", "parameters": [body] } } },
        "definitions": {
            "Pet": { "discriminator": "kind", "properties": { "kind": { "type": "string" } } },
            "Cat": { "allOf": [pet, { "properties": { "lives": { "type": "integer" } } }] },
            "Dog": { "x-ms-discriminator-value": "dog", "allOf": [pet], "properties": { "tricks": {} } },
        },
    })));
    assert_sent(&server, json!({ "kind": "Cat", "lives": 9 })).await;
    assert_sent(&server, json!({ "kind": "dog", "tricks": 2 })).await;
    assert_refused(&server, json!({ "body": { "lives": 9 } }), "kind").await;
}

#[tokio::test]
async fn a_subtype_takes_only_its_own_tags_and_those_of_its_subtypes() {
    let server = taking(to("Cat"), pets());
    assert_sent(&server, json!({ "kind": "cat", "lives": 9 })).await;
    assert_sent(&server, json!({ "kind": "Kitten", "weeks": 3 })).await;
    assert_refused(&server, json!({ "body": { "kind": "dog" } }), "kind").await;
}

#[tokio::test]
async fn subtypes_are_found_at_any_depth_and_in_a_recursive_type() {
    let mut schemas = pets();
    schemas["Pet"]["properties"]["friend"] = to("Pet");
    schemas["Cat"]["properties"] = json!({ "mother": to("Cat") });
    let list = json!({ "type": "array", "items": { "allOf": [to("Pet"), { "required": ["name"] }] } });
    let server = taking(json!({ "properties": { "pets": list } }), schemas);
    let mother = json!({ "kind": "cat", "name": "Mia", "friend": { "kind": "dog", "tricks": 1 } });
    let cat = json!({ "kind": "cat", "lives": 9, "mother": mother });
    assert_sent(
        &server,
        json!({ "pets": [{ "kind": "dog", "name": "Rex", "friend": cat }] }),
    )
    .await;
    let stray = json!({ "kind": "dog", "name": "Rex", "friend": { "kind": "dog", "lives": 9 } });
    assert_refused(&server, json!({ "body": { "pets": [stray] } }), "friend.lives").await;
}

#[tokio::test]
async fn a_choice_that_no_subtype_has_stands_for_the_parent() {
    let mut schemas = pets();
    schemas["Pet"]["properties"]["kind"] =
        json!({ "type": "string", "enum": ["cat", "dog", "fish"], "readOnly": true });
    schemas["NewPet"] = extending("Pet", "price");
    let server = taking(to("NewPet"), schemas);
    assert_sent(&server, json!({ "kind": "fish", "price": 1 })).await;
    assert_sent(&server, json!({ "kind": "cat", "lives": 9, "price": 1 })).await;
    assert_refused(&server, json!({ "body": { "kind": "fish", "lives": 9 } }), "lives").await;
}

#[tokio::test]
async fn a_subtype_may_have_a_discriminator_of_its_own() {
    let mut schemas = pets();
    schemas["Dog"]["discriminator"] = json!({ "propertyName": "works", "mapping": { "true": "Guide" } });
    schemas["Dog"]["properties"] = json!({ "works": { "type": "boolean", "enum": [true, false] } });
    schemas["Guide"] = extending("Dog", "routes");
    let server = taking(to("Pet"), schemas);
    assert_sent(&server, json!({ "kind": "dog", "works": true, "routes": 2 })).await;
    assert_sent(&server, json!({ "kind": "dog", "works": false, "tricks": 2 })).await;
    let idle = json!({ "kind": "dog", "works": false, "routes": 2 });
    assert_refused(&server, json!({ "body": idle }), "body").await;
}

#[tokio::test]
async fn each_branch_of_a_union_gets_its_tag() {
    let mut schemas = pets();
    schemas["Pet"]["oneOf"] = json!([to("Cat"), to("Dog"), to("Fish"), to("Bird")]);
    schemas["Fish"] = json!({ "properties": { "fins": { "type": "integer" } } });
    schemas["Bird"] = json!({ "properties": { "kind": { "enum": ["bird"] }, "wings": { "type": "integer" } } });
    let server = taking(to("Pet"), schemas);
    for body in [
        json!({ "kind": "cat", "lives": 9, "name": "Tom" }),
        json!({ "kind": "Fish", "fins": 2 }),
        json!({ "kind": "bird", "wings": 2 }),
        json!({ "wings": 2 }),
    ] {
        assert_sent(&server, body).await;
    }
    for body in [json!({ "lives": 9 }), json!({ "kind": "dog", "lives": 9 })] {
        assert_refused(&server, json!({ "body": body }), "body").await;
    }
}

#[tokio::test]
async fn the_default_mapping_takes_a_missing_or_unknown_tag() {
    let mut schemas = pets();
    schemas["Pet"]["discriminator"]["defaultMapping"] = "Other".into();
    schemas["Other"] = extending("Pet", "legs");
    let server = server(import(posting("3.2.0", to("Pet"), schemas)));
    assert_sent(&server, json!({ "legs": 8 })).await;
    assert_sent(&server, json!({ "kind": "spider", "legs": 8 })).await;
    assert_refused(&server, json!({ "body": { "kind": "cat", "legs": 4 } }), "body").await;
}

#[tokio::test]
async fn subtypes_that_cannot_be_listed_are_a_warning() {
    let mut schemas = pets();
    schemas["Pet"]["discriminator"]["mapping"]["fish"] = "fish.yaml".into();
    assert_warning(
        &taking(to("Pet"), schemas),
        "maps to `fish.yaml`, which is not in the document",
    );

    let mut schemas = pets();
    for n in 0..2000 {
        schemas[format!("Breed{n}")] = extending("Pet", "spots");
    }
    let server = taking(to("Pet"), schemas);
    assert_warning(&server, "has too many subtypes to list");
    assert_sent(&server, json!({ "kind": "Breed7", "spots": 101 })).await;
    assert_refused(&server, json!({ "body": { "name": 7 } }), "body.name").await;
}

#[tokio::test]
async fn a_tag_that_nothing_lists_or_maps_is_optional() {
    let union = json!({ "oneOf": [to("Fish"), to("Bird")], "discriminator": { "propertyName": "kind" } });
    let object = |field: &str| json!({ "properties": { field: { "type": "integer" } } });
    let server = taking(union, json!({ "Fish": object("fins"), "Bird": object("wings") }));
    assert_sent(&server, json!({ "fins": 2 })).await;
    assert_sent(&server, json!({ "kind": "bird", "wings": 2 })).await;
}

#[tokio::test]
async fn a_subtype_that_contradicts_its_parent_loses_only_that_field() {
    let mut schemas = pets();
    schemas["Dog"] = extending("Pet", "name");
    let server = taking(to("Pet"), schemas);
    assert_warning(&server, "parts that contradict each other");
    assert_sent(&server, json!({ "kind": "dog" })).await;
    assert_sent(&server, json!({ "kind": "cat", "name": "Tom" })).await;
}

#[tokio::test]
async fn an_example_adds_a_field_only_to_its_own_subtype() {
    let mut document = posting("3.0.3", to("Pet"), pets());
    let dog = json!({ "kind": "dog", "lives": "one" });
    document["paths"]["/"]["post"]["requestBody"]["content"]["application/json"]["examples"] =
        json!({ "dog": { "value": dog }, "untagged": { "value": { "lives": true } } });
    let server = server(import(document));
    assert_eq!(server.warnings(), [""; 0]);
    assert_sent(&server, dog).await;
    assert_sent(&server, json!({ "kind": "cat", "lives": 9 })).await;
}
