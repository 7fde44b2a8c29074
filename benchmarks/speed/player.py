"""One contender in a process of its own, doing what each line of standard input asks."""

import itertools
import json
import pkgutil
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed.contender import Contender
from benchmarks.speed.workload import Workload, vectors

_MACOS_SCALE = 1024 if sys.platform == "darwin" else 1


class Player:
    def __init__(self, kind: type[Contender], folder: Path, work: Path) -> None:
        self._kind, self._folder, self._work = kind, folder, work
        workload = Workload.load(work)
        repeats = workload.stored[:1_000]
        self._asks = {
            "exact": itertools.cycle(zip(repeats, repeats, strict=True)),
            "semantic": iter(list(workload.rephrased())),
            "miss": zip(workload.fresh, itertools.cycle(repeats), strict=False),
        }

    def fill(self, size: int) -> float:
        questions, rows = Workload.load(self._work).stored[:size], vectors(self._work, "stored")
        started = time.perf_counter()
        self._kind.fill(self._folder, questions, rows[:size], self._work)
        return time.perf_counter() - started

    def open(self) -> float:
        """To the first answer, since some caches load only when they are asked."""
        started = time.perf_counter()
        self._cache = self._kind(self._folder, self._work)
        self._cache.lookup("Is anybody there?", "")
        return time.perf_counter() - started

    def time(self, ask: str, count: int, pause_seconds: float) -> list[float]:
        """The seconds that each request took, for those that ended as `ask` intends."""
        call = self._cache.lookup_or_write if ask == "miss" else self._cache.lookup
        seconds = []
        for question, scope in itertools.islice(self._asks[ask], count):
            if pause_seconds:
                time.sleep(pause_seconds)
            started = time.perf_counter()
            hit = call(question, scope)
            took = time.perf_counter() - started
            if hit != (ask == "miss"):
                seconds.append(took)
        return seconds

    def throughput(self, callers: int, count: int) -> float:
        questions, scopes = zip(*itertools.islice(self._asks["semantic"], count), strict=True)
        with ThreadPoolExecutor(callers) as pool:
            started = time.perf_counter()
            done = len(list(pool.map(self._cache.lookup, questions, scopes)))
            return done / (time.perf_counter() - started)

    def notes(self) -> dict[str, int]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // _MACOS_SCALE // 1024
        return {"peak MB": peak} | self._cache.notes()


def main() -> None:
    kind, folder, work = sys.argv[1:]
    replies, sys.stdout = sys.stdout, sys.stderr
    player = Player(pkgutil.resolve_name(f"benchmarks.speed.{kind}"), Path(folder), Path(work))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(player, method)(*arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
