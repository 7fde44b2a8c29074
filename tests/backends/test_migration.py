"""What users store must open in every later release.

Each format_*/ folder holds a store of each kind as that release wrote it: never write those files
again. A new format adds a folder of its own, and a migration that keeps these tests passing.
"""

import json
import multiprocessing
import os
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from krites_core import Curated, Krites, Policy, Request
from krites_core.storage import layout
from krites_core.storage.backends.redis import RedisBackend
from krites_core.storage.backends.sqlite import FILE_NAME
from krites_core.storage.contract import walk

DUMPS = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
on_both = pytest.mark.parametrize("kind", ["sqlite", "redis"])
PAY = Curated("How do I pay?", "By card.", "pay", phrasings=["Ways to pay"])
OPEN = Curated("When do you open?", "At eight.", "open", phrasings=["Opening times"])
POLICY = Policy(guard=False, judge_calls_per_second=None, max_error=None)
ANGLES = {
    "How do I pay?": 0.0,
    "how do I pay": 0.1,
    "Can I settle up?": 0.8,
    "Is it free?": -0.8,
    "Do you take cheques?": 0.7,
    "Où est la boutique ?": 2.0,
    "où est la boutique": 2.1,
    "Ways to pay": 4.0,
    "is paying safe": 0.2,
}


class DialEmbedder:
    id = "dial"

    def embed(self, texts):
        return np.array([(np.cos(ANGLES[at]), np.sin(ANGLES[at])) for at in texts], np.float32)


@pytest.fixture
def load(request, tmp_path_factory):
    """Loads a dump into a new store, and gives its location."""

    def load(dump, kind):
        if kind == "sqlite":
            folder = tmp_path_factory.mktemp("old")
            with closing(sqlite3.connect(folder / FILE_NAME)) as db:
                db.executescript((DUMPS / dump / "sqlite.sql").read_text(encoding="utf-8"))
            return folder
        load.server = server = request.getfixturevalue("start_redis")()
        # One command a line, with each byte as the character of that number.
        for line in (DUMPS / dump / "redis.jsonl").read_text().splitlines():
            server.admin.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
        return server.url

    return load


def contents(backend):
    records = [one._replace(version=0) for kind in backend.kinds() for one in walk(backend, kind)]
    return records, backend.counters()


def in_children(count, work):
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    return [child.exitcode for child in children]


@pytest.mark.parametrize("dump", ["format_1", "format_1/reviewed", "format_2"])
def test_every_row_is_carried_over_from_either_backend(load, connect, dump):
    folder = load(dump, "sqlite")
    tables = {"curated": "curated", "entry": "entries", "sighting": "sightings"}
    if dump == "format_2":
        tables |= {"version": "versions", "case": "cases", "verdict": "verdicts"}
        tables |= {kind: kind for kind in ("served", "feedback", "applied", "retired", "budget")}
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        rows = {k: db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for k, t in tables.items()}
        counts = {f"{at}:{name}": n for at, name, n in db.execute("SELECT * FROM counts")}
    for location in (folder, load(dump, "redis")):
        records, counters = contents(connect(location))
        held = Counter(record.key.kind for record in records)
        assert {kind: held[kind] for kind in rows} == rows
        assert counters["0:miss"] == counts["0:miss"]
    assert contents(connect(folder))[1] == counts
    ours = {f"{{krites}}:{name}" for name in ("meta", "records", "index", "commits", "counters")}
    assert set(load.server.admin.keys()) == ours


@on_both
def test_processes_that_start_together_migrate_alike(load, kind, connect):
    whole, location = contents(connect(load("format_2", kind))), load("format_2", kind)

    def check():
        assert contents(connect(location)) == whole

    assert in_children(3, check) == [0] * 3


@pytest.mark.parametrize(
    ("kind", "owner", "step"),
    [
        ("sqlite", layout, "served_record"),
        ("redis", layout, "served_record"),
        ("redis", RedisBackend, "commit"),
        ("redis", RedisBackend, "_migrate"),
    ],
)
def test_a_migration_that_is_killed_loses_nothing(load, connect, monkeypatch, kind, owner, step):
    whole, location = contents(connect(load("format_2", kind))), load("format_2", kind)

    def open_until_killed():
        def and_die(*arguments, real=getattr(owner, step), **options):  # noqa: B008
            real(*arguments, **options)
            os.kill(os.getpid(), signal.SIGKILL)

        monkeypatch.setattr(owner, step, and_die)
        connect(location)

    assert in_children(1, open_until_killed) == [-signal.SIGKILL]
    assert contents(connect(location)) == whole
    assert kind == "sqlite" or load.server.admin.dbsize() == 5


@pytest.mark.parametrize("dump", ["format_1", "format_2"])
def test_an_import_that_redis_had_committed_is_kept(load, connect, dump):
    whole = connect(load(dump, "redis")).scan("curated")
    location, admin = load(dump, "redis"), load.server.admin
    admin.rpush("{krites}:pending:order", *admin.zrange("{krites}:curated:order", 0, -1))
    admin.rename("{krites}:curated", "{krites}:pending")
    if dump == "format_1":
        admin.rename("{krites}:curated:vectors", "{krites}:pending:vectors")
    admin.delete(*admin.keys("{krites}:curated*"))
    found = connect(location).scan("curated")
    assert [(one.key, one.vector) for one in found] == [(one.key, one.vector) for one in whole]
    assert all(one.vector for one in found)


