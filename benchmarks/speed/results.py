"""The benchmark's tables, and its ratios beside their targets."""

import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.speed.workload import THRESHOLD, Workload
from krites_core.search.indexes.memory import MemoryIndex

CALLERS = (1, 8, 64)
_RECALL_QUESTIONS = 1_500


@dataclass
class Result:
    """`seconds` has an item for each request, in an order that all contenders share."""

    name: str
    size: int
    open_seconds: float = math.nan
    seconds: dict[str, list[float | None]] = field(default_factory=dict)
    rates: dict[int, list[float]] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    problem: str = ""

    def timed(self, ask: str) -> list[float]:
        return [seconds for seconds in self.seconds.get(ask, []) if seconds]

    def ms(self, ask: str, percentile: float) -> float:
        seconds = self.timed(ask)
        return 1_000 * float(np.percentile(seconds, percentile)) if seconds else math.nan

    def over(self, other: "Result", ask: str = "semantic", percentile: float = 50) -> float:
        """The ratio of the two's times, on the questions that both were timed on."""
        pairs = zip(self.seconds.get(ask, []), other.seconds.get(ask, []), strict=False)
        if not (both := [pair for pair in pairs if all(pair)]):
            return math.nan
        ours, theirs = np.percentile(np.array(both), percentile, axis=0)
        return float(ours / theirs)

    def rate(self, callers: int) -> float:
        return statistics.median(self.rates.get(callers, [math.nan]))


def _recall(work: Path, size: int) -> tuple[int, int]:
    """Of unseen questions that exact search finds a hit for, how many get that very hit."""
    workload, index, start = Workload.load(work), MemoryIndex(compact=True), 0
    known = workload.vectors(work)
    unseen = np.array([known[question] for question in workload.fresh[:_RECALL_QUESTIONS]])
    best, nearest = np.full(len(unseen), -1.0), np.zeros(len(unseen), int)
    for _, rows in workload.generated(size, work):
        cosines = rows @ unseen.T
        nearest = np.where(cosines.max(axis=0) > best, start + cosines.argmax(axis=0), nearest)
        best = np.maximum(best, cosines.max(axis=0))
        index.add("all", range(start, start := start + len(rows)), rows)
    hits = (best >= THRESHOLD).nonzero()[0]
    # A lookup takes four rows from the index, and ranks them by their exact cosines.
    found = (nearest[at] in dict(index.search("all", unseen[at], THRESHOLD, 4)) for at in hits)
    return sum(found), len(hits)


def _ratios(measured: list[Result]) -> list[tuple[str, float, str, float]]:
    def of(name: str, size: int = 10_000) -> Result:
        return next((r for r in measured if (r.name, r.size) == (name, size)), Result(name, size))

    ours, floor, phrased = of("Krites"), of("floor"), "wordings an entry"
    invoked = of("Krites, invoke").over(of("SQLiteCache, invoke"), "exact")
    saturated = of("Krites, saturated").over(of("Krites, no judge"), percentile=99)
    audiences = of("audiences", 500).over(of("audiences", 1), "curated")
    return [
        ("semantic hit / floor", ours.over(floor), "<=", 1.15),
        ("learned hit / floor", ours.over(floor, "learned"), "<=", 1.15),
        ("miss plus write / floor", ours.over(floor, "miss"), "<=", 1.25),
        ("Chroma with sentence-transformers / Krites", of("Chroma").over(ours), ">=", 3),
        ("Chroma on the same embedder / Krites", of("Chroma, same embedder").over(ours), ">=", 1.1),
        ("exact hit through invoke / SQLiteCache", invoked, "<=", 0.8),
        ("p99, judge saturated / no judge", saturated, "<=", 1.25),
        ("1,000,000 entries / 10,000", of("Krites", 1_000_000).over(ours), "<=", 1.5),
        ("peak MB at 100,000", of("Krites", 100_000).notes.get("peak MB", math.nan), "<=", 400),
        ("10,000 scopes / one", of("Krites, a scope each").over(ours), "<=", 1.2),
        ("130 wordings an entry / one", of(phrased, 130).over(of(phrased, 1)), "<=", 1.2),
        ("1,000 wordings an entry / one", of(phrased, 1_000).over(of(phrased, 1)), "<=", 1.2),
        ("500 audiences / one", audiences, "<=", 1.2),
    ]


def _number(value: float, digits: int = 2) -> str:
    return "" if math.isnan(value) else f"{value:,.{digits}f}"


def show(measured: list[Result], work: Path) -> None:
    asks = ("exact", "semantic", "curated", "learned", "miss")
    times = Table("cache", "size", *(f"{ask} ms: median, p99" for ask in asks), box=box.MARKDOWN)
    for heading in ("open s", "per second at 1, 8, 64 callers", "notes"):
        times.add_column(heading)
    for result in measured:
        notes = [
            f"{ask} {len(result.timed(ask))}/{len(sent)}" for ask, sent in result.seconds.items()
        ]
        notes += [f"{name} {count:,}" for name, count in result.notes.items()]
        times.add_row(
            result.name,
            f"{result.size:,}",
            *(f"{_number(result.ms(ask, 50))} {_number(result.ms(ask, 99))}" for ask in asks),
            _number(result.open_seconds, 1),
            " ".join(_number(result.rate(callers), 0) for callers in CALLERS),
            result.problem or ", ".join(notes),
        )
    size = max(10_000, *(result.size for result in measured))
    found, hits = _recall(work, size)
    recall = (f"% of exact search's {hits:,} hits found at {size:,}", 100 * found / hits, ">=", 99)
    targets = Table("measure", "result", "target", "met", box=box.MARKDOWN)
    for name, value, side, target in [*_ratios(measured), recall]:
        met = value <= target if side == "<=" else value >= target
        verdict = "not run" if math.isnan(value) else "yes" if met else "NO"
        targets.add_row(name, _number(value), f"{side} {target}", verdict)
    Console(width=360, markup=False).print(times, targets)
