"""The benchmark's tables, as docs/figures.md has them."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import THRESHOLD, Workload
from krites_core.search.indexes.memory import MemoryIndex

CALLERS = {
    "1 thread": ("throughput", 1),
    "64 threads": ("throughput", 64),
    "32 async callers": ("async_throughput", 32),
}
_ASKS = {"exact": "exact hit", "semantic": "semantic hit", "learned": "learned hit"}
_ASKS |= {"miss": "miss plus write"}
_RECALL_QUESTIONS = 1_500


@dataclass
class Result:
    """`seconds` has an item for each request, in an order that all contenders share."""

    name: str
    size: int
    open_seconds: float = math.nan
    seconds: dict[str, list[float | None]] = field(default_factory=dict)
    rates: dict[str, list[float]] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    stages: dict[str, dict[str, float]] = field(default_factory=dict)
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

    def rate(self, callers: str) -> float:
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


def _named(measured: list[Result], name: str, size: int = 10_000) -> Result:
    return next((r for r in measured if (r.name, r.size) == (name, size)), Result(name, size))


def _stages(measured: list[Result]) -> dict[str, dict[str, float]]:
    """By column, each stage's part of that ratio."""
    of, columns = functools.partial(_named, measured), {}
    for ours, other in (("Krites", "stock embedding"), ("KritesCache", "SQLiteCache")):
        for ask, shares in of(f"{ours} by stage").stages.items():
            ratio = of(ours).over(of(other), ask)
            columns[f"{_ASKS[ask]} / {other}"] = {at: ratio * part for at, part in shares.items()}
    return columns


def _ratios(measured: list[Result]) -> dict[str, float]:
    of = functools.partial(_named, measured)
    ours, floor, chroma = of("Krites"), of("stock embedding"), of("Chroma, same embedder")
    phrased, other = "wordings an entry", of("other Krites")
    return {
        **{f"{name} / stock embedding": ours.over(floor, ask) for ask, name in _ASKS.items()},
        "Chroma, same embedder / Krites": chroma.over(ours),
        "Chroma, sentence-transformers / Krites": of("Chroma, sentence-transformers").over(ours),
        "KritesCache / SQLiteCache": of("KritesCache").over(of("SQLiteCache"), "exact"),
        **{f"hits a second at {at} / Chroma's": ours.rate(at) / chroma.rate(at) for at in CALLERS},
        "100,000 entries / 10,000": of("Krites", 100_000).over(ours),
        "1,000,000 entries / 10,000": of("Krites", 1_000_000).over(ours),
        "p99, judge saturated / no judge": of("Krites, saturated").over(
            of("Krites, no judge"), percentile=99
        ),
        "10,000 scopes / one": of("Krites, a scope each").over(ours),
        "130 wordings an entry / one": of(phrased, 130).over(of(phrased, 1)),
        "1,000 wordings an entry / one": of(phrased, 1_000).over(of(phrased, 1)),
        "500 audiences / one": of("audiences", 500).over(of("audiences", 1), "curated"),
        **{f"other {name} / stock embedding": other.over(floor, at) for at, name in _ASKS.items()},
        "other KritesCache / SQLiteCache": of("other KritesCache").over(of("SQLiteCache"), "exact"),
    }


def _number(value: float, digits: int = 2) -> str:
    return "" if math.isnan(value) else f"{value:,.{digits}f}"


def _print(*rows: Sequence[str]) -> None:
    """A Markdown table, without the rows that have no figure."""
    heading, *body = rows
    for row in (heading, ["---"] * len(heading), *(row for row in body if any(row[1:]))):
        print("|", " | ".join(row), "|")
    print()


def show(measured: list[Result], work: Path, *, recall: bool) -> None:
    def name(result: Result) -> str:
        return result.name + ("" if result.size == 10_000 else f" at {result.size:,}")

    def ms(result: Result, ask: str) -> str:
        median, p99 = result.ms(ask, 50), result.ms(ask, 99)
        return "" if math.isnan(median) else f"{median:.2f} ({p99:.1f})"

    def notes(result: Result) -> str:
        timed = [f"{at} {len(result.timed(at))}/{len(sent)}" for at, sent in result.seconds.items()]
        counts = [f"{what} {count:,}" for what, count in result.notes.items()]
        return result.problem or ", ".join(timed + counts)

    ratios = _ratios(measured)
    if recall:
        size = max(10_000, *(result.size for result in measured))
        found, hits = _recall(work, size)
        ratios[f"share found of exact search's {hits:,} hits, at {size:,}"] = found / hits
    _print(["cache", "requests timed, and counts"], *([name(at), notes(at)] for at in measured))
    _print(
        ["cache", *_ASKS.values(), "peak MB", "seconds to start"],
        *(
            [
                name(at),
                *(ms(at, ask) for ask in _ASKS),
                _number(at.notes.get("peak MB", math.nan), 0),
                _number(at.open_seconds, 1),
            ]
            for at in measured
        ),
    )
    _print(
        ["cache", *CALLERS],
        *([name(at), *(_number(at.rate(callers), 0) for callers in CALLERS)] for at in measured),
    )
    _print(["ratio", "result"], *([what, _number(value)] for what, value in ratios.items()))
    columns = _stages(measured)
    stages = dict.fromkeys(stage for parts in columns.values() for stage in parts)
    _print(
        ["stage", *columns],
        *([at, *(_number(parts.get(at, 0)) for parts in columns.values())] for at in stages),
    )
