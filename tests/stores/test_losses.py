"""A store that loses data, or part of its file, under whole caches."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from krites_core import ConfigError, Curated, Krites, Request
from krites_core.curation.catalog import Catalog
from krites_core.errors import StoreError, UnavailableError
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.storage.backends.sqlite import FILE_NAME
from krites_core.storage.records import Asked, QueuedCase
from tests.redis_server import wait_until
from tests.stores.records import NOW, case, curate, enqueue, entry, faq, found, probe, put, vector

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
    krites._runtime.keep_up()
    assert answer(krites) == answer(krites, near) == answer(krites, loose) == PAY.answer
    assert (answer(krites, "Question 30?"), answer(krites, "Question 59?")) == (None, "Answer 59.")
    assert krites.stats().faults
    krites.backup(tmp_path / "rescued")
    rescued = make(tmp_path / "rescued", judge=None)
    stats = rescued.stats()
    assert (list(rescued.curated()), stats.verdicts) == ([PAY], 1)
    assert 55 < stats.dynamic_entries < 61


@pytest.mark.parametrize("text", [b"SQLite format 3", b"CREATE TABLE records"])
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


def test_a_backup_or_copy_that_lacks_a_damaged_record_fails(make, tmp_path):
    krites = make(curated=[PAY, OPEN])
    with closing(sqlite3.connect(tmp_path / "store" / FILE_NAME, isolation_level=None)) as db:
        db.execute("UPDATE records SET payload = x'00' WHERE id = 'curated:pay'")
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
    assert [file.read_bytes() for file in backup.glob(f"{FILE_NAME}*")] == [before]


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
    with pytest.raises(UnavailableError, match="deleted or replaced"):
        store.maintain(NOW)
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
    assert answer(app) in (None, CASH.answer)
    app._runtime.keep_up()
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
    app, meanwhile, apply_at_start = make(server.url, curated=[CASH]), [], Catalog.apply_at_start

    def ask_and_apply(*arguments):
        meanwhile.append(answer(app))
        apply_at_start(*arguments)

    monkeypatch.setattr(Catalog, "apply_at_start", ask_and_apply)
    server.kill()
    server.start()
    wait_until(lambda: answer(app) == CASH.answer, "curated= to be applied again")
    assert set(meanwhile) == {None}


def test_a_forgotten_tenant_is_in_no_later_snapshot(open_store, start_redis, tmp_path):
    server = start_redis("--rdbcompression", "no")
    store = open_store(server.url)
    secret = QueuedCase(Asked("k", "north", "CANARY"), 1.0, NOW)
    enqueue(store, case("before"), secret, case("after"))
    snapshot = tmp_path / server.admin.config_get("dir")["dir"] / "dump.rdb"
    for kept in (True, False):
        server.admin.save()
        assert (b"CANARY" in snapshot.read_bytes()) == kept
        store.forget("north", NOW)


def test_an_index_that_is_down_at_the_start_leaves_exact_matches(open_store, tmp_path, faults):
    class Down(MemoryIndex):
        up = False

        def open(self, store_id, timeout_seconds):
            if not self.up:
                raise UnavailableError("down")

    store = open_store(tmp_path, index=(index := Down()))
    store.load()
    put(store, entry("k"))
    assert probe(store, generated="k").generated == entry("k")
    with pytest.raises(UnavailableError):
        found(store, vector("k"))
    assert "down" in str(faults.pop())
    index.up = True
    store.maintain(NOW)
    assert found(store, vector("k"))


def test_a_sqlite_that_is_too_old_is_refused_by_its_version(open_store, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ConfigError, match=r"needs 3\.35"):
        open_store(tmp_path / "store")
    assert not list(tmp_path.iterdir())
