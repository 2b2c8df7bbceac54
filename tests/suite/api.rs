//! What programs rely on without a signature saying so: the types that can be shared or copied, and the futures that
//! can be spawned. If one of these stops holding, this module stops compiling.

use std::fmt::Debug;

use mcp_tower::apps::App;
use mcp_tower::events::{Audience, Events};
use mcp_tower::tasks::{Record, TaskInfo};
use mcp_tower::{Catalog, Change, Context, Folder, Next, Progress, Reply, Server, Skills, Tasks, WithText};

const fn is_sent<T: Send + Debug>() {}
const fn is_shared<T: Send + Sync + Debug>() {}
const fn is_shared_and_cloned<T: Send + Sync + Debug + Clone>() {}

const _: () = {
    is_sent::<Catalog>();
    is_shared::<Tasks>();
    is_shared_and_cloned::<(
        App,
        Change,
        TaskInfo,
        Folder,
        Next<'_>,
        Record,
        Reply,
        Skills,
        WithText<u8>,
    )>();
};

const _: fn(Server, Context, Next<'_>) = |server, cx, next| {
    fn can_be_spawned(_: impl Future + Send) {}

    can_be_spawned(server.complete_task("", 1));
    can_be_spawned(server.fail_task("", ""));
    can_be_spawned(server.report_task_progress("", Progress::new(1)));
    can_be_spawned(cx.call_tool("", ()));
    can_be_spawned(cx.become_task());
    can_be_spawned(cx.emit("", Audience::everyone(), ()));
    can_be_spawned(Events::new().emit("", Audience::everyone(), ()));
    can_be_spawned(cx.step("", || async { Ok(1) }));
    can_be_spawned(cx.delegate::<u8, _, _>(|_| async { Ok(()) }));
    can_be_spawned(next.run_with(()));
    can_be_spawned(mcp_tower::tasks::work(server, async {}));
};
