"""Outages, losses, damage and a lack of room."""

import os
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing, suppress

import pytest

from krites_core.errors import ConfigError, StoreError, UnavailableError
from krites_core.storage.backends.sqlite import FILE_NAME
from krites_core.storage.contract import (
    DamagedError,
    Position,
    Record,
    RecordKey,
    StoreLostError,
    walk,
)
from tests.redis_server import cluster, wait_until

A, B = (Record(RecordKey("note", name), f'"{name * 9}"', tags=("t",)) for name in "ab")
MANY = [Record(RecordKey("note", f"n{at}"), f'"{at:0500}"') for at in range(300)]


@pytest.fixture(params=["postgres", "redis"])
def server(request):
    return request.getfixturevalue(f"start_{request.param}")()


def held(backend):
    return [record.key.name for record in walk(backend, "note") if record.body]


def recovered(backend):
    with suppress(UnavailableError):
        backend.trim(99)
        return True


def edit(folder, script):
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        db.executescript(script)


def test_a_server_may_hang_crash_and_lose_its_data(connect, server):
    backend = connect(server.url, timeout_seconds=2)
    backend.commit([A])
    with server.hung(), pytest.raises(UnavailableError):
        backend.read()
    with pytest.raises(UnavailableError):  # Requests do not ask until another call gets through.
        backend.read()
    wait_until(lambda: recovered(backend), "the end of the hang")
    head = backend.read().head

    server.kill()
    assert not recovered(backend)
    server.start()
    wait_until(lambda: recovered(backend), "the restart")
    assert (held(backend), backend.read().head) == (["a"], head)

    server.sql("DROP SCHEMA krites CASCADE") if hasattr(server, "sql") else server.admin.flushall()
    for _ in ("empty", "made again by another process"):
        for call in (backend.read, backend.commit, backend.kinds, lambda: backend.trim(9)):
            with pytest.raises(StoreLostError):
                call()
        connect(server.url).commit([B])
    backend.open()
    assert (held(backend), backend.read(after=head).changes) == (["b"], None)


def test_a_deleted_folder_is_noticed(connect, tmp_path):
    backend = connect(tmp_path / "store")
    first = backend.open()
    shutil.rmtree(tmp_path / "store")
    for call in (backend.commit, backend.kinds, lambda: backend.trim(9)):
        with pytest.raises(StoreLostError):
            call()
    assert backend.open() != first
    assert backend.commit([A])


def test_a_locked_file_holds_up_writes_alone(connect, tmp_path):
    backend = connect(tmp_path, timeout_seconds=0.05)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(UnavailableError):
            backend.commit([A])
        with backend._reader.lock:
            assert backend.read().head
    assert backend.commit([A])


def test_a_full_redis_refuses_a_write_whole_and_still_reads_and_erases(connect, start_redis):
    server = start_redis()
    connect(server.url).commit([A, B])
    server.admin.config_set("maxmemory", 1)
    backend = connect(server.url)
    with pytest.raises(StoreError, match="out of memory"):
        backend.commit(MANY, [A.key], patient=True)
    assert backend.commit([A], [B.key], patient=True)
    backend.add({"faults": 1})
    assert held(backend) == ["a"]


@pytest.mark.parametrize("key", ["meta", "index", "records", "commits"])
def test_redis_keeps_what_an_eviction_spared(connect, redis_server, redis_url, key):
    backend = connect(redis_url)
    backend.commit(MANY)
    redis_server.admin.delete(f"{{{redis_url.rpartition('=')[2]}}}:{key}")
    with pytest.raises(StoreLostError):
        backend.read()
    backend.open()
    assert backend.read(after=backend.read().head).changes
    backend.commit([A])
    assert held(backend) == [*(one.key.name for one in MANY if key != "records"), "a"]


def test_a_cluster_failover_needs_no_restart(connect, redis_installed, tmp_path):
    with cluster(tmp_path, spares=1) as (*nodes, spare):
        connect(nodes[0].url).commit([A])
        [owner] = [node for node in nodes if node.admin.dbsize()]
        backend = connect(owner.url)
        leader = owner.admin.execute_command("CLUSTER", "MYID")
        owner.admin.config_set("repl-diskless-sync-delay", 0)
        spare.admin.execute_command("CLUSTER", "REPLICATE", leader)
        wait_until(lambda: spare.admin.info().get("master_link_status") == "up", "the replica")
        owner.kill()
        assert not recovered(backend)
        spare.admin.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
        wait_until(lambda: recovered(backend), "recovery")
        backend.commit([B])
        assert held(backend) == ["a", "b"]


