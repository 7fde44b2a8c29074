"""An app starts on a full Redis, on a file with a zeroed page, and with no model to download."""

import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

from benchmarks.faults.rig import (
    FAQ,
    POLICY,
    Approver,
    Warnings,
    cache,
    expect,
    expect_no_wrong_answer,
    near,
    wait_for,
    works,
)
from krites_core import Curated, Krites, KritesError, Request
from krites_core.storage.backends.sqlite import FILE_NAME
from tests.redis_server import RedisServer

_VERDICTS = 40
_PAGE_BYTES = 4096
_ALL_HITS = 3 * len(FAQ)
_STORED = Curated("How do I lock my card?", "Open Cards.")
_EARLIER_APP = f"""
import sys
from huggingface_hub.constants import HF_HUB_CACHE
from krites_core import Curated, Krites

Krites(sys.argv[1], curated=[Curated{_STORED.question, _STORED.answer}], judge=None).close()
print(HF_HUB_CACHE)
"""


def _full_redis(folder: Path) -> Iterator[str]:
    warnings, added = Warnings(), Curated("added", "new answer")
    policy = replace(POLICY, capacity=77)
    with RedisServer(folder) as server:
        cache(server.url, curated=FAQ).close()
        server.admin.config_set("maxmemory", 1)
        with cache(server.url, curated=[*FAQ, added], policy=policy) as krites:
            hits = expect_no_wrong_answer(krites)
            expect(any("out of memory" in line for line in warnings.lines), "the cause in the log")
            server.admin.config_set("maxmemory", 0)
            taken = wait_for(lambda: krites.lookup(near("added", 0.95)), "the new FAQ")
            wait_for(lambda: works(krites, "afterwards"), "recovery")
        with Krites.attach(server.url) as tool:
            expect(tool.policy == policy, "the new policy to be stored")
    yield (
        f"{hits} of {_ALL_HITS} stored questions served; the changes applied {taken:.1f} s after"
        " there was room"
    )
    expect(hits == _ALL_HITS, "the stored entries to be served")


def _fill(folder: Path) -> None:
    with cache(str(folder), curated=FAQ) as krites:
        for number in range(200):
            krites.update(f"q{number}", "word " * 40)
        for number in range(_VERDICTS):
            entry = FAQ[number % len(FAQ)]
            krites.decide(Request(near(entry.question, 0.7, number)), entry.id)
        expect_no_wrong_answer(krites)


def _pages(file: Path) -> dict[int, frozenset[str]]:
    """By offset, what each page holds: kinds of records, or else the name of its table or index.

    They are the root and the last page of each table and index, and a leaf for each mix of kinds.
    """
    with closing(sqlite3.connect(file)) as db:
        ends = db.execute(
            """SELECT pgoffset, name FROM dbstat LEFT JOIN sqlite_schema USING (name)
            WHERE pageno IN (1, rootpage) OR name != 'records'
                AND pageno IN (SELECT max(pageno) FROM dbstat GROUP BY name)"""
        ).fetchall()
        kinds = iter([kind for (kind,) in db.execute("SELECT kind FROM records ORDER BY rowid")])
        query = "SELECT pgoffset, ncell FROM dbstat WHERE name = 'records' AND pagetype = 'leaf'"
        leaves = {frozenset(islice(kinds, cells)): at for at, cells in db.execute(query)}
    return {at: frozenset([name]) for at, name in ends} | {at: held for held, at in leaves.items()}


def _boot_and_rescue(store: Path, rescued: Path) -> tuple[int, bool]:
    """How many questions were served, and whether a backup has every entry and verdict."""
    with cache(str(store), curated=FAQ, judge=Approver()) as krites:
        hits = expect_no_wrong_answer(krites)
        krites.update("afterwards", "generated")
    return hits, _is_rescued(store, rescued)


def _is_rescued(store: Path, rescued: Path) -> bool:
    with suppress(KritesError), Krites.attach(store) as tool:
        tool.backup(rescued)
    with suppress(KritesError), Krites.attach(rescued) as tool:
        by_people = sum(at.verdict.judge == "person" for at in tool.verdicts() if at.verdict)
        return list(tool.curated()) == FAQ and by_people == _VERDICTS
    return False


def _zeroed_pages(folder: Path) -> Iterator[str]:
    Warnings()
    _fill(folder / "sound")
    pages = _pages(folder / "sound" / FILE_NAME)
    fewer_hits, not_rescued = [], []
    for offset, held in pages.items():
        store = shutil.copytree(folder / "sound", folder / str(offset))
        with (store / FILE_NAME).open("r+b") as file:
            file.seek(offset)
            file.write(bytes(_PAGE_BYTES))
        hits, rescued = _boot_and_rescue(store, folder / f"{offset} rescued")
        fewer_hits += [held] * (hits < _ALL_HITS)
        not_rescued += [held] * (not rescued)
    yield (
        f"{len(pages)} pages, no wrong answer: {len(fewer_hits)} cost curated hits,"
        f" and {len(not_rescued)} cost a backup some entries or verdicts"
    )
    yield f"fewer hits: {[*map(sorted, fewer_hits)]}"
    yield f"a backup lacked entries or verdicts: {[*map(sorted, not_rescued)]}"
    # Without SQLite's list of tables, or the root of `records`, nothing in the file can be found.
    schema = {"sqlite_schema", "sqlite_master"}
    expect(all(held & schema for held in fewer_hits), "other damage to cost no curated hit")
    beyond_rescue = {*schema, "records", "curated", "verdict", "ruling"}
    expect(all(held & beyond_rescue for held in not_rescued), "a backup to rescue the rest")


def _no_model(folder: Path) -> Iterator[str]:
    """The hub's client is told that it is offline, and its cache is empty until the model comes."""
    command = [sys.executable, "-c", _EARLIER_APP, str(folder / "store")]
    downloaded = subprocess.check_output(command, text=True).strip()
    added, warnings = Curated("When do you open?", "At eight."), Warnings()
    os.environ.pop("KRITES_MODEL_DIR", None)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(folder / "hub"))
    faq = [_STORED, added]
    with (
        Krites(folder / "store", curated=faq, judge=None) as old,
        Krites(folder / "new", curated=faq, judge=None) as new,
    ):
        expect(any("KRITES_MODEL_DIR" in line for line in warnings.lines), "the fix in the log")
        for krites, entry in product((old, new), faq):
            expect(not krites.lookup(entry.question.lower()), "no match by meaning without a model")
            expect(krites.lookup(entry.question), "an exact match without a model")
        shutil.rmtree(folder / "hub", ignore_errors=True)
        (folder / "hub").symlink_to(downloaded)
        asked = added.question.lower()
        taken = wait_for(lambda: old.lookup(asked) and new.lookup(asked), "a match by meaning", 120)
    yield f"no model: exact hits at once, and similar ones {taken:.0f} s after it came"


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    if kind == "redis":
        yield from _full_redis(folder)
    else:
        yield from _zeroed_pages(folder)
        yield from _no_model(folder)
