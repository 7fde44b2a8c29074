"""Forks while two threads look up with the default embedder. Each child then looks up too."""

import faulthandler
import multiprocessing
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from benchmarks.faults.rig import Approver, cache, expect, site
from krites_core import Krites, Policy

FORKS = 400
_THREADS = 2
_HUNG_SECONDS = 30
_FAQ = Path(__file__).parents[2] / "examples" / "faq.csv"


def _child(krites: Krites, number: int) -> None:
    """Its question is far from the FAQ, or the judge would teach the learner to answer it."""
    faulthandler.dump_traceback_later(_HUNG_SECONDS - 2)
    question, tenant = f"Who painted the Dutch landscape number {number}?", f"child {number}"
    krites.update(question, "generated", tenant=tenant)
    for asked, answer in ((question.lower(), "generated"), ("how do i lock my card", "Open Cards")):
        hit = krites.lookup(asked, tenant=tenant)
        right = hit and hit.answer.startswith(answer)
        expect(right, f"{answer!r} for {asked!r}, not {hit}")


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    over, numbers = threading.Event(), count()
    endings: Counter[str] = Counter()
    arguments = {"curated": _FAQ, "embedder": None, "policy": Policy(), "judge": Approver()}
    with (
        site(kind, folder) as at,
        cache(at.store, **arguments) as krites,
        ThreadPoolExecutor(_THREADS) as pool,
    ):

        def ask() -> None:
            while not over.is_set():
                krites.lookup(f"Can I freeze the card that ends in {next(numbers)}?")

        threads = [pool.submit(ask) for _ in range(_THREADS)]
        try:
            for number in range(round(FORKS * scale)):
                context = multiprocessing.get_context("fork")
                child = context.Process(target=_child, args=(krites, number))
                child.start()
                child.join(_HUNG_SECONDS)
                endings[{None: "hung", 0: "served"}.get(child.exitcode, "failed")] += 1
                child.kill()
                child.join()
        finally:
            over.set()
        for thread in threads:
            thread.result()
        faults = krites.stats().faults
    yield f"{next(numbers):,} lookups in the parent"
    yield f"{endings.total()} forks: {endings['hung']} hung, {endings['failed']} failed"
    expect(set(endings) == {"served"}, "every child to serve")
    expect(not faults, f"no faults, not {faults}")
