"""`ChromaIndex` by itself."""

import signal
import uuid

import numpy as np
import pytest

from krites_core import ChromaIndex, ConfigError
from krites_core.errors import UnavailableError
from krites_core.search.indexes import chroma

ROWS = np.random.default_rng(0).standard_normal((2_000, 128), dtype=np.float32)
ROWS /= np.linalg.norm(ROWS, axis=1, keepdims=True)


@pytest.fixture
def attach():
    """Opens indexes for one store."""
    store_id, opened = str(uuid.uuid4()), []

    def attach(location):
        opened.append(ChromaIndex(location))
        opened[-1].open(store_id, 30)
        return opened[-1]

    attach.store_id = store_id
    yield attach
    for index in opened:
        index.close()


def build(index, count):
    index.add("p", range(count), ROWS[:count])
    index.flush()
    return index


def test_cosines_are_those_of_the_vectors(attach, location):
    index = build(attach(location), 50)
    cosines = ROWS[:50] @ ROWS[60]
    ids, found = zip(*index.search("p", ROWS[60], -1, 5), strict=True)
    assert list(ids) == list(np.argsort(-cosines)[:5])
    assert found == pytest.approx(cosines[list(ids)], abs=1e-5)
    assert all(index.search("p", ROWS[at], 1, 5) == [(at, 1)] for at in range(50))


def test_one_question_in_thousands_of_scopes_is_found_in_each_alone(attach, location):
    index = attach(location)
    for scope in range(2_000):
        index.add(f"scope-{scope}", [scope], ROWS[:1])
    index.flush()
    for scope in range(0, 2_000, 50):
        assert index.search(f"scope-{scope}", ROWS[0], 0.9, 5) == [(scope, 1)]
    assert index.search("unknown", ROWS[0], 0.9, 5) == []
    assert [item for item, _ in index.search("scope-7", -ROWS[0], -1, 5)] == [7]


def test_heavy_churn_asks_for_a_rebuild_which_frees_the_files(attach, tmp_path):
    def size():
        return sum(path.stat().st_size for path in (tmp_path / "index").rglob("*"))

    index = build(attach(tmp_path / "index"), 1_100)
    index.remove("p", range(500))
    index.flush()
    assert index.is_sound()
    index.remove("p", range(500, 1_000))
    index.flush()
    assert not index.is_sound()
    worn = size()
    index.open(attach.store_id, 30)
    assert build(index, 100).is_sound()
    assert size() < worn / 2


def test_a_graph_that_has_lost_live_vectors_asks_for_a_rebuild(attach, location, monkeypatch):
    # A graph this sparse loses rows at once, as a sound one does only after long use.
    sparse = {"space": "cosine", "max_neighbors": 2, "ef_search": 1, "ef_construction": 2}
    monkeypatch.setattr(chroma, "_GRAPH", {"hnsw": sparse})
    index = build(attach(location), 1_500)
    index.remove("p", range(250))
    index.flush()
    assert not index.is_sound()


def test_a_process_notices_that_another_has_rebuilt_the_collection(attach, server):
    first, second = build(attach(server.url), 10), attach(server.url)
    second._drop()
    assert not first.is_sound()


def test_a_hung_server_costs_one_timeout(server):
    index = ChromaIndex(server.url)
    index.open("hung", 30)
    index._connection.timeout_seconds = 0.2
    server.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(UnavailableError, match="did not answer within"):
            index.is_sound()
        with pytest.raises(UnavailableError, match="still not answered"):
            index.is_sound()
    finally:
        server.process.send_signal(signal.SIGCONT)
    index._connection.timeout_seconds = 30
    index._connection._overdue.result(30)
    assert index.is_sound()
    index.close()


@pytest.mark.parametrize("bad", ["", None, "http://", "ftp://host", "http://me:CANARY@host"])
def test_a_bad_location_is_refused_without_being_quoted(bad):
    with pytest.raises(ConfigError) as caught:
        ChromaIndex(bad)
    assert "CANARY" not in str(caught.value)
