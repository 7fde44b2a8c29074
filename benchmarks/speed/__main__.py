"""Time Krites beside its peers: python -m benchmarks.speed DATA

Environments, vectors and filled stores are kept in the work folder for the next run.
"""

import multiprocessing
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.progress import track

from benchmarks import datasets
from benchmarks.speed import results
from benchmarks.speed.arena import ROOT, Entrant, NotRunError, Process, filled, serving
from benchmarks.speed.preparation import prepare
from benchmarks.speed.results import Result

# About a second of semantic hits in a turn. A process that is resumed does its overdue background
# work at once, so in shorter turns that work would come more often than it does in an app.
_HITS = {"semantic": 200}
_EMBEDDED = _HITS | {"learned": 100, "miss": 200}
_ALL = _EMBEDDED | {"exact": 200}
_SOME = dict.fromkeys(_ALL, 100)
_INVOKED = {"exact": 1_000}
# A peer's request takes several of Krites's.
_PEER = {"exact": 20, "semantic": 50, "miss": 40}
_FEW_HITS = {"semantic": 60}
_THROUGHPUT_ROUNDS, _THROUGHPUT_REQUESTS = 3, 256

_ENTRANTS = [
    Entrant("stock embedding", "ours:Floor", "none", _EMBEDDED),
    Entrant("Krites's embedder", "ours:EmbedderAlone", "none", _FEW_HITS),
    Entrant("Krites", "ours:Busy", "krites", _ALL, crowded=True),
    Entrant("Krites on PostgreSQL", "ours:Busy", "krites", _SOME, server="postgres"),
    Entrant("Krites on Redis", "ours:Busy", "krites", _SOME, server="redis"),
    Entrant("Krites, multilingual", "ours:Multilingual", "multilingual", _FEW_HITS, 300),
    Entrant("Chroma, sentence-transformers", "peers:Chroma", "chroma", _PEER),
    Entrant("Chroma, same embedder", "peers:ChromaOnMiniLM", "chroma", _PEER, crowded=True),
    Entrant("GPTCache, same embedder", "peers:GptCacheOnMiniLM", "gpt", _PEER, 10_000, "gptcache"),
    Entrant("KritesCache", "through_langchain:KritesCache", "invoke", _INVOKED),
    Entrant(
        "SQLiteCache", "through_langchain:SqliteCache", "sqlite", _INVOKED, 10_000, "langchain"
    ),
    Entrant("Krites by stage", "stages:Staged", "krites", _EMBEDDED),
    Entrant("KritesCache by stage", "stages:StagedCache", "invoke", _INVOKED),
    Entrant("Krites", "ours:Busy", "krites", _HITS, 100_000),
    Entrant("Krites", "ours:Large", "krites", _HITS, 1_000_000),
]
_SHAPES = [
    Entrant("Krites, no judge", "ours:Idle", "krites", _HITS),
    Entrant("Krites, saturated", "ours:Saturated", "krites", _HITS),
    Entrant("Krites, a scope each", "ours:Scoped", "scoped", _FEW_HITS),
    *(
        Entrant("wordings an entry", "ours:Phrased", "phrased", _FEW_HITS, n)
        for n in (1, 130, 1_000)
    ),
    *(Entrant("audiences", "ours:ForAudiences", "audiences", {"curated": 60}, n) for n in (1, 500)),
]


def _from(checkout: Path) -> list[Entrant]:
    ours = (at for at in _ENTRANTS if at.name in ("Krites", "KritesCache") and at.size == 10_000)
    return [replace(at, name=f"other {at.name}", crowded=False, root=checkout) for at in ours]


def _measure(players: list[tuple[Entrant, Process, Result]], turns: int, pause_ms: float) -> None:
    """In turns, so that a slow spell of the machine falls on every contender."""
    for _ in track(range(turns), "Timing"):
        for entrant, process, result in players:
            for ask, count in entrant.asks.items():
                seconds = process.call("time", ask, count, pause_ms / 1_000)
                result.seconds.setdefault(ask, []).extend(seconds)
    for _ in track(range(0 if pause_ms else _THROUGHPUT_ROUNDS), "Throughput"):
        for entrant, process, result in players:
            for callers in results.CALLERS if entrant.crowded else ():
                try:
                    rate = process.call(*results.CALLERS[callers], _THROUGHPUT_REQUESTS)
                    result.rates.setdefault(callers, []).append(rate)
                except NotRunError as error:
                    result.problem = f"{callers}: {error}"
    for entrant, process, result in players:
        try:
            result.stages = process.call("stages") if entrant.root == ROOT else {}
            result.notes = process.call("notes")
        except NotRunError as error:
            result.problem, result.seconds = f"not valid: {error}", {}


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "speed")
    parser.add_argument("--largest", type=int, default=1_000_000, help="leave out larger stores")
    parser.add_argument("--turns", type=int, default=5, choices=range(14), help="0 only fills")
    parser.add_argument("--pause-ms", type=float, default=0, help="rest before each request")
    parser.add_argument("--only", nargs="+", default=[""], help="contenders, by how they begin")
    parser.add_argument("--all", action="store_true", help="add other shapes of store, and recall")
    parser.add_argument("--beside", type=Path, help="another checkout of Krites, to time as well")
    options = parser.parse_args()
    entrants = _ENTRANTS + _SHAPES * options.all
    entrants += _from(options.beside.absolute()) if options.beside else []
    work = options.work.absolute()
    if not (work / "workload.json").exists():
        # Apart, since a contender would inherit this process's peak memory as its own.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(prepare, (options.data, options.cache, work))
    measured, players = [], []
    with ExitStack() as stack:
        shutil.rmtree(work / "runs", ignore_errors=True)
        stack.callback(shutil.rmtree, work / "runs", ignore_errors=True)
        for number, entrant in enumerate(entrants):
            if entrant.size > options.largest or not entrant.name.startswith(tuple(options.only)):
                continue
            print(f"Preparing {entrant.name} at {entrant.size:,}", flush=True)
            measured.append(result := Result(entrant.name, entrant.size))
            try:
                master = filled(entrant, work)
                if options.turns:
                    copy = shutil.copytree(master, work / "runs" / str(number))
                    if entrant.server:
                        stack.enter_context(serving(entrant.server, copy))
                    process = Process(entrant, copy, work)
                    stack.callback(process.close)
                    result.open_seconds = process.call("open")
                    players.append((entrant, process, result))
            except NotRunError as error:
                result.problem = f"not run: {error}"
                print(result.problem)
        os.sync()
        _measure(players, options.turns, options.pause_ms)
    if options.turns:
        results.show(measured, work, recall=options.all)


if __name__ == "__main__":
    main()
