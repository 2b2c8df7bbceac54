"""The command line."""

import argparse
import shutil
import signal
import sys
from collections.abc import Iterable
from pathlib import Path

from harness import (
    BenchError,
    catalogs,
    compare,
    functions,
    importing,
    instructions,
    scaling,
    size,
    stored,
    targets,
    tasks,
    throughput,
)
from harness.client import ERAS
from harness.process import CORES
from harness.programs import CATALOGS, PROGRAMS, SCALING
from harness.workloads import POLL, WORKLOADS


def main() -> int:
    args = _parser().parse_args()
    # Unwind on SIGTERM too, so that no server outlives the run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if _run(args) else 1
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _run(args: argparse.Namespace) -> bool:
    servers = [name for name in PROGRAMS if name in args.servers]
    if args.size:
        return size.check(servers)
    if args.functions:
        functions.show(args.rounds or 31)
        return True
    if args.catalogs:
        catalogs.show(CATALOGS.build())
        return True
    if args.instructions:
        instructions.show(servers, args.eras, args.workloads)
        return True
    if args.tasks:
        return tasks.check(args.rounds or 5)
    if args.stored:
        return stored.check(args.rounds or 5)
    if args.throughput:
        throughput.show(args.rounds or 5)
        return True
    if args.openapi:
        importing.show(args.openapi, args.rounds or 5)
        return True

    if len(CORES) < 2 or not all(map(shutil.which, ["wrk", "taskset", "timeout"])):
        raise BenchError("the benchmark needs two cores, wrk, taskset and timeout")
    if args.scaling is not None:
        setup = scaling.Setup(PROGRAMS["ours"].build(), SCALING.build(), args.rounds or 5, args.seconds or 1)
        for study in args.scaling or scaling.STUDIES:
            scaling.STUDIES[study](setup)
        return True

    if servers == ["floor"]:
        raise BenchError("the floor needs another server, whose answers give it their size")
    # A shared machine changes speed within seconds, so many short rounds compare better than a few long ones.
    figures = compare.measure(servers, args.eras, args.workloads, args.rounds or 31, args.seconds or 0.25)
    compare.show(figures, servers, args.eras, args.workloads)
    return not args.check or targets.check(figures, args.eras)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Compare this library's server CPU per request with its peers'.")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="also exit with 1 if a target is missed")
    mode.add_argument("--size", action="store_true", help="measure binary size, crate count and clean build time")
    mode.add_argument("--functions", action="store_true", help="measure the size and the start of the Lambda examples")
    mode.add_argument("--catalogs", action="store_true", help="measure the costs of catalogs and search")
    mode.add_argument("--instructions", action="store_true", help="count instructions with valgrind, in place of time")
    mode.add_argument("--tasks", action="store_true", help="check the CPU of a task against FastMCP's and DBOS's")
    mode.add_argument("--stored", action="store_true", help="check what tasks and events cost in a full database")
    mode.add_argument("--throughput", action="store_true", help="measure tasks a second, beside graphile_worker")
    mode.add_argument("--openapi", type=Path, metavar="FILE", help="measure the import of a document in JSON")
    mode.add_argument(
        "--scaling",
        nargs="*",
        choices=scaling.STUDIES,
        metavar="STUDY",
        help=f"measure how this library's costs grow: all, or some of {', '.join(scaling.STUDIES)}",
    )

    def subset(flag: str, names: Iterable[str]) -> None:
        every = list(names)
        parser.add_argument(flag, nargs="+", choices=every, default=every, metavar="NAME", help=", ".join(every))

    subset("--servers", PROGRAMS)
    subset("--workloads", [*WORKLOADS, POLL, compare.START])
    subset("--eras", ERAS)
    parser.add_argument("--rounds", type=_rounds, help="rounds for each median (comparison, --functions: 31; else 5)")
    parser.add_argument("--seconds", type=_seconds, help="load for each figure in each round (0.25, or 1)")
    return parser


def _rounds(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number, at least 1")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0.1 <= float(text) <= 600:
        raise argparse.ArgumentTypeError("expected a number from 0.1 to 600")
    return float(text)
