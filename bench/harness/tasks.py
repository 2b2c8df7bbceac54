"""The CPU of a whole task, with its database's: an empty one against FastMCP's, and ten steps against DBOS's."""

import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from harness import BenchError, client, databases, report
from harness.load import interleave
from harness.process import Command, Server, serving
from harness.programs import PROGRAMS, WORKSPACE

TASKS = 100


def check(rounds: int) -> bool:
    ours: Command = [PROGRAMS["tasks"].build()]
    fastmcp = _python("fastmcp", WORKSPACE.parent / "tests/interop/fastmcp-requirements.txt")
    dbos = _python("dbos", WORKSPACE / "dbos-steps/requirements.txt")
    sides: dict[str, tuple[Command, Callable[[Server], None]]] = {
        "ours, empty, on Redis": (ours, partial(run_tasks, "nothing")),
        "FastMCP, empty, on Redis": (
            ["env", "FASTMCP_CHECK_FOR_UPDATES=off", fastmcp, WORKSPACE / "fastmcp-tasks/server.py"],
            partial(run_tasks, "nothing"),
        ),
        "ours, ten steps, on Postgres": (ours, partial(run_tasks, "steps")),
        "DBOS, ten steps, on Postgres": ([dbos, WORKSPACE / "dbos-steps/server.py"], _run_workflows),
    }
    with ExitStack() as stack:
        measures = {}
        for name, (command, run) in sides.items():
            database = stack.enter_context(databases.redis() if "Redis" in name else databases.postgres())
            server = stack.enter_context(serving([*command, database.url]))
            measures[name] = partial(cpu_micros, server, database, run, TASKS)
            # The first tasks pay for connections and imports.
            measures[name]()
        costs = interleave(measures, rounds)
    rows = [(name, median(figures)) for name, figures in costs.items()]
    report.table("CPU of the server and of its database for one task, µs", ["", "start, run and fetch"], rows)
    on_redis, of_fastmcp, on_postgres, of_dbos = costs.values()
    verdicts = [
        report.verdict("empty task, ours/FastMCP", on_redis, of_fastmcp, 0.056),
        report.verdict("ten steps, ours/DBOS", on_postgres, of_dbos, 0.33),
    ]
    return all(verdicts)


def cpu_micros(server: Server, database: Server, run: Callable[[Server], None], count: int) -> float:
    """For each of the `count` things that `run` does."""
    before = server.cpu_seconds() + database.cpu_seconds()
    run(server)
    return (server.cpu_seconds() + database.cpu_seconds() - before) / count * 1e6


def run_tasks(tool: str, server: Server) -> None:
    """All the tasks are started first, so that nearly each is fetched only once."""
    with client.connect(server.port) as connection:
        for task in [client.start_task(connection, tool) for _ in range(TASKS)]:
            client.finish_task(connection, task)


def _run_workflows(server: Server) -> None:
    with client.connect(server.port) as connection, connection.makefile() as lines:
        connection.sendall(f"{TASKS}\n".encode())
        if lines.readline().strip() != str(TASKS):
            raise BenchError("some of DBOS's workflows did not finish")


def _python(name: str, requirements: Path) -> Path:
    folder = WORKSPACE / "target" / name
    subprocess.run(["python3", "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--requirement", requirements], check=True)
    return folder / "bin/python"
