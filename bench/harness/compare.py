"""The comparison with the peers and the floor."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import client, report, sign_in
from harness.load import Load, interleave, medians
from harness.process import Server, serving, start_millis
from harness.programs import PROGRAMS
from harness.workloads import POLL, WORKLOADS

START = "start"
STARTS_PER_ROUND = 4
WARM_UP_SECONDS = 0.1


class Cell(NamedTuple):
    era: str
    workload: str
    server: str


Figures = dict[Cell, list[float]]
"""One figure from each round."""


def is_measured(cell: Cell) -> bool:
    return cell.workload in PROGRAMS[cell.server].workloads and (cell.workload, cell.era) != (POLL, "legacy")


def measure(names: list[str], eras: list[str], workloads: list[str], rounds: int, seconds: float) -> Figures:
    """Microseconds of CPU per request, or for `START` milliseconds to the first answer."""
    binaries = {name: PROGRAMS[name].build() for name in names}
    figures: Figures = {}
    if START in workloads:
        starts = {
            Cell(era, START, name): _start(name, binaries[name], era)
            for era in eras
            for name in names
            if is_measured(Cell(era, START, name))
        }
        figures |= interleave(starts, rounds * STARTS_PER_ROUND)
    # One workload at a time: among the others, even the floor's list can cost twice what it does alone.
    for workload in [workload for workload in workloads if workload != START]:
        cells = [Cell(era, workload, name) for era in eras for name in names]
        costs = {cell: partial(_cpu_micros, cell, binaries, seconds) for cell in cells if _servers(cell, names)}
        figures |= interleave(costs, rounds)
    return figures


def _servers(cell: Cell, names: list[str]) -> list[str]:
    """Those that must run for a cell, or none if it has no figure. The floor needs another, whose answer it copies."""
    if not is_measured(cell):
        return []
    if cell.server != "floor":
        return [cell.server]
    models = [name for name in names if name != "floor" and is_measured(cell._replace(server=name))]
    return ["floor", models[0]] if models else []


def _cpu_micros(cell: Cell, binaries: dict[str, Path], seconds: float) -> float:
    """In a new process, since where its memory happens to lie makes each one faster or slower for all of its life."""
    names = _servers(cell, list(binaries))
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving([binaries[name]])) for name in names}
        load = loads(servers, cell.era, cell.workload)[cell.server]
        load.run(WARM_UP_SECONDS)
        return load.cpu_micros(seconds)


def show(figures: Figures, names: list[str], eras: list[str], workloads: list[str]) -> None:
    header = ["", *(f"{workload}, ms" if workload == START else workload for workload in workloads)]
    costs = medians(figures)
    for era in eras:
        rows = [[name, *(costs.get(Cell(era, workload, name)) for workload in workloads)] for name in names]
        report.table(f"Server CPU per request, µs, revision {client.ERAS[era]}", header, rows)


def loads(servers: dict[str, Server], era: str, workload: str) -> dict[str, Load]:
    """The request and the verified answer of each server that is measured on this workload."""
    found = {}
    for name, server in servers.items():
        if name != "floor" and is_measured(Cell(era, workload, name)):
            prepared = client.prepare(server.port, workload)
            headers = sign_in.bearer(server.port) if PROGRAMS[name].signs_in else PROGRAMS[name].headers
            found[name] = Load(server, *client.rehearse(server.port, era, prepared, headers))
    if found and (floor := servers.get("floor")) and is_measured(Cell(era, workload, "floor")):
        # The floor takes the same request and answers in as many bytes as ours, or as the first peer without it.
        model = next(iter(found.values()))
        request = replace(model.request, path=f"/{len(model.answer.body)}")
        found["floor"] = Load(floor, request, client.send(floor.port, request))
    return found


def _start(name: str, binary: Path, era: str) -> Callable[[], float]:
    add = WORKLOADS["add"]
    request = client.request(era, add.method, add.params, PROGRAMS[name].headers)
    if name == "floor":
        return partial(start_millis, [binary], replace(request, path="/128"), lambda _: None)
    return partial(start_millis, [binary], request, partial(client.verify, accepts=add.accepts))
