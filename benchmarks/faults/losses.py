"""A running app loses its data: it is wiped, an older copy is put back, a key is evicted."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.faults.rig import (
    FAQ,
    Site,
    Warnings,
    cache,
    expect,
    expect_no_wrong_answer,
    near,
    site,
    wait_for,
    works,
)
from krites_core import Curated, Krites, KritesError, Request
from tests.redis_server import RedisServer

_EDITED = Curated("edited", "only in the store")
_REJECTED = near(FAQ[1].question, 0.95, 1)


def _use(krites: Krites) -> None:
    krites.curate([_EDITED])
    krites.decide(Request(_REJECTED), None)
    expect(works(krites, "before"), "the cache to work at first")


def _wiped(at: Site, backup: Path) -> Iterator[str]:
    late = Curated("late", "written after the loss")
    with cache(at.store, curated=FAQ) as krites:
        _use(krites)
        krites.backup(backup)

        def on_a_new_store() -> bool:
            """A deleted file can still be read, until the app notices."""
            return works(krites, "afterwards") and not krites.lookup(_EDITED.question)

        at.wipe()
        recovery = wait_for(on_a_new_store, "the FAQ to be applied again")
        with Krites.attach(backup) as tool:
            tool.copy_to(at.store)
        wait_for(lambda: krites.lookup(near(_EDITED.question, 0.95)), "the backup to be served")
        expect(not krites.lookup(_REJECTED), "a person's verdict to come back with the backup")

        at.wipe()
        acknowledged = False
        with suppress(KritesError):
            krites.curate([late])
            acknowledged = True
        wait_for(on_a_new_store, "the FAQ to be applied again")
    with Krites.attach(at.store) as tool:
        expect(acknowledged == (late in tool.curated()), "a write to be kept, or else refused")
    yield f"a write just after the loss was {'kept' if acknowledged else 'refused'}"
    yield f"wiped: serving after {recovery:.1f} s, and a backup restored"


def _older_snapshot(kind: str, folder: Path) -> str:
    changed = [Curated(at.question, f"new {at.answer}", phrasings=at.phrasings) for at in FAQ]
    with site(kind, folder / "live") as at:
        cache(at.store, curated=FAQ).close()
        at.save(folder.with_name("saved"))
        with cache(at.store, curated=changed) as krites:
            _use(krites)
            at.put_back(folder.with_name("saved"))

            def recovered() -> bool:
                return expect_no_wrong_answer(krites, changed) == 3 * len(changed)

            recovery = wait_for(recovered, "the app's FAQ to be applied again")
    return f"older snapshot: {recovery:.1f} s, and no old answer"


def _evictions(folder: Path) -> str:
    """Each of a store's keys in turn, and each from a store of its own."""
    with RedisServer(folder) as server:
        with cache(server.url, curated=FAQ) as krites:
            _use(krites)
        keys = sorted(key.partition(":")[2] for key in server.admin.scan_iter())
        slowest, evicted = 0.0, 0
        for number, key in enumerate(keys):
            store = f"{server.url}?prefix=s{number}"
            with cache(store, curated=FAQ) as running:
                _use(running)
                hits = expect_no_wrong_answer(running)
                running.stats()
                evicted += server.admin.delete(f"{{s{number}}}:{key}")
                with cache(store, curated=FAQ) as started:
                    for krites in (started, running):
                        taken = wait_for(partial(_whole, krites, hits), f"recovery from {key}", 15)
                        slowest = max(slowest, taken)
    expect(evicted > len(keys) / 2, "the keys to be there")
    return f"each of {evicted} keys evicted: {slowest:.1f} s at most"


def _whole(krites: Krites, hits_before: int) -> bool:
    return expect_no_wrong_answer(krites) >= hits_before and works(krites, "afterwards")


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    warnings = Warnings()
    with site(kind, folder / "store") as at:
        yield from _wiped(at, folder / "backup")
    expect(warnings.count, "the loss to be logged")
    if kind != "sqlite":
        yield _older_snapshot(kind, folder / "snapshot")
    if kind == "redis":
        yield _evictions(folder / "evictions")
