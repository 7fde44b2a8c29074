"""Damaged records read as absent and are reported, and an index is never trusted."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from krites_core.errors import StoreError
from krites_core.search.indexes.chroma import ChromaIndex
from krites_core.storage.records import Wait
from krites_core.stores.sqlite.database import FILE_NAME
from tests.stores.records import (
    NOW,
    case,
    claim,
    curate,
    enqueue,
    entry,
    faq,
    found,
    keys,
    probe,
    put,
    settle,
    vector,
    verdict,
)


def fill(store):
    curate(store, faq("bad"), faq("good"))
    for key in ("bad", "good"):
        settle(store, verdict(key))
    put(store, entry("bad"), entry("good"))
    enqueue(store, case("bad", 0.9), case("good"))


def only_the_good_is_left(store, faults):
    seen = probe(store, "bad", "bad", "bad")
    assert seen.curated is seen.generated is seen.verdict is None
    assert [near.entry.id for near in store.nearest_curated(vector("bad"), 2)] == ["good"]
    assert list(found(store, vector("bad"), floor=-1)) == ["good"]
    assert keys(one for _, one in store.verdicts_after(0, 1)) == ["good"]
    assert claim(store).case.asked.key == "good"
    assert claim(store) == Wait("leased", NOW + 10)
    assert store.sizes(NOW).queued == 1
    assert faults
    faults.clear()
    curate(store, faq("bad"))
    put(store, entry("bad"))
    seen = probe(store, "bad", generated="bad")
    assert (seen.curated, seen.generated) == (faq("bad"), entry("bad"))


def test_damaged_sqlite_rows_are_skipped(open_store, tmp_path, faults):
    fill(store := open_store(tmp_path))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.executescript("""
            UPDATE curated SET answer = 'Ye' WHERE id = 'bad';
            UPDATE entries SET answer = CAST(x'ff' AS TEXT) WHERE key = 'bad';
            UPDATE verdicts SET marks = '{"cut' WHERE key = 'bad';
            UPDATE cases SET vector = x'00' WHERE key = 'bad';
        """)
    only_the_good_is_left(store, faults)


@pytest.mark.parametrize("junk", [b'{"question": "cut', b"[1]\n", b'{"__class__": "os.system"}\n'])
def test_damaged_redis_records_are_skipped(open_store, start_redis, faults, junk):
    server = start_redis()
    fill(store := open_store(server.url))
    for name in ("curated", "entries", "verdicts"):
        server.admin.hset(f"{{krites}}:{name}", "bad", junk)
    server.admin.hset("{krites}:cases:state", "bad", junk)
    only_the_good_is_left(store, faults)


@pytest.mark.parametrize("later_writes", [0, 5])
def test_an_index_that_outlived_its_store_causes_no_wrong_hit(open_store, tmp_path, later_writes):
    live, older = tmp_path / "live", tmp_path / "older"
    open_store(live).close()
    shutil.copytree(live, older)
    store = open_store(live, index=ChromaIndex(tmp_path / "index"))
    put(store, entry("lost 1"), entry("lost 2"))
    assert found(store, vector("lost 1"))
    store.close()
    put(open_store(older), *(entry(f"k{n}") for n in range(1 + later_writes)))
    store = open_store(older, index=ChromaIndex(tmp_path / "index"))
    assert found(store, vector("lost 1")) == {}
    assert found(store, vector(f"k{later_writes}"))


def test_forget_says_so_when_a_reader_keeps_erased_bytes_in_the_log(
    open_store, tmp_path, monkeypatch
):
    monkeypatch.setattr("krites_core.stores.sqlite.database._EMPTYING_TRIES", 2)
    store = open_store(tmp_path)
    put(store, entry("k", tenant="north", answer="CANARY-4417"))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM entries").fetchall()
        with pytest.raises(StoreError, match="run forget again"):
            store.forget("north")
    assert store.sizes(NOW).dynamic == 0
    store.forget("north")
    assert not any(b"CANARY" in file.read_bytes() for file in tmp_path.glob(f"{FILE_NAME}*"))
