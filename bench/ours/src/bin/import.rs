//! Imports the OpenAPI document in a JSON file, and says that it is ready by serving.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bench_common::BoxError;
use hyper::{Request, Response};
use mcp_tower::endpoint::{Api, Operations};
use mcp_tower::{McpService, Server};

const USAGE: &str = "usage: bench-import FILE parse|twenty|search|list";

fn main() -> Result<(), BoxError> {
    let mut args = std::env::args().skip(1);
    let (file, way) = args.next().zip(args.next()).ok_or(USAGE)?;
    let operations = Operations::of(serde_json::from_slice(&std::fs::read(file)?)?)
        .skip_unusable()
        .with_output_schemas();
    let api = Api::in_process(tower::service_fn(|_: Request<String>| async {
        Ok::<_, Infallible>(Response::new(String::new()))
    }));
    let server = Server::builder("bench", "1.0");
    let server = match way.as_str() {
        "parse" => {
            drop(operations);
            server
        }
        "twenty" => {
            // Every 60th operation, so that they come from all over a large document.
            let seen = AtomicUsize::new(0);
            server.merge(api.import(operations.matching(move |_| {
                let number = seen.fetch_add(1, Relaxed);
                number.is_multiple_of(60) && number < 20 * 60
            })))
        }
        "search" => server.tool_search().merge(api.import(operations.all()).unlisted()),
        "list" => server.merge(api.import(operations.all())),
        _ => return Err(USAGE.into()),
    };
    bench_common::run(bench_ours::listen(McpService::new(server.build()?)))
}
