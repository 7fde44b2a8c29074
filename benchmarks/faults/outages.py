"""A server crashed, hung, out of room and emptied, under one cache that keeps running."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.faults.rig import FAQ, Site, Warnings, cache, expect, seconds, site, wait_for, works
from krites_core import Curated, Krites, KritesError
from tests.postgres_server import PostgresServer

TIMEOUT_SECONDS = 0.5
_SLACK_SECONDS = 0.25
_AT_ONCE_SECONDS = 0.01


@contextmanager
def _emptied(at: Site) -> Iterator[None]:
    at.wipe()
    yield


@contextmanager
def _full(at: Site) -> Iterator[None]:
    if isinstance(at.server, PostgresServer):
        with at.server.full():
            yield
    elif at.server:
        at.server.admin.config_set("maxmemory", 1)
        yield
        at.server.admin.config_set("maxmemory", 0)


def _request(krites: Krites, question: str) -> float:
    """The longer of a miss and the write that follows it."""
    return max(seconds(krites.lookup, question), seconds(krites.update, question, "generated"))


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    warnings, slowest, latest = Warnings(), 0.0, 0.0
    with (
        site(kind, folder, "--appendfsync", "always") as at,
        cache(at.store, curated=FAQ, timeout_seconds=TIMEOUT_SECONDS) as krites,
    ):
        assert at.server
        for name, outage in {
            "crashed": at.stopped(),
            "hung": at.server.hung(),
            "out of room": _full(at),
            "emptied": _emptied(at),
        }.items():
            kept = [Curated(f"before {name}", "kept")]
            krites.curate(kept)
            healthy = median(_request(krites, f"before {name} {number}") for number in range(100))
            with outage:
                times = [_request(krites, f"{name} {number}") for number in range(200)]
                with suppress(KritesError):
                    krites.curate([late := Curated(f"during {name}", "kept")])
                    kept.append(late)
                time.sleep(2)
                times += [_request(krites, f"{name} {number}") for number in range(200, 400)]
            recovery = wait_for(partial(works, krites, name), "recovery")
            lost = [entry for entry in kept if entry not in krites.curated()]
            expect(name == "emptied" or not lost, f"what was acknowledged to be kept, not {lost}")
            yield (
                f"{name}: slowest call {max(times) * 1e3:.0f} ms, median"
                f" {median(times) * 1e3:.2f} ms (healthy: {healthy * 1e3:.2f}),"
                f" serving again after {recovery:.1f} s"
            )
            expect(max(times) < TIMEOUT_SECONDS + _SLACK_SECONDS, "a miss within the timeout")
            expect(sum(taken >= TIMEOUT_SECONDS for taken in times) <= 1, "only one call to wait")
            # A full or empty server is still asked, so its calls take as long as a healthy one's.
            usual = 2 * healthy if name in ("out of room", "emptied") else 0.0
            expect(median(times) < max(_AT_ONCE_SECONDS, usual), "later requests to miss at once")
            slowest, latest = max(slowest, *times), max(latest, recovery)
        faults = sum(krites.stats().faults.values())
    yield f"{faults:,} faults counted, in {warnings.count} log lines"
    expect(faults > warnings.count > 0, "faults to be counted, and logged without flooding")
    yield f"slowest call {slowest * 1e3:.0f} ms; serving within {latest:.1f} s of its return"
