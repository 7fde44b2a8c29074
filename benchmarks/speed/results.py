"""The benchmark's tables, and its ratios beside their targets."""

import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.speed.workload import THRESHOLD, vectors
from krites_core.indexes.memory import MemoryIndex

CALLERS = (1, 8, 64)


@dataclass
class Result:
    name: str
    size: int
    fill_seconds: float = math.nan
    open_seconds: float = math.nan
    seconds: dict[str, list[float]] = field(default_factory=dict)
    rates: dict[int, list[float]] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    problem: str = ""

    def ms(self, ask: str = "semantic", percentile: float = 50) -> float:
        seconds = self.seconds.get(ask)
        return 1_000 * float(np.percentile(seconds, percentile)) if seconds else math.nan

    def rate(self, callers: int) -> float:
        return statistics.median(self.rates.get(callers, [math.nan]))


def _recall(work: Path) -> tuple[int, int]:
    """Of unseen questions that exact search finds a hit for, how many the index does too."""
    stored, index = np.asarray(vectors(work, "stored")), MemoryIndex()
    index.add("all", range(len(stored)), stored)
    unseen = np.concatenate([vectors(work, "fresh"), vectors(work, "backlog")])
    best = np.concatenate([(part @ stored.T).max(axis=1) for part in np.array_split(unseen, 24)])
    hits = unseen[best >= THRESHOLD]
    return sum(bool(index.search("all", row, THRESHOLD, 1)) for row in hits), len(hits)


def _ratios(measured: list[Result]) -> list[tuple[str, float, str, float]]:
    def of(name: str, size: int = 10_000) -> Result:
        return next((r for r in measured if (r.name, r.size) == (name, size)), Result(name, size))

    def fastest(*names: str) -> float:
        return min((of(name).ms() for name in names if of(name).seconds), default=math.nan)

    ours, large, floor = of("Krites"), of("Krites", 100_000), of("floor")
    idle, slow, saturated = (of(f"Krites, {how}") for how in ("no judge", "2 s judge", "saturated"))
    ships = fastest("GPTCache", "Chroma")
    same = fastest("GPTCache, same embedder", "Chroma, same embedder")
    invoked = of("Krites, invoke").ms("exact") / of("SQLiteCache, invoke").ms("exact")
    return [
        ("semantic hit / floor", ours.ms() / floor.ms(), "<=", 1.25),
        ("miss plus write / floor", ours.ms("miss") / floor.ms("miss"), "<=", 1.4),
        ("fastest peer as it ships / Krites", ships / ours.ms(), ">=", 3),
        ("the same, / Krites on int8", ships / of("Krites, int8").ms(), ">=", 3),
        ("fastest peer on the same embedder / Krites", same / ours.ms(), ">=", 1),
        ("exact hit through invoke / SQLiteCache", invoked, "<=", 1),
        ("100,000 entries / 10,000", large.ms() / ours.ms(), "<=", 1.2),
        ("10,000 scopes / one", of("Krites, 10,000 scopes").ms() / ours.ms(), "<=", 1.2),
        ("median, 2 s judge / no judge", slow.ms() / idle.ms(), "<=", 1.1),
        ("p99, 2 s judge / no judge", slow.ms(percentile=99) / idle.ms(percentile=99), "<=", 1.1),
        (
            "p99, saturated / no judge",
            saturated.ms(percentile=99) / idle.ms(percentile=99),
            "<=",
            1.2,
        ),
        ("throughput, 64 callers / one", ours.rate(64) / ours.rate(1), ">=", 1.3),
        ("peak MB at 100,000", large.notes.get("peak MB", math.nan), "<=", 500),
        ("time to open / to fill, at 100,000", large.open_seconds / large.fill_seconds, "<=", 0.1),
    ]


def _number(value: float, digits: int = 2) -> str:
    return "" if math.isnan(value) else f"{value:,.{digits}f}"


def show(measured: list[Result], work: Path) -> None:
    asks = ("exact", "semantic", "miss")
    times = Table("entries", "cache", *(f"{ask} ms: median, p99" for ask in asks), box=box.MARKDOWN)
    for heading in ("open s", "fill s", "per second at 1, 8, 64 callers", "notes"):
        times.add_column(heading)
    for result in measured:
        counts = {"timed": len(result.seconds.get("semantic", []))} | result.notes
        times.add_row(
            f"{result.size:,}",
            result.name,
            *(f"{_number(result.ms(ask))} {_number(result.ms(ask, 99))}" for ask in asks),
            _number(result.open_seconds, 1),
            _number(result.fill_seconds, 0),
            " ".join(_number(result.rate(callers), 0) for callers in CALLERS),
            result.problem or ", ".join(f"{name} {count:,}" for name, count in counts.items()),
        )
    found, hits = _recall(work)
    recall = (f"% of exact search's {hits:,} hits found at 100,000", 100 * found / hits, ">=", 99.5)
    targets = Table("measure", "result", "target", "met", box=box.MARKDOWN)
    for name, value, side, target in [*_ratios(measured), recall]:
        met = value <= target if side == "<=" else value >= target
        verdict = "not run" if math.isnan(value) else "yes" if met else "NO"
        targets.add_row(name, _number(value), f"{side} {target}", verdict)
    Console(width=320, markup=False).print(times, targets)
