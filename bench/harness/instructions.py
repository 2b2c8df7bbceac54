"""Instructions for each workload, and for a call among few tools and among many."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from harness import BenchError, client, compare, report, scaling
from harness.callgrind import Counter, counted
from harness.compare import START, Cell
from harness.load import Load
from harness.programs import PROGRAMS, SCALING
from harness.workloads import WORKLOADS

CALLS = 200
WARM_UP = 10


def show(names: list[str], eras: list[str], workloads: list[str]) -> None:
    for era in eras:
        counts = _measure(names, era, workloads)
        rows = [[name, *(counts.get(Cell(era, workload, name)) for workload in workloads)] for name in names]
        report.table(f"Instructions per request, revision {client.ERAS[era]}", ["", *workloads], rows)
    growth = {kind: [_among(kind, count) for count in scaling.COUNTS] for kind in ("tools", "templates")}
    header = ["", *(f"{count:,}" for count in scaling.COUNTS)]
    report.table(
        "Instructions for a call of the last definition", header, [[kind, *row] for kind, row in growth.items()]
    )


def _measure(names: list[str], era: str, workloads: list[str]) -> dict[Cell, int]:
    counts = {}
    with ExitStack() as stack:
        counters = {name: stack.enter_context(counted([PROGRAMS[name].build()])) for name in names}
        for name, counter in counters.items():
            if compare.is_measured(Cell(era, START, name)):
                counts[Cell(era, START, name)] = _start(name, counter, era)
        servers = {name: counter.server for name, counter in counters.items()}
        for workload in workloads:
            if workload != START:
                for name, load in compare.loads(servers, era, workload).items():
                    counts[Cell(era, workload, name)] = _each(counters[name], load)
    return counts


def _start(name: str, counter: Counter, era: str) -> int:
    """From the start of the process to its first answer."""
    add = WORKLOADS["add"]
    request = client.request(era, add.method, add.params, PROGRAMS[name].headers)
    if name == "floor":
        client.send(counter.server.port, replace(request, path="/128"))
    else:
        client.verify(client.send(counter.server.port, request), add.accepts)
    return counter.so_far()


def _among(kind: str, count: int) -> int:
    with counted([SCALING.build(), kind, str(count)]) as counter:
        server = counter.server
        return _each(counter, Load(server, *client.rehearse(server.port, "modern", scaling.last(kind, count))))


def _each(counter: Counter, load: Load) -> int:
    with client.connect(load.server.port) as connection:

        def repeat(times: int) -> None:
            for _ in range(times):
                if client.exchange(connection, load.request).wire_size != load.answer.wire_size:
                    raise BenchError("an answer differs from the verified one")

        repeat(WARM_UP)
        return counter.during(partial(repeat, CALLS)) // CALLS
