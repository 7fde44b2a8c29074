"""Many threads look up and write, at the default timeout, while the app keeps the interpreter busy.

Each time that a thread lets go of the interpreter it waits its turn to get it back, so any lock
that is held across such a step is held for long.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.faults.rig import FAQ, Warnings, cache, expect, near, site

THREADS = 40
_SECONDS = 10


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    over, warnings = threading.Event(), Warnings()
    times: list[float] = []
    hits: list[bool] = []
    with (
        site(kind, folder) as at,
        cache(at.store, curated=FAQ, timeout_seconds=2) as krites,
        ThreadPoolExecutor(THREADS) as pool,
    ):

        def ask(thread: int) -> None:
            while not over.is_set():
                number, start = len(times) * THREADS + thread, time.perf_counter()
                hits.append(
                    bool(krites.lookup(near(FAQ[thread % len(FAQ)].question, 0.95, number)))
                )
                times.append(time.perf_counter() - start)
                if thread % 4 == 0:
                    krites.update(f"q{number}", "generated")

        threads = [pool.submit(ask, number) for number in range(THREADS)]
        end = time.monotonic() + _SECONDS
        while time.monotonic() < end:
            pass
        over.set()
        for thread in threads:
            thread.result()
    yield f"{hits.count(False)} of {len(hits):,} lookups missed; slowest {max(times):.1f} s"
    yield f"median {median(times):.2f} s"
    expect(all(hits) and not warnings.count, f"no miss and no fault, but logged {warnings.lines}")
