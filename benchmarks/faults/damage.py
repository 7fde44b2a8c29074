"""A full disk, a locked database, a deleted index and a damaged row, each under a running cache."""

import resource
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from benchmarks.faults.rig import (
    FAQ,
    LEARNED,
    Site,
    Warnings,
    cache,
    expect,
    expect_no_wrong_answer,
    near,
    seconds,
    site,
    wait_for,
    works,
)
from krites_core import Krites
from krites_core.search.indexes.chroma import ChromaIndex
from krites_core.storage.backends.sqlite import FILE_NAME
from tests.postgres_server import PostgresServer

_REQUESTS = 200
_KEPT = "kept from before"


@contextmanager
def _disk_full(at: Site) -> Iterator[None]:
    """No file of this process may grow, which fails a write as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def _locked_database(at: Site) -> Iterator[None]:
    with closing(sqlite3.connect(at.folder / FILE_NAME)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def _deleted_index(at: Site) -> Iterator[None]:
    shutil.rmtree(at.folder / "index")
    yield


@contextmanager
def _damaged_record(at: Site) -> Iterator[None]:
    """A process that starts now must leave it out. One that is running has its own copy."""
    key = f"curated:{FAQ[1].id}"
    cut = f"UPDATE records SET payload = substr(payload, 1, 99) WHERE id = '{key}'"
    if isinstance(at.server, PostgresServer):
        at.server.sql(cut.replace("records", "krites.records"))
    elif at.server:
        at.server.admin.hset("{krites}:records", key, "cut o")
    else:
        with closing(sqlite3.connect(at.folder / FILE_NAME, isolation_level=None)) as db:
            db.execute(cut)
    with cache(at.store) as started:
        expect(not started.lookup(FAQ[1].question), "the damaged entry not to be served")
        expect_no_wrong_answer(started)
    yield


Damage = Callable[[Site], AbstractContextManager[None]]
_DAMAGE: dict[str, list[Damage]] = {
    "sqlite": [_disk_full, _locked_database, _deleted_index, _damaged_record],
    "postgres": [_damaged_record],
    "redis": [_damaged_record],
}


def _request(krites: Krites, number: int) -> None:
    entry = FAQ[number % len(FAQ)]
    hit = krites.lookup(near(entry.question, LEARNED if number % 3 else 0.95))
    expect(hit is None or hit.answer == entry.answer, "the right answer or a miss")
    krites.update(f"q{number}", "generated")


def _survive(at: Site, damage: Damage) -> str:
    index = ChromaIndex(at.folder / "index") if damage is _deleted_index else None
    warnings = Warnings()
    with cache(at.store, curated=FAQ, index=index, timeout_seconds=1) as krites:
        krites.update(_KEPT, "generated")
        with damage(at):
            taken = sum(seconds(_request, krites, number) for number in range(_REQUESTS))
        recovery = wait_for(
            lambda: works(krites, "afterwards") and krites.lookup(near(_KEPT, 0.95)), "recovery"
        )
        wait_for(lambda: krites.stats().faults, "the fault to be counted", 5)
        faults = sum(krites.stats().faults.values())
    expect(warnings.count, "the fault to be logged")
    return (
        f"{_REQUESTS} requests in {taken:.1f} s, {faults} faults counted, {warnings.count} logged,"
        f" serving again after {recovery:.1f} s"
    )


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    for damage in _DAMAGE[kind]:
        name = damage.__name__.strip("_").replace("_", " ")
        with site(kind, folder / name) as at:
            yield f"{name}: {_survive(at, damage)}"
    yield f"no wrong answer in {len(_DAMAGE[kind]) * _REQUESTS} requests"
