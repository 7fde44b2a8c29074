"""A million writes through a small dynamic tier."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.faults.rig import FAQ, POLICY, cache, expect, near, peak_megabytes, site

WRITES = 1_000_000
CAPACITY = 10_000
_WRITERS = 8
_LOOKUPS = 100
_GROWTH_ALLOWED = 1.25


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    samples: dict[str, list[float]] = {}
    capacity = round(CAPACITY * scale)
    writes, policy = WRITES // CAPACITY * capacity, replace(POLICY, capacity=capacity)
    with (
        site(kind, folder) as at,
        cache(at.store, curated=FAQ, policy=policy) as krites,
        ThreadPoolExecutor(_WRITERS) as pool,
    ):

        def write(numbers: range) -> None:
            for number in numbers:
                krites.update(f"q{number}", f"answer {number}")

        for done in range(capacity, writes + 1, capacity):
            latest = range(done - capacity, done)
            list(pool.map(write, (latest[start::_WRITERS] for start in range(_WRITERS))))
            start = at.cpu_seconds()
            for number in latest[-_LOOKUPS:]:
                krites.lookup(near(f"q{number}", 0.95))
            sample = {
                "lookup CPU ms": (at.cpu_seconds() - start) / _LOOKUPS * 1e3,
                "app MB": peak_megabytes(),
                "disk MB": at.disk_megabytes(),
            }
            if kind == "redis":
                sample["server MB"] = at.server_megabytes()
            for name, value in sample.items():
                samples.setdefault(name, []).append(value)
            if done % (writes // 10) == 0:
                yield f"{done:,}: " + ", ".join(f"{name} {sample[name]:.2f}" for name in sample)
        krites._runtime.keep_up()  # Capacity is soft until upkeep, which comes once a second.
        # Not just the latest: a use is noted late, and can keep an older entry in place of one.
        hits = [(krites.lookup(near(at.question, 0.92)), at) for at in list(krites.traffic())]
        found = sum(hit is not None and hit.answer == at.answer for hit, at in hits)
        stats = krites.stats()
    yield f"{found:,} of {stats.dynamic_entries:,} live entries found at cosine 0.92"
    growth = 0.0
    for name, values in samples.items():
        level = median if name == "lookup CPU ms" else max
        first, second = level(values[: len(values) // 2]), level(values[len(values) // 2 :])
        yield f"{name}: {first:.2f} in the first half, {second:.2f} in the second"
        expect(second <= first * _GROWTH_ALLOWED, f"{name} to level off")
        growth = max(growth, second / first)
    expect(found == stats.dynamic_entries == capacity, "every live entry to be found")
    expect(not stats.faults, f"no faults, not {stats.faults}")
    yield (
        f"{writes:,} writes at capacity {capacity:,}; every live entry found; the second half took"
        f" at most {growth:.2f} times the first's memory, disk and lookup time"
    )
