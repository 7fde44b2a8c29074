"""A large import, while an app in another process keeps asking and storing answers."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.rig import FAQ, cache, expect, near, seconds, site, wait_for
from krites_core import Curated

ENTRIES = 100_000


def _import(store: str, entries: list[Curated]) -> float:
    with cache(store) as tool:
        return seconds(tool.curate, entries)


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    entries = [
        Curated(f"q{number}", f"answer {number}") for number in range(round(ENTRIES * scale))
    ]
    edited = replace(FAQ[1], answer="edited")
    with (
        site(kind, folder) as at,
        cache(at.store, timeout_seconds=2) as app,
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
    ):
        app.curate(FAQ)
        importing = pool.submit(_import, at.store, [*entries, edited])
        lookups, withheld, writes = 0, 0, list[float]()
        while not (wait([importing], 0.05).done and app.lookup(entries[-1].question)):
            if was_done := importing.done():
                importing.result()
            writes.append(seconds(app.update, f"asked{len(writes)}", "generated"))
            first, last = (app.lookup(entries[end].question) for end in (0, -1))
            expect(last or not first, "the last entry to be served as soon as the first is")
            expect(app.lookup(FAQ[0].question), "earlier entries to be served throughout")
            expect(app.lookup(near(FAQ[2].question, 0.95)), "the same by meaning")
            expect(app.lookup("asked0"), "generated answers to be served throughout")
            hit = app.lookup(edited.question)
            is_old = hit and hit.answer != edited.answer
            expect(not (is_old and (was_done or last)), "no answer that the import replaced")
            lookups, withheld = lookups + 6, withheld + (hit is None)
        last_near = near(entries[-1].question, 0.92)
        lag = wait_for(lambda: app.lookup(last_near), "the import to be matched by meaning")
        sample = entries[::50]
        hits = [(app.lookup(near(entry.question, 0.92)), entry) for entry in sample]
        found = sum(hit is not None and hit.curated_id == entry.id for hit, entry in hits)
        stats = app.stats()
    yield f"{len(entries):,} entries in {importing.result():.0f} s, beside {lookups:,} lookups"
    yield f"{stats.dynamic_entries:,} of {len(writes):,} answers kept"
    yield f"{found:,} of a sample of {len(sample):,} found at cosine 0.92, {lag:.1f} s later"
    allowed = {"lookup": withheld} if withheld else {}
    expect(stats.faults == allowed, f"no other call to fail, but faults were {stats.faults}")
    expect(stats.curated_entries == len(entries) + len(FAQ), "every entry to be there")
    expect(found >= 0.99 * len(sample), "the entries to be searchable")
    yield (
        f"{len(entries):,} entries in {importing.result():.0f} s; none of {len(writes):,} writes"
        f" failed, and the slowest took {max(writes):.2f} s; earlier entries were served throughout"
    )
