//! The same server behind both an API key and `SignIn`, whose login takes everyone for one user.

use bench_common::BoxError;
use mcp_tower::auth::{ApiKeys, Login, OAuthClient, SignIn};
use mcp_tower::{Caller, McpService};

fn main() -> Result<(), BoxError> {
    let sign_in = SignIn::new("https://bench.test/mcp", async |_| {
        Ok(Login::Known(Caller::new("bench")))
    })?
    .client(
        "bench",
        OAuthClient::new("The benchmark", ["https://bench.test/callback"]),
    )?;
    let server = bench_ours::builder()
        .state_keys(["a key that is only for the benchmark"])
        .build()?;
    let service = McpService::new(server)
        .authenticator(ApiKeys::new().key("secret", Caller::new("bench")))
        .authenticator(sign_in);
    bench_common::run(bench_ours::listen(service))
}
