"""What catalogs and search cost: memory for many tenants, and instructions for a call and a search."""

import json
import tempfile
from functools import partial
from pathlib import Path

from harness import client, corpus, report
from harness.callgrind import counted
from harness.process import Command, serving
from harness.workloads import WORKLOADS, Json, Workload

TENANTS = 10_000
ROUNDS = 5
ITEMS_PER_TENANT = 10
# The default of `max_cached_items` is 20,000, in which each catalog counts as one more item.
CACHED_ITEMS = 20_000 // (ITEMS_PER_TENANT + 1) * ITEMS_PER_TENANT
CALLS = 300
SEARCHES = 50
WARM_UP = 10

Call = tuple[client.Request, Workload]


def show(program: Path) -> None:
    _memory(program)
    _cached_call(program)
    _search(program)


def _memory(program: Path) -> None:
    calls = [_call("modern", WORKLOADS["add"], tenant) for tenant in range(TENANTS)]
    with serving([program, "tenants", str(TENANTS)]) as server:
        # The first call pays for what is set up only once.
        _make(server.port, calls[:1])
        before = server.resident_bytes()
        after = []
        for _ in range(ROUNDS):
            _make(server.port, calls)
            after.append(server.resident_bytes())
    rows = [("first call", before // 1024), *((f"round {n}", size // 1024) for n, size in enumerate(after, 1))]
    rows.append(("bytes for each cached item", (after[-1] - before) // CACHED_ITEMS))
    report.table(f"Resident memory with {TENANTS:,} tenants, KiB", ["after", ""], rows)


def _cached_call(program: Path) -> None:
    rows = []
    for era, revision in client.ERAS.items():
        calls = [_call(era, WORKLOADS["add"], tenant=0)] * CALLS
        [fixed] = _instructions([program, "fixed", "1"], [calls])
        [cached] = _instructions([program, "tenants", "1"], [calls])
        rows.append((revision, fixed, cached, f"{cached / fixed:.3f}"))
    report.table("Instructions for a small call", ["", "fixed", "in a cached catalog", "ratio"], rows)


def _search(program: Path) -> None:
    batches = []
    for era in client.ERAS:
        batches.append([_call(era, WORKLOADS["add"])] * CALLS)
        batches += [
            [_call(era, _finding(query)) for query in corpus.queries(form, SEARCHES)] for form in corpus.QUERIES
        ]
    tools = corpus.tools()
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(tools, file)
        file.flush()
        counts = iter(_instructions([program, "search", file.name], batches))
    for revision in client.ERAS.values():
        small = next(counts)
        rows = [("a small call", small, 1.0)]
        for form in corpus.QUERIES:
            count = next(counts)
            rows.append((form, count, count / small))
        report.table(f"A search of {len(tools):,} tools, {revision}", ["", "instructions", "small calls"], rows)


def _finding(query: corpus.Query) -> Workload:
    def accepts(result: Json) -> bool:
        names = [tool["name"] for tool in result["structuredContent"]["tools"]]
        return len(names) == 5 and query.tool in names

    return Workload("tools/call", {"name": "search_tools", "arguments": {"query": query.text}}, accepts)


def _call(era: str, workload: Workload, tenant: int | None = None) -> Call:
    headers = {} if tenant is None else {"Authorization": f"Bearer key-{tenant}"}
    return client.request(era, workload.method, workload.params, headers), workload


def _make(port: int, calls: list[Call]) -> None:
    with client.connect(port) as connection:
        for request, workload in calls:
            client.verify(client.exchange(connection, request), workload.accepts)


def _instructions(command: Command, batches: list[list[Call]]) -> list[int]:
    """The server's mean instructions for a call of each batch, once it is warm."""
    with counted(command) as counter:
        for batch in batches:
            _make(counter.server.port, batch[:WARM_UP])
        return [counter.during(partial(_make, counter.server.port, batch)) // len(batch) for batch in batches]
