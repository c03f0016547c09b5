"""What a part of the benchmark hands back, the statistics in it, and how it prints as Markdown."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple


class Sample(NamedTuple):
    """One step of one contender."""

    seconds: float
    cpu_seconds: float = math.nan
    size: float = math.nan  # bytes


def median(samples: Iterable[Sample], field: str = "seconds") -> float:
    values = [getattr(sample, field) for sample in samples]
    return statistics.median(values) if values else math.nan


def mean(samples: Iterable[Sample], field: str = "cpu_seconds") -> float:
    values = [getattr(sample, field) for sample in samples]
    return statistics.fmean(values) if values else math.nan


def p99(samples: Iterable[Sample]) -> float:
    """By nearest rank, so of fewer than 100 samples it is the slowest."""
    values = sorted(sample.seconds for sample in samples)
    return values[math.ceil(0.99 * len(values)) - 1] if values else math.nan


def number(value: float) -> str:
    """Three significant digits, or every digit of a larger number. What was not measured is NaN."""
    if not math.isfinite(value):
        return "-"
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(places, 0), 3)}f}"


def ms(seconds: float) -> str:
    return number(1000 * seconds)


def times(samples: Sequence[Sample]) -> str:
    """A cell of "median / p99" in milliseconds."""
    return f"{ms(median(samples))} / {ms(p99(samples))}" if samples else "-"


@dataclasses.dataclass
class Table:
    caption: str
    heads: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.heads, ["---"] * len(self.heads), *self.rows]
        return f"{self.caption}\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


@dataclasses.dataclass
class Target:
    """`values` has one figure for each case that was measured, and every one must be in bounds."""

    what: str
    values: Sequence[float]
    side: Literal["at least", "at most"]
    bound: float
    unit: str  # with its space, if it takes one: "x", " ms"

    def verdict(self) -> str:
        if not self.values or not all(map(math.isfinite, self.values)):
            return "not measured"
        sign = 1 if self.side == "at least" else -1
        met = sum(sign * value >= sign * self.bound for value in self.values)
        if met == len(self.values):
            return "met"
        return f"**missed** in {len(self.values) - met} of {len(self.values)}" if met else (
            "**missed**")

    def row(self) -> list[str]:
        known = sorted(filter(math.isfinite, self.values))
        span = " to ".join(dict.fromkeys(map(number, known[:1] + known[-1:])))
        return [self.what, f"{self.side} {self.bound:g}{self.unit}",
                span + self.unit if known else "-", self.verdict()]


@dataclasses.dataclass
class Report:
    title: str
    targets: list[Target]
    tables: list[Table]


def markdown(heading: str, reports: Sequence[Report]) -> str:
    """Every target in one table, and then each part's own tables."""
    rows = [target.row() for report in reports for target in report.targets]
    blocks = [Table(heading, ["What", "Target", "Measured", "Verdict"], rows).markdown()]
    for report in reports:
        blocks += [f"### {report.title}", *(table.markdown() for table in report.tables)]
    return "\n\n".join(blocks) + "\n"
