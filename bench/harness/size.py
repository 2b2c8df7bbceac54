"""What each server costs to build and to ship."""

import os
import shutil
import subprocess

from harness import report
from harness.programs import PROGRAMS, Program, cargo

MAX_MEGABYTES = 11
MAX_BUILD_RATIO = 2.0


def check(names: list[str]) -> bool:
    cargo("fetch")
    plain = [name for name in names if PROGRAMS[name].binary == PROGRAMS[name].package and not PROGRAMS[name].commit]
    figures = {name: _measure(PROGRAMS[name]) for name in plain}
    rows = [(name, *row) for name, row in figures.items()]
    report.table("Release build with thin LTO", ["", "stripped binary, MB", "crates", "clean build, CPU s"], rows)
    verdicts = []
    if ours := figures.get("ours"):
        verdicts.append(report.verdict("stripped binary, MB", [ours[0]], [1], MAX_MEGABYTES))
        if rmcp := figures.get("rmcp"):
            verdicts.append(report.verdict("clean build, ours/rmcp", [ours[2]], [rmcp[2]], MAX_BUILD_RATIO))
    return all(verdicts)


def _measure(program: Program) -> tuple[float, int, float]:
    shutil.rmtree(program.target, ignore_errors=True)
    before = _cpu_seconds()
    binary = program.build()
    seconds = _cpu_seconds() - before
    stripped = program.target / "stripped"
    subprocess.run(["strip", "-o", stripped, binary], check=True)
    return stripped.stat().st_size / 1e6, _crates(program), seconds


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _crates(program: Program) -> int:
    """Everything compiled for the program, macros and build scripts' dependencies included, but not the benchmark."""
    tree = cargo("tree", "--package", program.package, "--edges=normal,build", "--prefix=none")
    return len({tuple(line.split()[:2]) for line in tree.splitlines() if not line.startswith("bench-")})
