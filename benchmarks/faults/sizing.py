"""What an entry and a call cost, at the default embedder's width, without the embedding itself."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.faults.rig import HashEmbedder, cache, expect, near, site
from krites_core import Curated, Krites

_CURATED = 1_000
_ENTRIES = 10_000
_CALLS = 500
_ANSWER = "word " * 200
_SIZE = "an entry, on disk or in the server"


def _count_trips(krites: Krites) -> list[None]:
    """Grows by one for each message that this thread sends to the store's server."""
    backend, me, trips = krites._runtime.store.backend, threading.current_thread(), list[None]()
    name = "_run" if hasattr(backend, "_run") else "_select"
    send = getattr(backend, name)

    def counted(*arguments: Any) -> Any:
        trips.extend([None] * (threading.current_thread() is me))
        return send(*arguments)

    setattr(backend, name, counted)
    return trips


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    curated = [Curated(f"faq{number}", _ANSWER) for number in range(_CURATED)]
    with site(kind, folder) as at:
        with cache(at.store, curated=curated, embedder=HashEmbedder(384)) as krites:
            for number in range(_ENTRIES):
                krites.update(f"q{number}", _ANSWER)
        megabytes = at.server_megabytes() or at.disk_megabytes()
        yield f"{_SIZE}: {megabytes / (_CURATED + _ENTRIES) * 1e3:.1f} kB"

        with cache(at.store, embedder=HashEmbedder(384)) as krites:
            calls: dict[str, tuple[Callable[[int], object], bool]] = {
                "exact curated hit": (lambda n: krites.lookup(f"faq{n}"), True),
                "similar curated hit": (lambda n: krites.lookup(near(f"faq{n}", 0.99)), True),
                "miss": (lambda n: krites.lookup(f"unknown{n}"), False),
                "similar generated hit": (lambda n: krites.lookup(near(f"q{n}", 0.95)), True),
                "near miss, queued": (lambda n: krites.lookup(near(f"faq{n}", 0.7)), False),
                "write": (lambda n: krites.update(f"new{n}", _ANSWER), False),
            }
            trips = _count_trips(krites)
            for name, (call, hits) in calls.items():
                trips.clear()
                app, server = time.process_time(), at.server_cpu_seconds()
                served = sum(call(number) is not None for number in range(_CALLS))
                app, server = time.process_time() - app, at.server_cpu_seconds() - server
                cost = f"{app / _CALLS * 1e3:.2f}"
                if at.server:
                    cost += f" + {server / _CALLS * 1e3:.2f}; {len(trips) / _CALLS:.1f} trips"
                yield f"{name}: {cost}"
                expect(served == _CALLS * hits, f"each {name} to be one, but {served} were served")
            expect(krites.stats().queue_depth >= _CALLS, "each near miss to be queued")
            expect(not krites.stats().faults, "no faults")
