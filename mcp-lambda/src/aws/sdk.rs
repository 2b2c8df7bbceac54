//! The settings of the SDK's clients.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use mcp_tower::BoxError;

use super::http_client;

/// A backend has 10 seconds to answer, and the SDK tries three times.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

/// The settings that the environment gives.
pub(super) async fn load() -> Result<SdkConfig, BoxError> {
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT);
    let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http_client::new()?);
    Ok(loader.timeout_config(timeouts.build()).load().await)
}

/// Adds what the SDK would otherwise need a feature for.
pub(super) fn complete(config: &SdkConfig) -> Result<SdkConfig, BoxError> {
    if config.region().is_none() {
        return Err("no AWS region is configured; set AWS_REGION".into());
    }
    let version = config.behavior_version().unwrap_or_else(BehaviorVersion::latest);
    let client = config.http_client().map_or_else(http_client::new, Ok)?;
    Ok(config
        .to_builder()
        .behavior_version(version)
        .http_client(client)
        .build())
}
