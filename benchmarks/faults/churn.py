"""A million writes through a small dynamic tier."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.faults.rig import POLICY, Site, cache, expect, near, peak_megabytes, site

WRITES = 1_000_000
CAPACITY = 10_000
_WRITERS = 8
_LOOKUPS = 100
_GROWTH_ALLOWED = 1.25


def _cpu_seconds(at: Site) -> float:
    """Of the app and its server, since wall time would measure whatever else the machine does."""
    return time.process_time() + at.server_cpu_seconds()


def run(kind: str, folder: Path) -> Iterator[str]:
    samples: dict[str, list[float]] = {}
    policy = replace(POLICY, capacity=CAPACITY)
    with (
        site(kind, folder) as at,
        cache(at.store, policy=policy) as krites,
        ThreadPoolExecutor(_WRITERS) as pool,
    ):

        def write(numbers: range) -> None:
            for number in numbers:
                krites.update(f"q{number}", f"answer {number}")

        for done in range(CAPACITY, WRITES + 1, CAPACITY):
            latest = range(done - CAPACITY, done)
            list(pool.map(write, (latest[start::_WRITERS] for start in range(_WRITERS))))
            start = _cpu_seconds(at)
            for number in latest[-_LOOKUPS:]:
                krites.lookup(near(f"q{number}", 0.95))
            sample = {
                "lookup CPU ms": (_cpu_seconds(at) - start) / _LOOKUPS * 1e3,
                "app MB": peak_megabytes(),
                "disk MB": at.disk_megabytes(),
            }
            if at.server:
                sample["server MB"] = at.server_megabytes()
            for name, value in sample.items():
                samples.setdefault(name, []).append(value)
            if done % (WRITES // 10) == 0:
                yield f"{done:,}: " + ", ".join(f"{name} {sample[name]:.2f}" for name in sample)
        hits = {n: krites.lookup(near(f"q{n}", 0.92)) for n in latest}
        found = sum(hit is not None and hit.answer == f"answer {n}" for n, hit in hits.items())
        stats = krites.stats()
    yield f"{found:,} of {stats.dynamic_entries:,} live entries found at cosine 0.92"
    for name, values in samples.items():
        level = median if name == "lookup CPU ms" else max
        first, second = level(values[: len(values) // 2]), level(values[len(values) // 2 :])
        yield f"{name}: {first:.2f} in the first half, {second:.2f} in the second"
        expect(second <= first * _GROWTH_ALLOWED, f"{name} to level off")
    expect(found == stats.dynamic_entries == CAPACITY, "every live entry to be found")
    expect(not stats.faults, f"no faults, not {stats.faults}")
