"""`Krites(index=ChromaIndex(...))`."""

import multiprocessing
import shutil
import subprocess
import sys

import chromadb
import pytest

from krites_core import ChromaIndex, ConfigError, Curated

FERRY = Curated("Is the ferry running?", "Every hour.", "ferry")
NEAR = "is the ferry running"


@pytest.fixture
def start(make, embedder):
    embedder.place(NEAR, near=FERRY.question, cosine=0.95)

    def start(location, *, answered=False, **arguments):
        krites = make(index=ChromaIndex(location), **arguments)
        if answered:
            krites.update(FERRY.question, FERRY.answer)
            assert krites.lookup(NEAR)
        return krites

    return start


def keep_up(krites):
    krites._runtime.keep_up()


def in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_near_miss_is_promoted_and_tenants_stay_apart(start, location, embedder):
    krites = start(location, curated=[FERRY])
    assert krites.lookup(NEAR).similarity == pytest.approx(0.95, abs=1e-4)
    loose = embedder.place("Are the boats going?", near=FERRY.question, cosine=0.7)
    assert krites.lookup(loose, tenant="north") is None
    assert krites.drain(30)
    again = embedder.place("are the boats going", near=loose, cosine=0.97)
    assert krites.lookup(again, tenant="north").origin == "promoted"
    assert krites.lookup(again, tenant="south") is None


def test_an_index_that_missed_changes_catches_up(start, make, location):
    start(location).close()
    make().update(FERRY.question, FERRY.answer)
    assert start(location).lookup(NEAR).answer == FERRY.answer


def test_an_index_from_another_store_is_not_believed(start, location, tmp_path):
    start(location, answered=True).close()
    other = start(location, store=tmp_path / "other", curated=[Curated("Parrots?", "No.")])
    assert other.lookup(NEAR) is None
    other.close()
    assert start(location).lookup(NEAR).answer == FERRY.answer


def test_a_folder_deleted_while_in_use_is_rebuilt(start, tmp_path):
    krites = start(tmp_path / "index", answered=True)
    keep_up(krites)
    shutil.rmtree(tmp_path / "index")
    assert krites.lookup(FERRY.question).answer == FERRY.answer
    keep_up(krites)
    assert krites.lookup(NEAR).answer == FERRY.answer
    assert list((tmp_path / "index").rglob("chroma.sqlite3"))


def test_damaged_files_are_rebuilt_and_no_others_are_touched(start, tmp_path):
    start(tmp_path, answered=True).close()
    [database] = tmp_path.rglob("chroma.sqlite3")
    database.write_bytes(b"damaged" * 1_000)
    assert start(tmp_path).lookup(NEAR).answer == FERRY.answer


def test_a_deleted_collection_is_rebuilt(start, server):
    krites = start(server.url, answered=True)
    keep_up(krites)
    client = chromadb.HttpClient(server.url)
    for collection in client.list_collections():
        client.delete_collection(collection.name)
    keep_up(krites)
    assert krites.lookup(NEAR).answer == FERRY.answer


def test_requests_go_on_while_the_server_is_down_and_it_needs_no_restart(start, server):
    krites = start(server.url, answered=True)
    server.stop()
    try:
        assert krites.lookup(NEAR) is None
        assert krites.lookup(FERRY.question).answer == FERRY.answer
        assert krites.stats().faults
    finally:
        server.start()
    keep_up(krites)
    assert krites.lookup(NEAR).answer == FERRY.answer


def test_forked_workers_share_a_server(start, server):
    krites = start(server.url)

    def work():
        krites.update(FERRY.question, "From the child.")
        assert krites.lookup(NEAR).answer == "From the child."
        krites.close()

    in_a_fork(work)
    assert krites.lookup(NEAR).answer == "From the child."


@pytest.mark.processes
def test_a_folder_refuses_a_forked_child_and_a_second_process(start, tmp_path, caplog):
    krites = start(tmp_path / "index", answered=True)

    def work():
        assert krites.lookup(NEAR) is None
        assert "chroma run" in caplog.text
        krites.close()

    in_a_fork(work)
    code = "from krites_core import ChromaIndex; ChromaIndex('index').open('x', 30)"
    second = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "belongs to another process" in second.stderr
    with pytest.raises(ConfigError, match="chroma run"):
        start(tmp_path / "index")
    assert krites.lookup(NEAR).answer == FERRY.answer


def test_a_start_takes_out_what_was_erased_meanwhile_and_sends_nothing_twice(
    start, make, location, monkeypatch
):
    with start(location, answered=True) as krites:
        krites.update("Is the bus running?", "No.", tenant="north")
        keep_up(krites)
    make().forget("north")
    writes, write = [], ChromaIndex._write

    def noted(index, method, **rows):
        writes.append(method)
        write(index, method, **rows)

    monkeypatch.setattr(ChromaIndex, "_write", noted)
    index = ChromaIndex(location)
    assert make(index=index).lookup(NEAR).answer == FERRY.answer
    assert (writes, index._collection.count()) == (["delete", "modify"], 1)
