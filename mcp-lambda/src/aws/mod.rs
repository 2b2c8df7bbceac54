//! Tasks that outlast an invocation: kept in DynamoDB or another backend, while SQS wakes the same function to run
//! them. Needs the feature `aws`.
//!
//! ```no_run
//! use mcp_lambda::aws::{DynamoDb, Sqs};
//! use mcp_tower::{BoxError, Builder, Config, Tasks};
//!
//! async fn serve(server: Builder) -> Result<(), BoxError> {
//!     let table = DynamoDb::new(std::env::var("TASK_TABLE")?).await?;
//!     let queue = Sqs::new(std::env::var("TASK_QUEUE_URL")?).await?;
//!     let service = Config::from_env()?.service(server.backend(table).tasks(queue.wakes(Tasks::default())))?;
//!     let app = axum::Router::new().nest_service("/mcp", service.clone());
//!     queue.run(service, app).await
//! }
//! ```
//!
//! The region, credentials and endpoints are found as the AWS SDK finds them. This is tested on moto, not on AWS.

mod dynamodb;
mod http_client;
mod sdk;
mod sqs;

pub use dynamodb::DynamoDb;
pub use sqs::Sqs;
