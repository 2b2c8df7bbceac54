//! Connects a [`Function`] to Lambda's Runtime API.

use std::env;

use lambda_http::lambda_runtime::layers::TracingLayer;
use lambda_http::lambda_runtime::{LambdaEvent, LambdaInvocation, Runtime};
use mcp_tower::BoxError;
use serde_json::value::RawValue;
use tower::layer::layer_fn;
use tower::{Service, ServiceExt, service_fn};

use crate::function::{Function, Work};

#[cfg(panic = "abort")]
compile_error!(
    "with `panic = \"abort\"`, which is cargo-lambda's default, one handler's panic would end the Lambda instance; \
     set `panic = \"unwind\"` under `[profile.release]` in Cargo.toml"
);

tokio::task_local! {
    /// The runtime passes nothing of ours from a layer down to the handler, but it runs both in one task.
    static WORK: Work;
}

pub(crate) async fn serve(mut function: Function) -> Result<(), BoxError> {
    if env::var_os("AWS_LAMBDA_RUNTIME_API").is_none() {
        return Err("AWS_LAMBDA_RUNTIME_API is not set: run this on Lambda, or under `cargo lambda watch`".into());
    }
    function.is_managed = env::var_os("AWS_LAMBDA_MAX_CONCURRENCY").is_some();

    let handler = service_fn(move |LambdaEvent { payload, context }: LambdaEvent<Box<RawValue>>| {
        let function = function.clone();
        async move { function.answer(payload, context, WORK.get()).await }
    });
    Runtime::new(handler)
        .layer(layer_fn(finishing))
        .layer(TracingLayer::new())
        .run_concurrent()
        .await
}

/// Lambda freezes an instance when it asks for its next event, not when it responds. Waiting between the two lets
/// work finish without keeping the client waiting.
fn finishing<S>(
    respond: S,
) -> impl Service<LambdaInvocation, Response = (), Error = BoxError, Future: Send> + Clone + Send
where
    S: Service<LambdaInvocation, Response = (), Error = BoxError, Future: Send> + Clone + Send,
{
    service_fn(move |invocation| {
        let respond = respond.clone();
        let work = Work::default();
        async move {
            let responded = WORK.scope(work.clone(), respond.oneshot(invocation)).await;
            work.finished().await;
            responded
        }
    })
}