def test_damage_does_not_stop_a_migration_and_the_file_ends_like_a_new_one(
    load, connect, faults, tmp_path
):
    def schema(folder):
        with closing(sqlite3.connect(folder / FILE_NAME)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return dict(db.execute("SELECT name, sql FROM sqlite_schema"))

    folder = load("format_1/reviewed", "sqlite")
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'entries'")
    with (folder / FILE_NAME).open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    assert [*map(connect(folder).count, ("curated", "verdict", "entry"))] == [3, 3, 0]
    assert "entries" in str(faults.pop())
    connect(tmp_path)
    assert schema(folder) == schema(tmp_path)


def test_a_read_only_backup_is_read_and_left_as_it_is(load, connect, monkeypatch):
    whole, folder = contents(connect(load("format_2", "sqlite"))), load("format_2", "sqlite")
    before = (folder / FILE_NAME).read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert contents(connect(folder, may_be_read_only=True)) == whole
    assert [file.read_bytes() for file in folder.iterdir()] == [before]


@on_both
def test_a_format_1_store_serves_and_carries_on(load, kind, make, judge):
    old_store = load("format_1", kind)
    with Krites.attach(old_store) as tool:
        assert tool.policy.capacity == 77
        assert list(tool.curated()) == [
            Curated("How do I pay?", "By card.", "pay", phrasings=["Ways to pay"])
        ]
        stats = tool.stats()
        assert (stats.lookups, stats.verdicts, stats.queue_depth) == (4, 2, 1)
        assert [one.question for one in tool.sightings()] == ["Ways to pay"]

    policy = Policy(guard=False, judge_calls_per_second=None)
    krites = make(old_store, embedder=DialEmbedder(), policy=policy)
    assert krites.lookup("Ways to pay").origin == krites.lookup("how do I pay").origin == "curated"
    assert krites.lookup("Can I settle up?", tenant="north").origin == "promoted"
    assert krites.lookup("Is it free?", tenant="north") is None
    for question in ("Où est la boutique ?", "où est la boutique"):
        hit = krites.begin(Request(question, "model", "north"))
        assert (hit.answer, hit.data) == ("Ici.", {"floor": 2})

    assert krites.drain(30)
    assert [case.question for case in judge.cases] == ["Do you take cheques?"]
    assert krites.lookup("Do you take cheques?", tenant="south").origin == "promoted"
    krites.forget("north")
    krites.retire("pay")
    stats = krites.stats()
    assert (stats.curated_entries, stats.dynamic_entries, stats.verdicts) == (0, 0, 1)
    assert stats.faults == {}


@on_both
def test_a_migration_keeps_what_people_and_judges_decided(load, kind, make):
    location = load("format_1/reviewed", kind)
    krites = make(location, embedder=DialEmbedder(), policy=POLICY, judge=None, curated=[PAY])
    assert list(krites.curated()) == [PAY, OPEN, Curated("Opening times", "See the door.", "door")]
    assert krites.lookup("Opening times").curated_id == "open"
    waiting = {"Are you open late?", "Do you take cheques?", "A very long story"}
    assert {case.question for case in krites.waiting()} == waiting
    decided = {"Can I settle up?", "Are you open late?", "Is paying safe?"}
    assert {case.question for case in krites.verdicts()} == decided
    assert krites.lookup("is paying safe", tenant="north") is None
    assert krites.lookup("is paying safe", tenant="south").curated_id == "pay"
    assert krites.invalidate("Où est la boutique ?", tenant="north") == 1


@on_both
def test_a_format_2_store_serves_and_carries_on(load, kind, make, judge):
    location = load("format_2", kind)
    shipped = [PAY, Curated(OPEN.question, "At nine.", "open")]
    krites = make(location, embedder=DialEmbedder(), policy=POLICY, curated=shipped)
    assert [one.entry.answer for one in krites.versions("open")] == [
        "At eight.",
        "At ten.",
        "At nine.",
    ]
    assert [one.entry.id for one in krites.search(retired=True).items] == ["door"]
    assert [one.helpful for one in krites.served("de").items] == [True]
    assert krites.lookup("how do I pay", audience={"locale": "at"}).answer == "Per Karte."
    assert krites.lookup("how do I pay").answer == "By card."
    assert krites.lookup("Can I settle up?", tenant="north").origin == "promoted"
    assert krites.lookup("is paying safe", tenant="north") is None
    assert krites.lookup("où est la boutique", scope="model", tenant="north").answer == "Ici."
    assert krites.drain(30)
    assert "Do you take cheques?" in [case.question for case in judge.cases]
    assert krites.lookup("Is it free?") is None
    assert krites.stats().faults == {}
