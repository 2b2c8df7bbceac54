"""Tables in Markdown, ready for the manual."""

from collections.abc import Iterable, Sequence
from statistics import median

Row = Sequence[str | float | None]


def table(title: str, header: Sequence[str], rows: Iterable[Row]) -> None:
    """Print a table whose first column is a label and whose others are figures."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *(":".rjust(width, "-") for width in widths)])
    print(title, end="\n\n")
    for label, *figures in lines:
        print("|", " | ".join([label.ljust(first), *map(str.rjust, figures, widths)]), "|")
    print(flush=True)


def verdict(name: str, costs: Sequence[float], baselines: Sequence[float], at_most: float) -> bool:
    """Print whether the median of the rounds' own ratios meets a target."""
    ratio = median(cost / baseline for cost, baseline in zip(costs, baselines, strict=True))
    print(f"{'PASS' if ratio <= at_most else 'FAIL'}: {name} {ratio:.3f}, at most {at_most}", flush=True)
    return ratio <= at_most


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"
