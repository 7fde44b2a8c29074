"""Time Krites beside its peers: python -m benchmarks.speed DATA

Environments, vectors and filled stores are kept in the work folder for the next run.
"""

import argparse
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rich.progress import track

from benchmarks import datasets
from benchmarks.speed import results
from benchmarks.speed.arena import ROOT, Entrant, NotRunError, Process, filled
from benchmarks.speed.results import Result
from benchmarks.speed.workload import Workload
from krites_core import OnnxEmbedder

MAIN_SIZE = 10_000
_LARGEST = 100_000
# About a second of semantic hits. A process that is resumed does its overdue background work at
# once, so in shorter blocks that work would come more often than it does in an app.
_BLOCK = 200
_THROUGHPUT_ROUNDS, _THROUGHPUT_REQUESTS = 3, 400

_EVERY_SIZE = [
    Entrant("floor", "ours:Floor", "floor", asks=("semantic", "miss")),
    Entrant("Krites", "ours:Busy", "krites"),
    Entrant("GPTCache", "peers:GptCache", "gptcache", "gptcache"),
    Entrant("GPTCache, same embedder", "peers:GptCacheOnMiniLM", "gptcache-minilm", "gptcache"),
    Entrant("Chroma", "peers:Chroma", "chroma", "chroma"),
    Entrant("Chroma, same embedder", "peers:ChromaOnMiniLM", "chroma", "chroma"),
]
_MAIN_SIZE_ONLY = [
    Entrant("Krites, int8", "ours:Int8", "krites-int8"),
    Entrant("Krites, invoke", "through_langchain:KritesCache", "invoke", asks=("exact",)),
    Entrant(
        "SQLiteCache, invoke", "through_langchain:SqliteCache", "sqlite", "langchain", ("exact",)
    ),
    Entrant("Krites, 10,000 scopes", "ours:Scoped", "scoped", asks=("semantic",)),
    Entrant("Krites, no judge", "ours:Idle", "krites", asks=("semantic",)),
    Entrant("Krites, 2 s judge", "ours:SlowJudge", "krites", asks=("semantic",)),
    Entrant("Krites, saturated", "ours:Saturated", "krites", asks=("semantic",)),
]


def _prepare(data: Path, work: Path) -> None:
    if (work / "workload.json").exists():
        return
    work.mkdir(parents=True, exist_ok=True)
    questions = [row.question for name in datasets.NAMES for row in datasets.load(name, data)]
    workload, embedder = Workload.of(questions, _LARGEST), OnnxEmbedder()
    for part in ("stored", "fresh", "backlog"):
        texts = getattr(workload, part)
        starts = track(range(0, len(texts), 1_000), f"Embedding the {part} questions")
        rows = [embedder.embed(texts[start : start + 1_000]) for start in starts]
        np.save(work / f"{part}.npy", np.concatenate(rows))
    workload.save(work)


def _measure(
    players: list[tuple[Entrant, Process, Result]], samples: int, pause_seconds: float
) -> None:
    """Blocks in turn, so that a slow spell of the machine falls on every contender."""
    for _ in track(range(samples // _BLOCK), "Timing"):
        for entrant, process, result in players:
            # A peer's request takes several of Krites's, and no target rests on a peer's p99.
            block = _BLOCK // 4 if entrant.environment in ("gptcache", "chroma") else _BLOCK
            for ask in entrant.asks:
                # Each miss makes the store larger than its row says.
                count = _BLOCK // 8 if ask == "miss" else block
                seconds = process.call("time", ask, count, pause_seconds)
                if ask != "miss" and len(seconds) < count / 2:
                    result.problem = f"void: it missed most {ask} requests"
                result.seconds.setdefault(ask, []).extend(seconds)
    for _ in track(range(0 if pause_seconds else _THROUGHPUT_ROUNDS), "Throughput"):
        for entrant, process, result in players:
            for callers in (
                results.CALLERS if result.size == MAIN_SIZE and len(entrant.asks) == 3 else ()
            ):
                try:
                    rate = process.call("throughput", callers, _THROUGHPUT_REQUESTS)
                    result.rates.setdefault(callers, []).append(rate)
                except NotRunError as error:
                    result.problem = f"{callers} callers: {error}"
    for _, process, result in players:
        result.notes = process.call("notes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with banking77/ and clinc150/")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "speed")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, MAIN_SIZE, _LARGEST])
    parser.add_argument("--samples", type=int, default=2_000, help="hits of each kind")
    parser.add_argument("--pause-ms", type=float, default=0, help="rest before each request")
    parser.add_argument("--only", nargs="+", default=[""], help="contenders, by how they begin")
    options = parser.parse_args()
    work = options.work.absolute()
    _prepare(options.data, work)
    measured, players = [], []
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, work / "runs", ignore_errors=True)
        for size in options.sizes:
            for entrant in _EVERY_SIZE + _MAIN_SIZE_ONLY * (size == MAIN_SIZE):
                if not entrant.name.startswith(tuple(options.only)):
                    continue
                print(f"Preparing {entrant.name} at {size:,}", flush=True)
                measured.append(result := Result(entrant.name, size))
                try:
                    folder, result.fill_seconds = filled(entrant, size, work)
                    process = Process(entrant, folder, work)
                    stack.callback(process.close)
                    result.open_seconds = process.call("open")
                    players.append((entrant, process, result))
                except NotRunError as error:
                    result.problem = f"not run: {error}"
        os.sync()
        _measure(players, options.samples, options.pause_ms / 1_000)
    results.show(measured, work)


if __name__ == "__main__":
    main()
