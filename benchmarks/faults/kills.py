"""`kill -9` at random moments of opening, writing, importing and judging.

The victim reports each step down a pipe once the call has returned, and the audit that follows
each kill looks for everything reported so far. Every fourth kill takes the server too. Then
PostgreSQL may lose the cases of the last second, as it does not wait for its disk to queue one.
"""

import itertools
import multiprocessing
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.faults.rig import FAQ, Approver, HashEmbedder, Site, cache, expect, near_miss, site
from krites_core import Curated, Event
from krites_core.storage.store import store_at
from tests.postgres_server import PostgresServer

KILLS = 200
_KILLS_PER_STORE = 5
_IMPORT_SIZE = 250
_PHASES = 4

Reports = defaultdict[str, set[str]]


def _batch(name: str) -> list[Curated]:
    return [Curated(f"{name}-{n}", "imported", f"{name}-{n}") for n in range(_IMPORT_SIZE)]


def _victim(store: str, life: int, pipe: Connection) -> None:
    faults = []

    def on_event(event: Event) -> None:
        if event.kind == "verdict":
            pipe.send(("judged", event.question))
        elif event.kind == "fault":
            faults.append(event)

    pipe.send(("doing", "opening"))
    judge = Approver(lambda case: time.sleep(0.002))
    krites = cache(store, curated=FAQ, judge=judge, on_event=on_event, record_text=True)
    for step in itertools.count():
        pipe.send(("doing", "writing and judging"))
        for number in range(12):
            question = near_miss(life * 1_000_000 + step * 100 + number)
            # Asked twice, it is queued whether the learner serves it or not.
            krites.lookup(question)
            krites.lookup(question)
            krites.sizes()  # It saves the cases that are still in memory.
            if not faults:
                pipe.send(("queued", question))
            krites.update(question, "generated")
        pipe.send(("doing", "importing"))
        pipe.send(("began", name := f"import-{life}-{step}"))
        krites.curate(_batch(name))
        pipe.send(("imported", name))


def _live_and_die(at: Site, life: int, reports: Reports, lengths: dict[str, float]) -> str:
    """Returns what the victim was doing when it died.

    The moment is a random way into a random phase, by how long that phase last took, so that a
    slow machine spreads its kills as a fast one does.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    arguments = (at.store, life, sender)
    victim = multiprocessing.get_context("fork").Process(target=_victim, args=arguments)
    victim.start()
    sender.close()
    queued_at: dict[str, float] = {}

    def phases() -> Iterator[str]:
        with receiver, suppress(EOFError):
            while True:
                what, name = receiver.recv()
                reports[what].add(name)
                if what == "queued":
                    queued_at[name] = time.monotonic()
                if what == "doing":
                    yield name

    dice, upcoming = random.Random(life), phases()
    doing, since = next(upcoming), time.monotonic()
    for following in itertools.islice(upcoming, dice.randrange(_PHASES)):
        lengths[doing] = time.monotonic() - since
        doing, since = following, time.monotonic()
    time.sleep(dice.uniform(0, lengths.get(doing, 0)))
    expect(victim.is_alive(), "the victim to run until it is killed")
    victim.kill()
    safe_until = time.monotonic() - 1
    if crashed := at.server if life % 4 == 3 else None:
        crashed.kill()
        crashed.start()
    victim.join()
    doing = [doing, *upcoming][-1]
    if isinstance(crashed, PostgresServer):
        reports["queued"] -= {name for name, when in queued_at.items() if when > safe_until}
    return doing


def _audit(location: str, reports: Reports) -> None:
    faults: list[Exception] = []
    store = store_at(location, index=None, timeout_seconds=30, on_fault=faults.append)
    with closing(store):
        store.open()
        whole = []
        for name in reports["began"]:
            found = len(store.curated([entry.id for entry in _batch(name)]))
            expect(found in (0, _IMPORT_SIZE), f"no half-done import, but {name} has {found}")
            expect(found or name not in reports["imported"], f"{name} to survive")
            whole += [_batch(name)[-1].question] if found else []
        queued = {case.asked.question for case in store.all_queued()}
        judged = {verdict.asked.question for _, verdict in store.verdicts_after(0, 10**9)}
        expect(reports["judged"] <= judged, "every acknowledged verdict to survive")
        expect(reports["queued"] <= queued | judged, "every queued case to survive")
        count = sum(entry.answer == "imported" for entry in store.all_curated())
        expect(count == len(whole) * _IMPORT_SIZE, "no entries but those of whole imports")
        for question, vector in zip(whole, HashEmbedder().embed(whole), strict=True):
            nearest = [near.wording for near in store.nearest_curated(vector, 1)]
            expect(nearest == [question], f"{question} to be searchable")
    expect(not faults, f"no damage, but found {faults}")


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    moments: Counter[str] = Counter()
    checked: Counter[str] = Counter()
    lengths: dict[str, float] = {}
    for first in range(0, round(KILLS * scale), _KILLS_PER_STORE):
        reports: Reports = defaultdict(set)
        with site(kind, folder / str(first), "--appendfsync", "always") as at:
            for life in range(first, first + _KILLS_PER_STORE):
                moments[_live_and_die(at, life, reports, lengths)] += 1
                _audit(at.store, reports)
        checked.update({what: len(names) for what, names in reports.items()})
    yield "killed while: " + ", ".join(f"{count} {doing}" for doing, count in moments.items())
    yield f"{checked['began'] - checked['imported']} imports cut short, each whole or absent"
    yield (
        f"{moments.total()} kills lost none of {checked['imported']:,} imports,"
        f" {checked['judged']:,} verdicts and {checked['queued']:,} cases"
    )
    expect(checked["imported"] and checked["judged"], "the victims to get some work done")
