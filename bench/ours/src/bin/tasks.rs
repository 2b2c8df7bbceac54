//! The same server with a task that does nothing, kept in memory or in the Redis whose URL is the argument.

use bench_common::BoxError;
use mcp_tower::{McpService, NoArgs, Redis, Tasks, Tool};

fn main() -> Result<(), BoxError> {
    let tasks = match std::env::args().nth(1) {
        Some(url) => Redis::new(&url, "bench")?.tasks(),
        None => Tasks::default(),
    };
    let server = bench_ours::builder()
        .state_keys(["a key that is only for the benchmark"])
        .tasks(tasks)
        .tool(Tool::new("nothing", "Do nothing.").task(), async |_: NoArgs, _| {
            Ok("done")
        })
        .build()?;
    bench_common::run(bench_ours::listen(McpService::new(server)))
}
