//! A REST API that utoipa documents, served as tools with one call.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use mcp_tower::endpoint::{Api, Operations};
use mcp_tower::{BoxError, McpService, Server};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (router, document) = OpenApiRouter::new()
        .routes(routes!(list_notes, create_note))
        .routes(routes!(get_note, delete_note))
        .routes(routes!(health))
        .with_state(Notes::default())
        .split_for_parts();

    let tools =
        Api::in_process(router.clone()).import(Operations::of(json!(document)).tag("notes").with_output_schemas());
    let server = Server::builder("notes", "1.0").merge(tools).build()?;

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}/mcp", listener.local_addr()?);
    Ok(axum::serve(listener, router.nest_service("/mcp", McpService::new(server))).await?)
}

type Notes = Arc<Mutex<Store>>;

#[derive(Default)]
struct Store {
    last_id: u64,
    notes: Vec<Note>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
struct Note {
    #[serde(default)]
    #[schema(read_only, required)]
    id: u64,
    /// What the note says.
    #[schema(min_length = 1)]
    text: String,
    /// A word to find it by.
    label: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only the notes with this label.
    label: Option<String>,
}

/// List the notes, oldest first.
#[utoipa::path(get, path = "/api/notes", tag = "notes", params(Filter), responses((status = OK, body = Vec<Note>)))]
async fn list_notes(State(store): State<Notes>, Query(Filter { label }): Query<Filter>) -> Json<Vec<Note>> {
    Json(
        store
            .lock()
            .unwrap()
            .notes
            .iter()
            .filter(|note| label.is_none() || note.label == label)
            .cloned()
            .collect(),
    )
}

/// Add a note.
#[utoipa::path(
    post, path = "/api/notes", tag = "notes",
    request_body = Note,
    responses((status = CREATED, body = Note))
)]
async fn create_note(State(store): State<Notes>, Json(note): Json<Note>) -> (StatusCode, Json<Note>) {
    let mut store = store.lock().unwrap();
    store.last_id += 1;
    let note = Note {
        id: store.last_id,
        ..note
    };
    store.notes.push(note.clone());
    (StatusCode::CREATED, Json(note))
}

const NO_SUCH_NOTE: (StatusCode, &str) = (StatusCode::NOT_FOUND, "no such note");

/// Fetch one note.
#[utoipa::path(
    get, path = "/api/notes/{id}", tag = "notes",
    params(("id" = u64, Path)),
    responses((status = OK, body = Note), (status = NOT_FOUND))
)]
async fn get_note(State(store): State<Notes>, Path(id): Path<u64>) -> Result<Json<Note>, (StatusCode, &'static str)> {
    store
        .lock()
        .unwrap()
        .notes
        .iter()
        .find(|note| note.id == id)
        .cloned()
        .map(Json)
        .ok_or(NO_SUCH_NOTE)
}

/// Delete a note, if it exists.
#[utoipa::path(
    delete, path = "/api/notes/{id}", tag = "notes",
    params(("id" = u64, Path)),
    responses((status = NO_CONTENT))
)]
async fn delete_note(State(store): State<Notes>, Path(id): Path<u64>) -> StatusCode {
    store.lock().unwrap().notes.retain(|note| note.id != id);
    StatusCode::NO_CONTENT
}

/// Has another tag, and so is not a tool.
#[utoipa::path(get, path = "/health", tag = "operations", responses((status = OK, body = str)))]
async fn health() -> &'static str {
    "ok"
}
