"""The judge is down while near misses keep coming, and then it is back."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.rig import (
    BARE_FAQ,
    POLICY,
    Approver,
    Warnings,
    cache,
    expect,
    near_miss,
    peak_megabytes,
    seconds,
    site,
)
from krites_core import Case, JudgeError

REQUESTS = 100_000
_STAGES = 4
_GROWTH_ALLOWED = 1.1


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    back, warnings = threading.Event(), Warnings()

    def answer(case: Case) -> None:
        if not back.is_set():
            raise JudgeError("the judge is down")

    queued, served = (round(at * scale) for at in (POLICY.queue_capacity, POLICY.served_capacity))
    policy = replace(POLICY, queue_capacity=queued, served_capacity=served)
    with (
        site(kind, folder) as at,
        cache(at.store, curated=BARE_FAQ, judge=Approver(answer), policy=policy) as krites,
    ):
        depths, megabytes = [], []
        for stage in range(_STAGES):
            for number in range(stage, round(REQUESTS * scale), _STAGES):
                krites.lookup(near_miss(number))
            depths.append(krites.stats().queue_depth)
            megabytes.append(peak_megabytes() + at.server_megabytes())
        down = krites.stats()
        yield (
            f"{down.lookups:,} requests: at most {max(depths):,} queued, {down.queue_drops:,}"
            f" dropped, {down.judge_calls['failed']} failed calls, {warnings.count} log lines"
        )
        yield "MB after each quarter: " + ", ".join(f"{size:.0f}" for size in megabytes)
        expect(max(depths) == policy.queue_capacity, "the queue to stop at its capacity")
        expect(megabytes[-1] <= megabytes[0] * _GROWTH_ALLOWED, "memory to stay bounded")
        only_the_judge = not down.verdicts and set(down.faults) == {"judge"}
        expect(only_the_judge, f"only the judge to fail, not {down.faults}: {warnings.lines}")
        back.set()
        taken = seconds(krites.drain, 900)
        after = krites.stats()
    yield f"then {after.verdicts:,} verdicts in {taken:.0f} s, and {after.queue_depth} cases left"
    expect(after.verdicts == depths[-1] and not after.queue_depth, "the backlog to be worked off")
    yield (
        f"{down.lookups:,} requests, {down.judge_calls['failed']} failed calls; the queue stopped"
        f" at its limit of {max(depths):,}, and all were judged later"
    )
