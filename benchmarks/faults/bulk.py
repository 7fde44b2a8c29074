"""A large import into Redis, while another cache on the same store keeps asking."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks.faults.rig import FAQ, cache, expect, near, seconds, wait_for
from benchmarks.faults.tables import Result
from krites_core import Curated
from tests.redis_server import RedisServer

ENTRIES = 100_000


def run(kind: str, folder: Path, scale: float) -> Iterator[str | Result]:
    entries = [
        Curated(f"q{number}", f"answer {number}") for number in range(round(ENTRIES * scale))
    ]
    with (
        RedisServer(folder) as server,
        cache(server.url, curated=FAQ, timeout_seconds=2) as app,
        cache(server.url) as tool,
        ThreadPoolExecutor(1) as pool,
    ):
        importing = pool.submit(seconds, tool.curate, entries)
        lookups = 0
        while not wait([importing], 0.2).done:
            first, last = (app.lookup(entries[at].question) for at in (0, -1))
            expect(last or not first, "the last entry to be served as soon as the first is")
            expect(app.lookup(FAQ[0].question), "earlier entries to be served throughout")
            lookups += 3
        last_near = near(entries[-1].question, 0.92)
        lag = wait_for(lambda: app.lookup(last_near), "the import to be matched by meaning")
        sample = entries[::50]
        hits = [(app.lookup(near(entry.question, 0.92)), entry) for entry in sample]
        found = sum(hit is not None and hit.curated_id == entry.id for hit, entry in hits)
        scripts = server.admin.info("latencystats")["latency_percentiles_usec_evalsha"]
        stats = app.stats()
    yield f"{len(entries):,} entries in {importing.result():.0f} s, beside {lookups:,} lookups"
    yield f"999 in 1,000 scripts held the server for under {scripts['p99.9'] / 1e3:.0f} ms"
    yield f"{found:,} of a sample of {len(sample):,} found at cosine 0.92, {lag:.1f} s later"
    expect(not stats.faults, f"no lookup to time out, but faults were {stats.faults}")
    expect(stats.curated_entries == len(entries) + len(FAQ), "every entry to be there")
    expect(found >= 0.99 * len(sample), "the entries to be searchable")
    yield Result(
        f"{len(entries):,} entries in {importing.result():.0f} s; none of {lookups:,} lookups timed"
        f" out; {found:,} of a sample of {len(sample):,} found by meaning"
    )
