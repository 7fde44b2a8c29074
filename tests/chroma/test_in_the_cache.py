"""`Krites(index=ChromaIndex(...))`."""

import multiprocessing
import shutil
import subprocess
import sys

import chromadb
import pytest

from krites_core import ChromaIndex, ConfigError, Curated
from krites_core.audiences import Viewer

FERRY = Curated("Is the ferry running?", "Every hour.", "ferry")
NEAR = "is the ferry running"


@pytest.fixture
def start(make, embedder):
    embedder.place(NEAR, near=FERRY.question, cosine=0.95)
    return lambda location, **arguments: make(index=ChromaIndex(location), **arguments)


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


def test_many_wordings_cost_no_second_query_and_hide_no_entry(
    start, location, embedder, monkeypatch
):
    ways = [embedder.place(f"Ferry {n}?", near=FERRY.question, cosine=0.9) for n in range(300)]
    late = embedder.place("Do boats go?", near=FERRY.question, cosine=0.8)
    boats = Curated("Boats?", "Yes.", "boats", phrasings=[*(f"B{n}" for n in range(40)), late])
    entries = [Curated(FERRY.question, FERRY.answer, "ferry", phrasings=ways), boats]
    start(location, curated=entries).close()
    krites, queries, query = start(location), [], ChromaIndex._query
    monkeypatch.setattr(ChromaIndex, "_query", lambda *given: queries.append(1) or query(*given))

    def nearest(text):
        viewer = Viewer(frozenset(), 0.0)
        found = krites._runtime.store.nearest_curated(embedder.embed([text])[0], 5, viewer)
        return [near.wording for near in found]

    assert (nearest(FERRY.question), len(queries)) == ([FERRY.question, late], 1)
    assert nearest(ways[-1])[0] == ways[-1]
    krites.retire("ferry")
    assert nearest(FERRY.question) == [late]


def test_an_index_that_missed_changes_catches_up(start, make, location):
    start(location).close()
    make(curated=[FERRY]).close()
    assert start(location).lookup(NEAR).answer == FERRY.answer


def test_an_index_from_another_store_is_not_believed(start, location, tmp_path):
    start(location, curated=[FERRY]).close()
    other = start(location, store=tmp_path / "other", curated=[Curated("Parrots?", "No.")])
    assert other.lookup(NEAR) is None
    other.close()
    assert start(location).lookup(NEAR).answer == FERRY.answer


def test_a_folder_deleted_while_in_use_is_rebuilt(start, tmp_path):
    krites = start(tmp_path / "index", curated=[FERRY])
    keep_up(krites)
    shutil.rmtree(tmp_path / "index")
    assert krites.lookup(FERRY.question).origin == "curated"
    keep_up(krites)
    assert krites.lookup(NEAR).answer == FERRY.answer
    assert list((tmp_path / "index").rglob("chroma.sqlite3"))


def test_damaged_files_are_rebuilt_and_no_others_are_touched(start, tmp_path):
    start(tmp_path, curated=[FERRY]).close()
    [database] = tmp_path.rglob("chroma.sqlite3")
    database.write_bytes(b"damaged" * 1_000)
    assert start(tmp_path).lookup(NEAR).answer == FERRY.answer


def test_a_deleted_collection_is_rebuilt(start, server):
    krites = start(server.url, curated=[FERRY])
    keep_up(krites)
    client = chromadb.HttpClient(server.url)
    for collection in client.list_collections():
        client.delete_collection(collection.name)
    keep_up(krites)
    assert krites.lookup(NEAR).answer == FERRY.answer


def test_requests_go_on_while_the_server_is_down_and_it_needs_no_restart(start, server):
    krites = start(server.url, curated=[FERRY])
    server.stop()
    try:
        assert krites.lookup(NEAR) is None
        assert krites.lookup(FERRY.question).origin == "curated"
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


def test_a_folder_refuses_a_forked_child_and_a_second_process(start, tmp_path, caplog):
    krites = start(tmp_path / "index", curated=[FERRY])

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