@pytest.mark.parametrize("junk", [b"", b"cut", bytes(99), b"\xff" * 99], ids=range(4))
@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_damaged_record_has_no_body_and_can_be_replaced(
    connect, place, request, faults, kind, junk, tmp_path
):
    backend = connect(location := place(kind))
    backend.commit([A, B])
    if kind == "sqlite":
        edit(tmp_path / kind, f"UPDATE records SET payload = x'{junk.hex()}' WHERE id = 'note:a'")
    else:
        records = f"{{{location.rpartition('=')[2]}}}:records"
        request.getfixturevalue("redis_server").admin.hset(records, "note:a", junk)
    assert held(backend) == ["b"]
    damaged = backend.read([A.key]).records[A.key]
    assert (damaged.body, {type(fault) for fault in faults}) == ("", {DamagedError})
    faults.clear()
    assert backend.commit([A], expect={A.key: damaged.version})
    assert held(backend) == ["b", "a"]


@pytest.mark.parametrize("table", ["a leaf", "head", "records_in_order", "commits", "counters"])
def test_a_file_with_a_damaged_page_is_rebuilt_from_the_rest(connect, tmp_path, faults, table):
    backend = connect(tmp_path)
    backend.commit(MANY)
    backend.add({"n": 1})
    backend.close()
    content = (tmp_path / FILE_NAME).read_bytes()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        roots = dict(db.execute("SELECT name, rootpage - 1 FROM sqlite_schema"))
    page = roots.get(table) or content.index(MANY[150].body.encode()) // 4096
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek(page * 4096)
        file.write(bytes(4096))
    backend = connect(tmp_path)
    with suppress(DamagedError):
        backend.read([MANY[150].key], after=Position(1, ""))
    assert backend.counters() == ({} if table == "counters" else {"n": 1})
    assert 300 - len(held(backend)) in (range(1, 9) if table == "a leaf" else [0])
    backend.commit([A])
    assert held(backend)[-1] == "a"
    [kept] = tmp_path.glob("*damaged*")
    assert "rebuilt" in str(faults[-1])
    assert kept.name in str(faults[-1])
    pages = kept.read_bytes()
    assert pages[page * 4096 :][:4096] == bytes(4096)
    assert (MANY[0].body.encode() in pages, kept.stat().st_mode & 0o077) == (True, 0)
    backend.scrub()
    assert not kept.exists()
    faults.clear()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_scrub_says_so_when_a_reader_keeps_erased_bytes_in_the_log(connect, tmp_path, monkeypatch):
    monkeypatch.setattr("krites_core.storage.backends.sqlite._EMPTYING_TRIES", 2)
    backend = connect(tmp_path)
    backend.commit([A])
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM records").fetchall()
        backend.commit(delete=[A.key])
        with pytest.raises(StoreError, match="run forget again"):
            backend.scrub()
    backend.scrub()
    assert not any(A.body.encode() in file.read_bytes() for file in tmp_path.glob("krites*"))


def test_a_folder_that_cannot_be_written_opens_only_for_reading(connect, tmp_path, monkeypatch):
    with closing(connect(tmp_path)) as backend:
        backend.commit([A])
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(ConfigError, match="writable folder"):
        connect(tmp_path)
    backend = connect(tmp_path, may_be_read_only=True)
    assert held(backend) == ["a"]
    with pytest.raises(StoreError, match="read-only"):
        backend.commit([B])


@pytest.mark.parametrize(
    ("script", "fix"),
    [
        ("CREATE TABLE mine (a)", "another program"),
        (f"CREATE TABLE a (a); PRAGMA application_id = {int.from_bytes(b'KRIT')}", "upgrade"),
    ],
)
def test_a_stranger_s_file_or_a_newer_format_is_left_alone(connect, tmp_path, script, fix):
    edit(tmp_path, f"{script}; PRAGMA user_version = 99")
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(ConfigError, match=fix):
        connect(tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("folder", ["store", "."])
def test_only_its_owner_can_read_a_new_store_and_git_ignores_it(connect, tmp_path, folder):
    subprocess.run(["git", "init", "--quiet"], check=True)
    (tmp_path / "app.py").touch()
    connect(tmp_path / folder).commit([A])
    made = [*tmp_path.glob("store"), *tmp_path.rglob(f"{FILE_NAME}*")]
    assert len(made) >= 3
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in made)
    status = subprocess.check_output(["git", "status", "--porcelain"], text=True)
    assert "app.py" in status
    assert "store" not in status
    assert FILE_NAME not in status
