"""One contender in a process of its own, doing what each line of standard input asks."""

import asyncio
import itertools
import json
import pkgutil
import resource
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed.contender import CALLER, Contender
from benchmarks.speed.ours import FEW_ENTRIES
from benchmarks.speed.workload import Workload, greeted

_MACOS_SCALE = 1024 if sys.platform == "darwin" else 1
_ASKED_AGAIN = 8_000


class Player:
    def __init__(self, kind: type[Contender], folder: Path, work: Path) -> None:
        self._kind, self._folder, self._work = kind, folder, work
        self._staged: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
        workload = Workload.load(work)
        fresh = workload.fresh
        few = itertools.chain(*list(workload.curated.values())[:FEW_ENTRIES])
        self._asks = {
            "exact": itertools.cycle((text, "") for text in workload.repeated()),
            # A greeting is not embedded, so a question must not come back while it is remembered.
            "semantic": greeted(workload.stored[:_ASKED_AGAIN]),
            "curated": greeted(list(few)),
            "learned": zip(fresh[::2], itertools.repeat("")),
            "miss": zip(fresh[1::2], itertools.repeat("")),
        }

    def fill(self, size: int) -> None:
        self._kind.fill(self._folder, size, self._work)

    def open(self) -> float:
        """To the first answer, since some caches load only when they are asked."""
        started = time.perf_counter()
        self._cache = self._kind(self._folder, self._work)
        self._cache.lookup("Is anybody there?", "")
        return time.perf_counter() - started

    def time(self, ask: str, count: int, pause_seconds: float) -> list[float | None]:
        """The seconds that each request took, or None if it did not end as `ask` intends."""
        special = {"miss": self._cache.lookup_or_write, "learned": self._cache.lookup_learned}
        call = special.get(ask, self._cache.lookup)
        seconds = []
        for question, scope in itertools.islice(self._asks[ask], count):
            if pause_seconds:
                time.sleep(pause_seconds)
            if (stages := self._cache.stages) is not None:
                stages.clear()
            started = time.perf_counter()
            hit = call(question, scope)
            took = time.perf_counter() - started
            seconds.append(took if hit != (ask == "miss") else None)
            if stages and seconds[-1]:
                self._staged[ask].append(stages | {CALLER: stages[CALLER] + took})
        return seconds

    def stages(self) -> dict[str, dict[str, float]]:
        """By ask, each stage's share of the time of the middle half of the requests."""
        shares = {}
        for ask, requests in self._staged.items():
            requests.sort(key=lambda stages: sum(stages.values()))
            total: Counter[str] = Counter()
            for stages in requests[len(requests) // 4 : len(requests) - len(requests) // 4]:
                total.update(stages)
            shares[ask] = {stage: seconds / total.total() for stage, seconds in total.items()}
        return shares

    def throughput(self, callers: int, count: int) -> float:
        questions, scopes = zip(*itertools.islice(self._asks["semantic"], count), strict=True)
        with ThreadPoolExecutor(callers) as pool:
            started = time.perf_counter()
            done = len(list(pool.map(self._cache.lookup, questions, scopes)))
            return done / (time.perf_counter() - started)

    def async_throughput(self, callers: int, count: int) -> float:
        asks = iter(list(itertools.islice(self._asks["semantic"], count)))

        async def caller() -> None:
            for question, scope in asks:
                await self._cache.alookup(question, scope)

        async def crowd() -> float:
            started = time.perf_counter()
            await asyncio.gather(*(caller() for _ in range(callers)))
            return count / (time.perf_counter() - started)

        return asyncio.run(crowd())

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
