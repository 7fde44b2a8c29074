"""What users store must open in every later release.

Each format_*/ folder holds a store of each kind as that format wrote it: never write those files
again. A new format adds a folder of its own, and a migration that keeps these tests passing.
"""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from krites_core import Curated, Krites, Policy, Request
from krites_core.storage.records import answer_mark, applied_key
from krites_core.stores import store_at
from krites_core.stores.redis.link import Link
from krites_core.stores.sqlite import migration
from tests.stores.processes import FORKS, in_children
from tests.stores.records import NOW, probe

pytestmark = FORKS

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
def load(request, tmp_path):
    """Loads a dump into a new store, and gives its location."""

    def load(dump, kind):
        folder = Path(__file__).parent / dump
        if kind == "sqlite":
            with closing(sqlite3.connect(tmp_path / "krites.sqlite3")) as db:
                db.executescript((folder / "sqlite.sql").read_text(encoding="utf-8"))
            return tmp_path
        load.server = server = request.getfixturevalue("start_redis")()
        # One command a line, with each byte as the character of that number.
        for line in (folder / "redis.jsonl").read_text().splitlines():
            server.admin.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
        return server.url

    return load


on_both = pytest.mark.parametrize("kind", ["sqlite", "redis"])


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


def assert_migrated(store):
    door = Curated("Opening times", "See the door.", "door")
    assert list(store.all_curated()) == [PAY, OPEN, door]
    assert probe(store, "Opening times").curated == OPEN
    assert store.nearest_curated(DialEmbedder().embed(["Ways to pay"])[0], 1)[0].entry == PAY
    assert [[one.number for one in store.versions(at)] for at in ("pay", "open")] == [[1], [1]]
    assert set(store.all_applied()) == set(map(applied_key, (PAY, OPEN, door)))
    verdicts = {one.asked.question: one for _, one in store.verdicts_after(0, 9)}
    assert verdicts.keys() == {"Can I settle up?", "Are you open late?", "Is paying safe?"}
    assert verdicts["Can I settle up?"].marks == {"pay": answer_mark(PAY)}
    # The judge saw an answer that has since been edited.
    assert verdicts["Are you open late?"].marks != {"open": answer_mark(OPEN)}
    assert {case.asked.question: case.abstained for case in store.all_queued()} == {
        "Are you open late?": (),
        "Do you take cheques?": (),
        "A very long story": ("scripted",),
    }
    assert (store.sizes(NOW).dynamic, store.calls_today(NOW)) == (3, 3)
    assert store.setting("policy") is None


@on_both
def test_a_migration_keeps_what_people_and_judges_decided(load, kind, open_store, make):
    location = load("format_1/reviewed", kind)
    assert_migrated(open_store(location, width=None))
    krites = make(location, embedder=DialEmbedder(), policy=POLICY, judge=None)
    assert krites.lookup("is paying safe", tenant="north") is None
    assert krites.lookup("is paying safe", tenant="south").curated_id == "pay"
    assert krites.invalidate("Où est la boutique ?", tenant="north") == 1


@on_both
def test_processes_that_start_together_migrate_once(load, kind, open_store):
    location = load("format_1/reviewed", kind)
    in_children(3, lambda _: assert_migrated(open_store(location, width=None)))


@pytest.mark.parametrize(
    ("kind", "steps"), [("sqlite", 1), *(("redis", n) for n in (2, 8, 12, 19))]
)
def test_a_migration_that_is_killed_is_carried_on(load, kind, steps, open_store, monkeypatch):
    location = load("format_1/reviewed", kind)
    owner, name = (migration, "add_case") if kind == "sqlite" else (Link, "run")

    def open_until_killed(_):
        step, allowed = getattr(owner, name), iter(range(steps))

        def step_or_die(*arguments, **options):
            if next(allowed, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return step(*arguments, **options)

        monkeypatch.setattr(owner, name, step_or_die)
        open_store(location, width=None)

    in_children(1, open_until_killed, exit_code=-signal.SIGKILL)
    if kind == "redis":
        assert load.server.admin.hexists("{krites}:meta", "migrating")
    assert_migrated(open_store(location, width=None))


def test_a_migrated_redis_store_keeps_no_key_of_format_1(load, open_store):
    store = open_store(load("format_1/reviewed", "redis"), width=None)
    for tenant in ("north", "south"):
        store.forget(tenant)
    left = {key.split(":")[1] for key in load.server.admin.scan_iter()}
    assert left <= {"meta", "generations", "curated", "counts", "budget", "cases"}
    assert load.server.admin.keys("*:cases*") == ["{krites}:cases:lanes"]
    assert {load.server.admin.type(key) for key in load.server.admin.scan_iter()} == {
        "hash",
        "zset",
        "set",
    }


def test_an_import_that_format_1_had_committed_is_kept(load, open_store):
    location, admin = load("format_1", "redis"), load.server.admin
    admin.rename("{krites}:curated", "{krites}:pending")
    admin.rename("{krites}:curated:vectors", "{krites}:pending:vectors")
    admin.delete(*admin.keys("{krites}:curated*"))
    admin.rpush("{krites}:pending:order", "pay")
    store = open_store(location, width=None)
    assert store.nearest_curated(DialEmbedder().embed(["Ways to pay"])[0], 1)[0].entry == PAY


def test_a_migrated_file_has_the_schema_of_a_new_one(load, open_store, tmp_path):
    def schema(folder):
        open_store(folder, width=None).close()
        with closing(sqlite3.connect(folder / "krites.sqlite3")) as db:
            found = db.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL")
            return {name: "".join(sql.split()) for name, sql in found}

    assert schema(load("format_1", "sqlite")) == schema(tmp_path / "new")


def test_damage_among_generated_answers_does_not_stop_a_migration(load, open_store):
    path = load("format_1/reviewed", "sqlite") / "krites.sqlite3"
    with closing(sqlite3.connect(path)) as db, path.open("r+b") as file:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'entries'")
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    sizes = open_store(path.parent, width=None).sizes(NOW)
    assert (sizes.curated, sizes.verdicts, sizes.dynamic) == (3, 3, 0)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_read_only_format_1_backup_is_read_and_left_as_it_is(load, faults, monkeypatch):
    folder = load("format_1/reviewed", "sqlite")
    before = (folder / "krites.sqlite3").read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    options = {"index": None, "timeout_seconds": 9, "on_fault": faults.append}
    with closing(store_at(folder, **options, may_be_read_only=True)) as store:
        store.open()
        assert_migrated(store)
    assert [file.read_bytes() for file in folder.iterdir()] == [before]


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
