"""How many empty tasks one Postgres takes and finishes in a second, beside graphile_worker's jobs."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import NamedTuple

from harness import BenchError, client, databases, report
from harness.databases import Database
from harness.load import interleave
from harness.process import Server, serving
from harness.programs import GRAPHILE_WORKER, PROGRAMS, Program

# Each client is a tenant, and starts as many tasks as one caller may have unfinished.
CLIENTS, EACH = 20, 100
DEADLINE = 60


class Side(NamedTuple):
    program: Program
    arguments: list[str]
    accepted: bytes
    """What the answer to a request holds once its work is stored."""
    unfinished: str
    """A query for whether any work has not succeeded yet."""


SIDES = {
    # With an origin for webhooks, the program tells tenants apart. It is sent nothing.
    "ours": Side(
        PROGRAMS["tasks"],
        [f"http://{client.HOST}:9"],
        b'"taskId"',
        "select exists (select from mcp.jobs where status <> 'completed')",
    ),
    "graphile_worker": Side(GRAPHILE_WORKER, [], b"added", "select exists (select from graphile_worker.jobs)"),
}


def show(rounds: int) -> None:
    binaries = {name: side.program.build() for name, side in SIDES.items()}
    with ExitStack() as stack:
        measures = {}
        for name, side in SIDES.items():
            database = stack.enter_context(databases.postgres())
            server = stack.enter_context(serving([binaries[name], database.url, *side.arguments]))
            measures[name] = partial(_per_second, side, server, database)
            measures[name]()
        rates = interleave(measures, rounds)
    rows = [(name, median(figures)) for name, figures in rates.items()]
    report.table(f"Empty tasks from {CLIENTS} clients, from request to finish", ["", "in a second"], rows)


def _per_second(side: Side, server: Server, database: Database) -> float:
    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(partial(_start, side, server), range(CLIENTS)))
    while database.sql(side.unfinished) != "f":
        if time.perf_counter() - began > DEADLINE:
            raise BenchError("some tasks did not finish")
        time.sleep(0.05)
    return CLIENTS * EACH / (time.perf_counter() - began)


def _start(side: Side, server: Server, tenant: int) -> None:
    sent = client.request("modern", "tools/call", {"name": "nothing", "arguments": {}}, {"X-Tenant": str(tenant)})
    with client.connect(server.port) as connection:
        for _ in range(EACH):
            if side.accepted not in (answer := client.exchange(connection, sent)).body:
                raise BenchError(f"a task was refused: {answer.body!r:.300}")
