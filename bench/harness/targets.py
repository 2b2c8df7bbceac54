"""The ratios that this library is held to, in every era."""

from statistics import median
from typing import NamedTuple

from harness import report
from harness.compare import START, Cell, Figures


class Target(NamedTuple):
    workload: str
    server: str
    baseline: str
    at_most: float

    def __str__(self) -> str:
        return f"{self.workload} {self.server}/{self.baseline}"

    def ratio(self, figures: Figures, era: str) -> float | None:
        """The median of each round's own ratio, which a change in the machine's speed between rounds does not move."""
        costs = figures.get(Cell(era, self.workload, self.server))
        baselines = figures.get(Cell(era, self.workload, self.baseline))
        if not costs or not baselines:
            return None
        return median(cost / baseline for cost, baseline in zip(costs, baselines, strict=True))


TARGETS = [
    Target("add", "ours", "release", 0.85),
    Target("add", "ours", "rmcp", 0.45),
    Target("order", "ours", "rmcp", 0.4),
    Target("echo", "ours", "rmcp", 0.6),
    Target("list", "ours", "rmcp", 0.18),
    Target(START, "ours", "rmcp", 1.15),
    Target("add", "signed-in", "keyed", 1.2),
]


def check(figures: Figures, eras: list[str]) -> bool:
    """Print the ratios, ending with a line that has each target's worst. True if some were measured and all hold."""
    ratios = {target: [ratio for era in eras if (ratio := target.ratio(figures, era))] for target in TARGETS}
    ratios = {target: found for target, found in ratios.items() if found}
    if not ratios:
        print("FAIL: this selection measures no target")
        return False

    rows = [
        [str(target), *(_shown(target.ratio(figures, era)) for era in eras), _shown(target.at_most)]
        for target in ratios
    ]
    report.table("Targets", ["", *eras, "at most"], rows)
    missed = [target for target, found in ratios.items() if max(found) > target.at_most]
    summary = ", ".join(
        f"{target} {max(found):.3f} {'>' if target in missed else '<='} {target.at_most:.3g}"
        for target, found in ratios.items()
    )
    print(f"{'FAIL' if missed else 'PASS'}, {len(ratios) - len(missed)} of {len(TARGETS)} targets met: {summary}")
    return not missed


def _shown(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.3f}"
