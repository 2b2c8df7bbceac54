//! graphile_worker on the Postgres whose URL is the argument. Each request adds a job that does nothing.

use bench_common::BoxError;
use graphile_worker::{IntoTaskHandlerResult, JobSpec, TaskHandler, WorkerContext, WorkerOptions, WorkerUtils};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use serde::{Deserialize, Serialize};

/// As many as this library has by default.
const WORKERS: usize = 32;

#[derive(Deserialize, Serialize)]
struct Nothing {}

impl TaskHandler for Nothing {
    const IDENTIFIER: &'static str = "nothing";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {}
}

async fn add(request: Request<Incoming>, queue: WorkerUtils) -> Result<Response<String>, BoxError> {
    request.into_body().collect().await?;
    queue.add_job(Nothing {}, JobSpec::default()).await?;
    Ok(Response::new("added".into()))
}

fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the URL of a Postgres")?;
    bench_common::run(async {
        let options = WorkerOptions::default().database_url(&url).concurrency(WORKERS);
        let worker = options.define_job::<Nothing>().init().await?;
        let queue = worker.create_utils();
        tokio::select! {
            served = bench_common::listen(service_fn(move |request| add(request, queue.clone()))) => served,
            worked = worker.run() => Ok(worked?),
        }
    })
}
