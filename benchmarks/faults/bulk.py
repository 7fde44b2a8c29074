"""A large import, while an app in another process keeps asking and storing answers.

The app misses while it takes the published import into memory, and the row says for how long.
"""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

from benchmarks.faults.rig import FAQ, cache, expect, near, seconds, site, wait_for
from benchmarks.faults.tables import Result
from krites_core import Curated

ENTRIES = 100_000


def _import(store: str, entries: list[Curated]) -> float:
    with cache(store) as tool:
        return seconds(tool.curate, entries)


def run(kind: str, folder: Path, scale: float) -> Iterator[str | Result]:
    entries = [
        Curated(f"q{number}", f"answer {number}") for number in range(round(ENTRIES * scale))
    ]
    with (
        site(kind, folder) as at,
        cache(at.store, curated=FAQ, timeout_seconds=2) as app,
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
    ):
        importing = pool.submit(_import, at.store, entries)
        lookups, writes, missed_at = 0, list[float](), list[float]()
        while not (wait([importing], 0.05).done and app.lookup(entries[-1].question)):
            if importing.done():
                importing.result()
            writes.append(seconds(app.update, f"asked{len(writes)}", "generated"))
            began = time.monotonic()
            first, last = (app.lookup(entries[end].question) for end in (0, -1))
            expect(last or not first, "the last entry to be served as soon as the first is")
            if not app.lookup(FAQ[0].question):
                missed_at += [began, time.monotonic()]
            expect(not missed_at or began - missed_at[0] < 120, "the app to catch up")
            lookups += 3
        last_near = near(entries[-1].question, 0.92)
        lag = wait_for(lambda: app.lookup(last_near), "the import to be matched by meaning")
        sample = entries[::50]
        hits = [(app.lookup(near(entry.question, 0.92)), entry) for entry in sample]
        found = sum(hit is not None and hit.curated_id == entry.id for hit, entry in hits)
        stats = app.stats()
    yield f"{len(entries):,} entries in {importing.result():.0f} s, beside {lookups:,} lookups"
    yield f"{stats.dynamic_entries:,} of {len(writes):,} answers kept"
    yield f"{found:,} of a sample of {len(sample):,} found at cosine 0.92, {lag:.1f} s later"
    expect({*stats.faults} <= {"lookup"}, f"no write to fail, but faults were {stats.faults}")
    gap = missed_at[-1] - missed_at[0] if missed_at else 0.0
    expect(stats.curated_entries == len(entries) + len(FAQ), "every entry to be there")
    expect(found >= 0.99 * len(sample), "the entries to be searchable")
    yield Result(
        f"{len(entries):,} entries in {importing.result():.0f} s; none of {len(writes):,} writes"
        f" failed, and the slowest took {max(writes):.2f} s; lookups missed for {gap:.1f} s"
    )
