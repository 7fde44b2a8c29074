"""Several processes of several threads on one store, all asking the same questions."""

import multiprocessing
import random
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.faults.rig import FAQ, LEARNED, Approver, cache, expect, near, near_miss, site
from krites_core import Krites

PROCESSES = 4
THREADS = 8
_REQUESTS = 300
_TENANTS = 8
_QUESTIONS = 100

Ask = tuple[str, str, str | None]
"""A tenant, a question, and whose generated answer it got, if any."""


def _thread(krites: Krites, seed: int, requests: int) -> list[Ask]:
    """Asks each question twice: the learner may skip a case once, but never one that repeats."""
    dice, asks = random.Random(seed), []
    for _ in range(requests // 2):
        tenant, number = f"tenant {dice.randrange(_TENANTS)}", dice.randrange(_QUESTIONS)
        meant = FAQ[number % len(FAQ)]
        loose = near(meant.question, LEARNED, number) if number % 3 else near_miss(number)
        question = dice.choice([loose, near(f"q{number}", 0.98, dice.randrange(5))])
        for _ in range(2):
            hit = krites.lookup(question, tenant=tenant)
            if hit is None:
                krites.update(question, tenant, tenant=tenant)
            elif hit.curated_id:
                expect(question.startswith("faq") and hit.curated_id == meant.id, "the right entry")
            asks.append((tenant, question, hit.answer if hit and not hit.curated_id else None))
    return asks


def _process(store: str, number: int, requests: int) -> tuple[list[Ask], list[str]]:
    judged: list[str] = []
    judge = Approver(lambda case: judged.append(case.question))
    with cache(store, curated=FAQ, judge=judge) as krites, ThreadPoolExecutor(THREADS) as pool:
        threads = [
            pool.submit(_thread, krites, number * THREADS + n, requests) for n in range(THREADS)
        ]
        asks = [ask for thread in threads for ask in thread.result()]
        expect(krites.drain(300), "the queue to drain")
    return asks, judged


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    with site(kind, folder) as at:
        with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("fork")) as pool:
            process = partial(_process, at.store, requests=round(_REQUESTS * scale))
            results = list(pool.map(process, range(PROCESSES)))
        with cache(at.store) as krites:
            stats = krites.stats()
    asks = [ask for asked, _ in results for ask in asked]
    calls = Counter(question for _, judged in results for question in judged)
    owners = [(tenant, owner) for tenant, _, owner in asks if owner]
    crossed = sum(tenant != owner for tenant, owner in owners)
    cases = {(tenant, question) for tenant, question, _ in asks if question.startswith("faq")}
    learned, faults = stats.hits.get("learned", 0), sum(stats.faults.values())
    yield f"{stats.lookups:,} lookups, {learned:,} learned hits, {faults} faults"
    yield f"{crossed} of {len(owners):,} generated hits crossed tenants"
    yield f"{calls.total():,} judge calls, and {len(cases):,} near misses"
    expect(stats.lookups == len(asks) and not stats.faults, "every lookup counted, and no faults")
    expect(learned, "the learner to serve")
    expect(owners and not crossed, "hits that stay with their tenant")
    expect(not Counter(question for _, question in cases) - calls, "every near miss to be judged")
    expect(calls.total() == stats.verdicts, "one call for each verdict")
    yield (
        f"{stats.lookups:,} lookups; no fault or crossed answer; {stats.verdicts:,} verdicts took"
        f" {calls.total():,} calls"
    )
