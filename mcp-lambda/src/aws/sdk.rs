//! The settings of the SDK's clients.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use mcp_tower::BoxError;

use super::http_client;

/// A store has 10 seconds to answer, and the SDK tries three times.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn config() -> Result<SdkConfig, BoxError> {
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT);
    let config = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client::new()?)
        .timeout_config(timeouts.build())
        .load()
        .await;
    if config.region().is_none() {
        return Err("no AWS region is configured; set AWS_REGION".into());
    }
    Ok(config)
}
