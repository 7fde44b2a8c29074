"""A store that loses data, or part of its file, under whole caches."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from krites_core import ConfigError, Curated, Krites, KritesError, Policy, Request
from krites_core.curation.catalog import Catalog
from krites_core.errors import StoreError, UnavailableError
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.stores.sqlite.database import FILE_NAME
from tests.redis_server import wait_until
from tests.stores.records import NOW, case, curate, enqueue, faq, probe, vector
from tests.support import PlacedEmbedder

PAY = Curated("How do I pay?", "By card.", "pay")
OPEN = Curated("When do you open?", "At nine.", "open")
CASH = Curated(PAY.question, "In cash.", "pay")


def answer(krites, question=PAY.question):
    hit = krites.lookup(question)
    return hit and hit.answer


def zero_page_with(path, text):
    stored = bytearray(path.read_bytes())
    start = stored.rindex(text) // 4096 * 4096
    stored[start : start + 4096] = bytes(4096)
    path.write_bytes(stored)


def test_a_zeroed_page_costs_only_its_own_answers_and_the_rest_is_rescued(make, embedder, tmp_path):
    loose = embedder.place("Can I settle up?", near=PAY.question, cosine=0.7)
    near = embedder.place("how do I pay", near=PAY.question, cosine=0.97)
    with make(curated=[PAY], judge=None) as krites:
        krites.decide(Request(loose), "pay")
        for number in range(60):
            krites.update(f"Question {number}?", f"Answer {number}.")
    zero_page_with(tmp_path / "store" / FILE_NAME, b"Answer 30.")

    krites = make(curated=[PAY], judge=None)
    assert answer(krites) == answer(krites, near) == answer(krites, loose) == PAY.answer
    assert (answer(krites, "Question 30?"), answer(krites, "Question 59?")) == (None, "Answer 59.")
    assert krites.stats().faults
    with pytest.raises(StoreError, match="All that could be read"):
        krites.backup(tmp_path / "rescued")
    rescued = make(tmp_path / "rescued", judge=None)
    stats = rescued.stats()
    assert (list(rescued.curated()), stats.verdicts) == ([PAY], 1)
    assert 55 < stats.dynamic_entries < 61


def zero_tables(path, *tables):
    with closing(sqlite3.connect(path)) as db:
        roots = dict(db.execute("SELECT name, rootpage FROM sqlite_schema"))
    with path.open("r+b") as file:
        for table in tables:
            file.seek((roots[table] - 1) * 4096)
            file.write(bytes(4096))


@pytest.mark.parametrize("tables", [["state"], ["spare_state"], ["state", "spare_state"]])
def test_a_zeroed_page_of_settings_costs_no_answer(make, embedder, tmp_path, caplog, tables):
    loose = embedder.place("Can I settle up?", near=PAY.question, cosine=0.7)
    near = embedder.place("how do I pay", near=PAY.question, cosine=0.97)
    with make(curated=[PAY], judge=None) as krites:
        krites.decide(Request(loose), "pay")
        krites.update("Name a river", "The Nile.")
    zero_tables(tmp_path / "store" / FILE_NAME, *tables)

    krites = make(curated=[PAY, OPEN], judge=None, policy=Policy(capacity=2))
    assert "settings were damaged" in caplog.text
    assert answer(krites, near) == answer(krites, loose) == PAY.answer
    assert answer(krites, OPEN.question) == OPEN.answer
    krites.update("Name a lake", "Erie.")
    assert (answer(krites, "Name a river"), answer(krites, "Name a lake")) == (None, "Erie.")
    stats = krites.stats()
    assert (stats.dynamic_entries, stats.verdicts, stats.faults) == (2, 1, {"store": 1})


@pytest.mark.parametrize("writable", [True, False])
def test_a_backup_is_whole_after_the_settings_page_is_zeroed(make, tmp_path, monkeypatch, writable):
    store, policy = tmp_path / "store", Policy(capacity=7)
    with make(curated=[PAY], judge=None, policy=policy) as krites:
        krites.decide(Request("Can I settle up?"), "pay")
    zero_tables(store / FILE_NAME, "state")
    monkeypatch.setattr(os, "access", lambda path, mode: writable or path != store)
    with Krites.attach(store) as tool:
        tool.backup(tmp_path / "rescued")
    with Krites.attach(tmp_path / "rescued") as tool:
        assert (list(tool.curated()), tool.stats().verdicts, tool.policy) == ([PAY], 1, policy)
    with pytest.raises(ConfigError, match="filled by embedder"):
        make(tmp_path / "rescued", embedder=PlacedEmbedder(id="another"))


@pytest.mark.parametrize("text", [b"SQLite format 3", b"CREATE TABLE verdicts"])
def test_an_app_starts_on_a_file_that_cannot_be_opened_and_says_so(make, tmp_path, caplog, text):
    make(curated=[PAY]).close()
    zero_page_with(file := tmp_path / "store" / FILE_NAME, text)
    before = file.read_bytes()
    krites = make(curated=[PAY])
    assert answer(krites) is None
    assert "restore a backup" in caplog.text
    assert file.read_bytes() == before
    file.parent.rename(tmp_path / "aside")
    wait_until(lambda: answer(krites) == PAY.answer, "a new store")


def test_a_running_store_mends_its_settings_page(open_store, tmp_path, faults):
    store = open_store(tmp_path)
    curate(store, faq("a"))
    generation = store.generation()
    store._database.close()
    zero_tables(tmp_path / FILE_NAME, "state")
    store.maintain(NOW)
    assert "Nothing was lost" in str(faults.pop())
    assert store.generation() > generation
    curate(store, faq("b"))
    assert [near.entry.id for near in store.nearest_curated(vector("b"), 2)] == ["b", "a"]


def test_a_backup_or_copy_that_lacks_a_damaged_record_fails(make, tmp_path):
    krites = make(curated=[PAY, OPEN])
    with closing(sqlite3.connect(tmp_path / "store" / FILE_NAME, isolation_level=None)) as db:
        db.execute("UPDATE curated SET answer = 'By' WHERE id = 'pay'")
    for write, folder in [
        (krites.backup, tmp_path / "backup"),
        (krites.copy_to, tmp_path / "copy"),
    ]:
        with pytest.raises(StoreError, match="damaged"):
            write(folder)
        assert list(make(folder).curated()) == [OPEN]


def test_a_read_only_backup_opens_for_reading(make, tmp_path, monkeypatch):
    make(curated=[PAY]).backup(backup := tmp_path / "backup")
    before = (backup / FILE_NAME).read_bytes()
    # Permissions do not bind root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: backup not in (path, path.parent))
    with Krites.attach(backup) as tool:
        tool.copy_to(tmp_path / "restored")
        with pytest.raises(StoreError, match="read-only"):
            tool.retire("pay")
    assert answer(make(tmp_path / "restored")) == PAY.answer
    assert [file.read_bytes() for file in backup.iterdir()] == [before]


@pytest.mark.parametrize("replaced", [False, True])
def test_nothing_is_acknowledged_into_a_deleted_file(open_store, tmp_path, faults, replaced):
    store = open_store(folder := tmp_path / "store")
    curate(store, faq("old"))
    generation = probe(store, "old").generation
    shutil.rmtree(folder)
    if replaced:
        curate(open_store(folder), faq("theirs"), faq("more"))
    with pytest.raises(UnavailableError, match="deleted or replaced"):
        curate(store, faq("lost"))
    store.maintain(NOW)
    assert "deleted" in str(faults.pop())
    assert store.setting("width") is None
    store.open()
    store.put_setting("width", "64", overwrite=False)
    curate(store, faq("new"))
    assert store.generation() > generation
    expected = {"new", "theirs", "more"} if replaced else {"new"}
    assert {near.entry.id for near in store.nearest_curated(vector("old"), 5)} == expected
    assert {one.id for one in open_store(folder).all_curated()} == expected


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_backup_is_restored_under_an_app_that_made_the_store_again(
    make, kind, start_redis, tmp_path
):
    server = start_redis() if kind == "redis" else None
    location = server.url if server else tmp_path / "store"
    app = make(location, curated=[PAY, OPEN], judge=None)
    app.curate([CASH])
    app.retire("open")
    app.backup(tmp_path / "backup")
    server.admin.flushall() if server else shutil.rmtree(location)
    wait_until(lambda: answer(app) == PAY.answer, "curated= to be applied again")
    app.update("Since the loss?", "Yes.")
    with Krites.attach(tmp_path / "backup") as tool:
        tool.copy_to(location)
    assert (answer(app), list(app.curated())) == (CASH.answer, [CASH])


def test_curated_entries_are_applied_again_after_a_restart_from_an_older_snapshot(
    make, start_redis
):
    server = start_redis("--appendonly", "no")
    make(server.url, curated=[PAY]).close()
    server.admin.save()
    app = make(server.url, curated=[CASH])
    assert answer(app) == CASH.answer
    server.kill()
    server.start()
    # Another process writes first, so the generation is past the one that the app knew.
    make(server.url, curated=[OPEN])
    wait_until(lambda: answer(app) == CASH.answer, "curated= to be applied again")
    assert answer(app, OPEN.question) == OPEN.answer


def test_an_older_snapshot_is_not_served_before_curated_entries_are_applied_again(
    make, start_redis, monkeypatch
):
    server = start_redis("--appendonly", "no")
    make(server.url, curated=[PAY]).close()
    server.admin.save()
    app, meanwhile, apply_once = make(server.url, curated=[CASH]), [], Catalog.apply_once

    def ask_and_apply(*arguments):
        meanwhile.append(answer(app))
        apply_once(*arguments)

    monkeypatch.setattr(Catalog, "apply_once", ask_and_apply)
    server.kill()
    server.start()
    wait_until(lambda: answer(app) == CASH.answer, "curated= to be applied again")
    assert set(meanwhile) == {None}


@pytest.mark.parametrize("key", ["", ":order", ":log", ":numbers", ":versions", ":applied"])
def test_an_evicted_key_of_the_static_tier_is_reported_and_mended(make, start_redis, caplog, key):
    server = start_redis()
    app = make(server.url, curated=[PAY, OPEN], judge=None)
    assert server.admin.delete("{krites}:curated" + key)
    wait_until(lambda: app.stats().faults, "the fault")
    assert f"lost the key 'curated{key}'" in caplog.text

    def mended():
        try:
            return set(app.curated()) == {PAY, OPEN} and app.search().total == 2 and answer(app)
        except KritesError:
            return False

    wait_until(lambda: not server.admin.hexists("{krites}:meta", "missing") and mended(), "mending")
    assert answer(make(server.url, judge=None)) == PAY.answer


def test_a_forgotten_tenant_is_in_no_later_snapshot(open_store, start_redis, tmp_path):
    server = start_redis("--rdbcompression", "no")
    store = open_store(server.url)
    enqueue(store, case("before"), case("CANARY", tenant="north"), case("after"))
    snapshot = tmp_path / server.admin.config_get("dir")["dir"] / "dump.rdb"
    for kept in (True, False):
        server.admin.save()
        assert (b"CANARY" in snapshot.read_bytes()) == kept
        store.forget("north")


def test_an_index_that_is_down_at_the_start_leaves_exact_matches(open_store, tmp_path, faults):
    class Down(MemoryIndex):
        up = False

        def open(self, store_id, timeout_seconds):
            if not self.up:
                raise UnavailableError("down")

    store = open_store(tmp_path, index=(index := Down()))
    curate(store, faq("a"))
    store.maintain(NOW)
    assert probe(store, "a").curated == faq("a")
    with pytest.raises(UnavailableError):
        store.nearest_curated(vector("a"), 1)
    assert len(faults) == 3
    faults.clear()
    index.up = True
    store.maintain(NOW)
    assert store.nearest_curated(vector("a"), 1)


def test_a_sqlite_that_is_too_old_is_refused_by_its_version(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ConfigError, match=r"needs 3\.35"):
        open_store(tmp_path / "store")
    assert not list(tmp_path.iterdir())
