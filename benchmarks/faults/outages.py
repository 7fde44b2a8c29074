"""Redis stopped, hung, restarted empty and out of memory, under one cache that keeps running."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.faults.rig import FAQ, Warnings, cache, expect, seconds, wait_for, works
from benchmarks.faults.tables import Result
from krites_core import Krites
from tests.redis_server import RedisServer

TIMEOUT_SECONDS = 0.5
_SLACK_SECONDS = 0.25
_AT_ONCE_SECONDS = 0.01


@contextmanager
def _stopped(server: RedisServer, *, lose_data: bool) -> Iterator[None]:
    server.kill(lose_data=lose_data)
    yield
    server.start()


@contextmanager
def _full(server: RedisServer) -> Iterator[None]:
    server.admin.config_set("maxmemory", 1)
    yield
    server.admin.config_set("maxmemory", 0)


def _request(krites: Krites, question: str) -> float:
    """The longer of a miss and the write that follows it."""
    return max(seconds(krites.lookup, question), seconds(krites.update, question, "generated"))


def run(kind: str, folder: Path, scale: float) -> Iterator[str | Result]:
    warnings, slowest, latest = Warnings(), 0.0, 0.0
    with (
        RedisServer(folder) as server,
        cache(server.url, curated=FAQ, timeout_seconds=TIMEOUT_SECONDS) as krites,
    ):
        for name, outage in {
            "stopped": _stopped(server, lose_data=False),
            "hung": server.hung(),
            "restarted empty": _stopped(server, lose_data=True),
            "out of memory": _full(server),
        }.items():
            healthy = median(_request(krites, f"before {name} {number}") for number in range(100))
            with outage:
                times = [_request(krites, f"{name} {number}") for number in range(200)]
                time.sleep(2)
                times += [_request(krites, f"{name} {number}") for number in range(200, 400)]
            recovery = wait_for(partial(works, krites, name), "recovery")
            yield (
                f"{name}: slowest call {max(times) * 1e3:.0f} ms, median"
                f" {median(times) * 1e3:.2f} ms (healthy: {healthy * 1e3:.2f}),"
                f" serving again after {recovery:.1f} s"
            )
            expect(max(times) < TIMEOUT_SECONDS + _SLACK_SECONDS, "a miss within the timeout")
            expect(sum(at >= TIMEOUT_SECONDS for at in times) <= 1, "only one call to wait")
            # A full server is still asked, so its calls take as long as a healthy one's.
            usual = 2 * healthy if name == "out of memory" else 0.0
            expect(median(times) < max(_AT_ONCE_SECONDS, usual), "later requests to miss at once")
            slowest, latest = max(slowest, *times), max(latest, recovery)
        faults = sum(krites.stats().faults.values())
    yield f"{faults:,} faults counted, in {warnings.count} log lines"
    expect(faults > warnings.count > 0, "faults to be counted, and logged without flooding")
    yield Result(
        f"slowest call {slowest * 1e3:.0f} ms; serving within {latest:.1f} s of its return"
    )
